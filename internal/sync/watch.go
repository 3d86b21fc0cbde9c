package sync

// A futex wait takes a thread, and a time-out takes some microseconds. A process may have thousands of leaders, so most
// leaders use neither. Such a leader posts a watch, and sleeps on a channel.
//
// A watcher is a thread that sleeps on the words of up to 127 watches at once. When it wakes, for whatever reason, it
// ends each watch whose word has changed. The watcher misses no notification, since a leader looks after it has armed
// the word, and a notifier changes the word before it wakes anybody.
//
// A watch that is withdrawn stays in the kernel for a moment, where it may take the one wake-up of a
// NotifyOne. So the watcher then wakes another sleeper on that word.
//
// One goroutine stands in for the time-outs. At each tick it ends the watches whose words have changed. After a death
// it makes every leader look. Otherwise it makes looksPerTick leaders look, in turn.

import (
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/casement/casement/internal/sys"
)

// looksPerTick is how many idle leaders look at each tick, and how many followers at each of a leader's
// looks. Waking thousands each time would cost more than an idle process should.
const looksPerTick = 32

// maxWatchers matters where a watcher can sleep on only one word, as before Linux 5.16. Go aborts at
// 10,000 threads. A watch that has no watcher is ended by a tick.
const maxWatchers = 1000

// A watch keeps its host mapped until it is withdrawn.
type watch struct {
	line   *line
	word   sys.Futex
	signal chan struct{} // holds one signal, which says that the leader should look

	hasEnded atomic.Bool // the word has changed

	// The mutex of watches guards the rest.
	deaths     uint64 // the host's count of deaths when the leader was last signalled
	index      int    // in watches.all
	watcher    *watcher
	isInKernel bool
}

type watcher struct {
	doorbell  uint32 // a futex, by which the thread is told that its watches have changed
	isAsleep  bool   // and its doorbell has not been rung
	watches   []*watch
	withdrawn []*uint32 // the words of watches that have gone during this sleep
}

// watches has all of the process's watches and watchers.
var watches struct {
	sync.Mutex
	all       []*watch
	next      int // the index of the next watch whose leader is to look
	watchers  []*watcher
	isTicking bool
}

// postWatch posts a watch on the line's eventcount. It returns nil if the host is closed.
func (l *line) postWatch(armed uint32) *watch {
	if !l.host.Retain() {
		return nil
	}
	w := &watch{line: l, word: sys.Futex{Word: l.count.word.Futex(), Value: armed}, signal: make(chan struct{}, 1), deaths: l.host.Deaths()}
	watches.Lock()
	defer watches.Unlock()
	w.index = len(watches.all)
	watches.all = append(watches.all, w)
	if !watches.isTicking {
		watches.isTicking = true
		go tickWhileWatching()
	}
	if t := watcherWithRoom(); t != nil {
		w.watcher, t.watches = t, append(t.watches, w)
		t.ring()
	}
	return w
}

// watcherWithRoom returns a watcher that can take another watch, or nil if that would need too many threads.
func watcherWithRoom() *watcher {
	if sys.CanWaitForAny() {
		for _, t := range watches.watchers {
			if len(t.watches) < sys.MostFutexes-1 {
				return t
			}
		}
	}
	if len(watches.watchers) == maxWatchers {
		return nil
	}
	t := new(watcher)
	watches.watchers = append(watches.watchers, t)
	go t.run()
	return t
}

// withdraw must follow each postWatch. It reports whether the watch had ended.
func (w *watch) withdraw() (hadEnded bool) {
	defer w.line.host.Release()
	if w.hasEnded.Load() {
		return true
	}
	watches.Lock()
	defer watches.Unlock()
	if w.hasEnded.Load() {
		return true
	}
	w.unlist()
	return false
}

