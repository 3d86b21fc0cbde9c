package sync

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/sys"
)

// Host is the mapping in which an eventcount lies. It must be a pointer.
type Host interface {
	Retain() bool // keeps the host mapped, so that a sleeper can be woken
	Release()
	Deaths() uint64 // changes after a peer has died
}

// WaitQueue is where the goroutines of one handle wait for an eventcount. See waiter.go.
type WaitQueue struct {
	*line
	life context.Context // ends when the queue's owner is closed

	// Polls makes the leader look at least once in each MaxSleep, however many other leaders are idle. It is for
	// conditions that come true with no notification and no death, and is set before the first wait.
	Polls bool

	spinning, yielding missCount
	streaming          atomic.Bool // see NoteRun
}

// NewWaitQueue returns a queue whose waits fail with fault.ErrClosed once life ends.
func NewWaitQueue(life context.Context, host Host, count *EventCount) *WaitQueue {
	return &WaitQueue{line: lineOf(host, count), life: life}
}

func (q *WaitQueue) ended(ctx context.Context) error {
	if q.life.Err() != nil {
		return fault.ErrClosed
	}
	return ctx.Err()
}

// A missCount is how many waits in a row one way of polling has failed to end.
type missCount struct{ atomic.Uint32 }

// worth returns how many of so many polls are worth making: half as many for every two misses. Polling is in vain when
// the other side needs this core, or is slow; but that may change, so each 64th wait tries in full.
func (m *missCount) worth(polls int) int {
	if misses := m.Load(); misses%64 != 0 {
		return polls >> min(misses/2, 16)
	}
	return polls
}

func (m *missCount) record(hit bool) {
	if !hit {
		m.Add(1)
	} else if m.Load() != 0 {
		m.Store(0)
	}
}

// NoteRun says how many messages pass between two waits. If the messages are many, a time slice that
// a yield gives away is well spent by the other side, and a wake-up for each message would be a waste.
func (q *WaitQueue) NoteRun(messages int) {
	const many = 1024
	if streaming := messages >= many; streaming != q.streaming.Load() {
		q.streaming.Store(streaming)
	}
}

// Spin is only the first stage of a wait, for a condition that is cheap to look at. It reports whether ready came true.
func (q *WaitQueue) Spin(ready func() bool) bool { return q.spin(maxSpins, ready) }

// SpinLong is Spin for a wait on goroutines that do the same work as the caller, and so are seldom far behind.
func (q *WaitQueue) SpinLong(ready func() bool) bool { return q.spin(4*maxSpins, ready) }

func (q *WaitQueue) spin(polls int, ready func() bool) (hit bool) {
	if q.hasLeader() || shm.Simulated {
		return false
	}
	for n := 2 * q.spinning.worth(polls); n > 0 && !hit; n-- {
		shm.Spin(1)
		hit = ready()
	}
	q.spinning.record(hit)
	return hit
}

// awaitLead stands in line, and reports whether the caller now leads.
func (q *WaitQueue) awaitLead(ctx context.Context) bool {
	select {
	case q.lead <- struct{}{}: // by itself, this is much the cheaper select
		return true
	default:
	}
	q.inLine.Add(1)
	defer q.inLine.Add(-1)
	select {
	case q.lead <- struct{}{}:
		return true
	case <-ctx.Done():
	case <-q.life.Done():
	}
	return false
}

// follow waits until the caller, which armed at this value, should look again or may
// take the lead. It reports whether the caller now leads.
func (q *WaitQueue) follow(ctx context.Context, armed uint64) (leading bool) {
	b := q.joinBatch(armed)
	if b == nil {
		return false
	}
	defer b.size.Add(-1)
	select {
	case q.lead <- struct{}{}:
		return true
	case <-b.ended:
	case <-ctx.Done():
	case <-q.life.Done():
	}
	return false
}

// futexWait sleeps in the kernel while the word is value, until ctx or the queue's life ends.
func (q *WaitQueue) futexWait(ctx context.Context, value uint32, limit time.Duration) (timedOut bool) {
	word := q.count.word.Futex() // taken now: interrupt may outlive the mapping, and then even taking the address would fault
	var awake atomic.Bool
	defer awake.Store(true)
	interrupt := func() {
		for !awake.Load() { // the first wake-up may come before the sleep has begun
			sys.FutexWake(word)
			time.Sleep(200 * time.Microsecond)
		}
	}
	if !shm.Simulated {
		defer context.AfterFunc(q.life, interrupt)()
		if ctx.Done() != nil {
			defer context.AfterFunc(ctx, interrupt)()
		}
	}
	return sys.FutexWait(word, value, limit)
}
