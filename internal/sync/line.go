package sync

import (
	"reflect"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"
	"weak"

	"github.com/casement/casement/internal/segment"
)

// A line is the waiters that one mapping has on one eventcount, through however many handles.
type line struct {
	count *EventCount
	host  Host
	pace  *segment.Pace // nil unless the host is in memory: see inprocess.go

	lead      chan struct{} // holds a token while there is a leader
	inLine    atomic.Int32  // how many waiters wait for nothing but the lead
	lastSleep time.Duration // how long the last leader slept, or MaxSleep if it timed out; only the leader uses it

	mu      sync.Mutex
	batches []*batch // the followers, oldest first
	armed   uint64   // the value at which all the followers armed the eventcount
	deaths  uint64   // the host's count of deaths when the first follower came
}

// A batch is up to looksPerTick followers.
type batch struct {
	ended chan struct{} // closed when the followers should look again
	size  atomic.Int32  // how many followers are still in the batch
}

// lineKey holds bare addresses. A pointer to the host would keep the host alive, and with it the line. The line keeps
// the addresses from being reused.
type lineKey struct{ host, count uintptr }

// lines has the lines that some WaitQueue uses.
var lines = struct {
	sync.Mutex
	byKey map[lineKey]weak.Pointer[line]
}{byKey: map[lineKey]weak.Pointer[line]{}}

func lineOf(host Host, count *EventCount) *line {
	key := lineKey{reflect.ValueOf(host).Pointer(), uintptr(unsafe.Pointer(count))}
	lines.Lock()
	defer lines.Unlock()
	l := lines.byKey[key].Value()
	if l == nil {
		l = &line{count: count, host: host, pace: paceOf(host), lead: make(chan struct{}, 1), lastSleep: MaxSleep}
		lines.byKey[key] = weak.Make(l)
		runtime.AddCleanup(l, forgetLine, key)
	}
	return l
}

func forgetLine(key lineKey) {
	lines.Lock()
	defer lines.Unlock()
	if lines.byKey[key].Value() == nil { // or else a new line has taken the key
		delete(lines.byKey, key)
	}
}

func (l *line) hasLeader() bool { return len(l.lead) != 0 }

// joinBatch counts the caller in a batch, or returns nil if the eventcount has changed since the caller armed it.
func (l *line) joinBatch(armed uint64) *batch {
	l.mu.Lock()
	defer l.mu.Unlock()
	word := l.count.word.Load()
	if word != l.armed {
		l.endBatches(len(l.batches))
	}
	if word != armed {
		return nil
	}
	if len(l.batches) == 0 {
		l.armed, l.deaths = armed, l.host.Deaths()
	}
	if len(l.batches) == 0 || l.batches[len(l.batches)-1].size.Load() >= looksPerTick {
		l.batches = append(l.batches, &batch{ended: make(chan struct{})})
	}
	b := l.batches[len(l.batches)-1]
	b.size.Add(1)
	return b
}

// endStaleBatches wakes all followers if there has been a notification, or a death that may have lost a notification.
func (l *line) endStaleBatches() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.batches) > 0 && (l.armed != l.count.word.Load() || l.deaths != l.host.Deaths()) {
		l.endBatches(len(l.batches))
	}
}

// endOldestBatch gives some followers their turn to look.
func (l *line) endOldestBatch() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.batches = slices.DeleteFunc(l.batches, func(b *batch) bool { return b.size.Load() == 0 })
	l.endBatches(min(1, len(l.batches)))
}

func (l *line) endBatches(n int) {
	for _, b := range l.batches[:n] {
		close(b.ended)
	}
	l.batches = slices.Delete(l.batches, 0, n)
}