func (w *watch) unlist() {
	last := len(watches.all) - 1
	moved := watches.all[last]
	watches.all[w.index], moved.index = moved, w.index
	watches.all = slices.Delete(watches.all, last, last+1)
	t := w.watcher
	if t == nil {
		return
	}
	i := slices.Index(t.watches, w)
	t.watches = slices.Delete(t.watches, i, i+1)
	if w.isInKernel {
		t.withdrawn = append(t.withdrawn, w.word.Word)
		t.ring()
	}
}

func (w *watch) askToLook() {
	select {
	case w.signal <- struct{}{}:
	default:
	}
}

// endChanged ends each watch in the list whose word has changed, and reports whether there were any.
func endChanged(list []*watch) (found bool) {
	for _, w := range slices.Backward(list) { // backwards, since unlisting a watch moves only later watches
		if uint32(w.line.count.word.Load()) != w.word.Value {
			w.unlist()
			w.hasEnded.Store(true)
			w.askToLook()
			found = true
		}
	}
	return found
}

func (t *watcher) ring() {
	if !t.isAsleep {
		return
	}
	t.isAsleep = false
	if sys.CanWaitForAny() {
		atomic.AddUint32(&t.doorbell, 1)
		sys.FutexWake(&t.doorbell)
	} else { // its one watch has gone
		sys.FutexWake(t.withdrawn[0])
	}
}

// run is the watcher's thread. It ends when the watcher has no watches.
func (t *watcher) run() {
	const lateRing = time.Second // without a doorbell, a ring may come before the sleep has begun
	for words := t.beginSleep(nil); len(words) > 0; words = t.beginSleep(words[:0]) {
		if sys.CanWaitForAny() {
			sys.FutexWaitAny(words)
		} else {
			sys.FutexWait(words[1].Word, words[1].Value, lateRing)
		}
		if t.endSleep() {
			runtime.Gosched() // or else the woken leaders would wait until the runtime notices that this thread is in the kernel
		}
	}
}

// beginSleep appends the doorbell and the words to sleep on. If there are no watches, it drops
// the watcher and returns nil.
func (t *watcher) beginSleep(words []sys.Futex) []sys.Futex {
	watches.Lock()
	defer watches.Unlock()
	if len(t.watches) == 0 {
		watches.watchers = slices.DeleteFunc(watches.watchers, func(other *watcher) bool { return other == t })
		return nil
	}
	t.isAsleep = true
	words = append(words, sys.Futex{Word: &t.doorbell, Value: atomic.LoadUint32(&t.doorbell)})
	for _, w := range t.watches {
		w.isInKernel = true
		words = append(words, w.word)
	}
	return words
}

// endSleep ends the watches whose words have changed, and reports whether it has woken a leader.
func (t *watcher) endSleep() bool {
	watches.Lock()
	defer watches.Unlock()
	t.isAsleep = false
	for _, w := range t.watches {
		w.isInKernel = false
	}
	for _, word := range t.withdrawn {
		sys.FutexWakeOne(word)
	}
	t.withdrawn = nil
	return endChanged(t.watches)
}

// tickWhileWatching keeps time with the runtime's timers. Each entry to a system call makes the runtime's monitor
// thread poll for 10 ms, which at one entry per tick would cost more than all else in an idle process.
func tickWhileWatching() {
	for isNeeded := true; isNeeded; isNeeded = tickWatches() {
		time.Sleep(UntilTick())
	}
}

// tickWatches reports whether any watches are left.
func tickWatches() bool {
	watches.Lock()
	defer watches.Unlock()
	endChanged(watches.all)
	for _, w := range watches.all {
		if deaths := w.line.host.Deaths(); deaths != w.deaths {
			w.deaths = deaths
			w.askToLook()
		}
	}
	for range min(looksPerTick, len(watches.all)) {
		watches.next = (watches.next + 1) % len(watches.all)
		watches.all[watches.next].askToLook()
	}
	watches.isTicking = len(watches.all) > 0
	return watches.isTicking
}
