package sync

// How a waiter on a segment in memory yields and sleeps. All of its notifiers are in this process, so the waiter needs
// no futex, which few systems have. And it may be in a testing/synctest bubble, where it must block on nothing but the
// bubble's own channels and timers. So it uses none of the process's watchers, ticks and yield back-offs: its
// attachment's Pace stands in for them.
//
// A notifier knows only the eventcount. So the sleepers are listed by the eventcount's address, which lies in
// one segment, and so in one bubble. A sleeper lists itself and then reads the word, and a notifier changes the
// word and then reads the list, so no wake-up is lost. Each notification wakes all sleepers, of which each
// attachment has at most one.

import (
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/casement/casement/internal/segment"
)

// paceOf returns nil unless the host is a segment in memory.
func paceOf(host Host) *segment.Pace {
	if s, ok := host.(*segment.Segment); ok {
		return s.Pace
	}
	return nil
}

// A bell is what the sleepers on one eventcount share.
type bell struct {
	rung     chan struct{}
	sleepers int
}

var bells struct {
	sleepers atomic.Int64 // on all the bells. While it is zero, a notifier needs no lock
	sync.Mutex
	byCount map[*EventCount]*bell
}

// listen adds the caller to the sleepers on an eventcount. stopListening must follow.
func listen(count *EventCount) *bell {
	bells.sleepers.Add(1)
	bells.Lock()
	defer bells.Unlock()
	if bells.byCount == nil {
		bells.byCount = map[*EventCount]*bell{}
	}
	b := bells.byCount[count]
	if b == nil {
		b = &bell{rung: make(chan struct{})}
		bells.byCount[count] = b
	}
	b.sleepers++
	return b
}

func (b *bell) stopListening(count *EventCount) {
	defer bells.sleepers.Add(-1)
	bells.Lock()
	defer bells.Unlock()
	b.sleepers--
	if b.sleepers == 0 && bells.byCount[count] == b {
		delete(bells.byCount, count)
	}
}

// ringBell wakes the sleepers on an eventcount in memory, and reports whether there were any.
func ringBell(count *EventCount) bool {
	if bells.sleepers.Load() == 0 {
		return false
	}
	bells.Lock()
	defer bells.Unlock()
	b := bells.byCount[count]
	if b != nil {
		delete(bells.byCount, count)
		close(b.rung)
	}
	return b != nil
}

// yieldInProcess is the nth yield of a wait. It reports false if it is better to sleep, which costs little more.
func yieldInProcess(nth int) bool {
	const few = 2
	if nth <= few {
		runtime.Gosched()
	}
	return nth <= few
}
