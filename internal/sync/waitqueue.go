package sync

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/shm"
)

// Host is the mapping in which an eventcount lies.
type Host interface {
	Retain() bool // keeps it mapped, so that a sleeper can be woken
	Release()
	Deaths() uint64 // changes after a peer has died
}

// WaitQueue is where the goroutines of a process wait for one eventcount. See waiter.go.
type WaitQueue struct {
	count *EventCount
	life  context.Context // ends when the queue's owner is closed
	host  Host

	lead   chan struct{} // holds a token while there is a leader
	inLine atomic.Int32  // how many wait for nothing but the lead

	spinning, yielding missCount
	streaming          atomic.Bool // see NoteRun
	sleepsAreBrief     bool        // the leader's last on a busy machine was; only the leader uses it

	mu    sync.Mutex
	batch *batch // nil if there are no followers
}

// NewWaitQueue returns a queue whose waits fail with fault.ErrClosed once life ends.
func NewWaitQueue(life context.Context, host Host, count *EventCount) *WaitQueue {
	return &WaitQueue{count: count, life: life, host: host, lead: make(chan struct{}, 1)}
}

func (q *WaitQueue) ended(ctx context.Context) error {
	if q.life.Err() != nil {
		return fault.ErrClosed
	}
	return ctx.Err()
}

// A missCount is how many waits in a row one way of polling has not ended.
type missCount struct{ atomic.Uint32 }

// worth halves a number of polls for every two misses. Polling is in vain when the other
// side needs this core, or is slow; but that may change, so each 64th wait tries in full.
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

// NoteRun says how many messages pass between two waits. If they are many, a time slice that
// a yield gives away is well spent by the other side, and a wake-up for each message would be a waste.
func (q *WaitQueue) NoteRun(messages int) {
	const many = 1024
	if streaming := messages >= many; streaming != q.streaming.Load() {
		q.streaming.Store(streaming)
	}
}

// Spin is the first stage of a wait by itself, for a condition that is cheap to look at.
func (q *WaitQueue) Spin(ready func() bool) bool { return q.spin(maxSpins, ready) }

// SpinLong is Spin for a wait on others that do the same work as the caller, and so are seldom far behind.
func (q *WaitQueue) SpinLong(ready func() bool) bool { return q.spin(4*maxSpins, ready) }

func (q *WaitQueue) spin(polls int, ready func() bool) (hit bool) {
	if q.hasLeader() || shm.Simulated {
		return false
	}
	for n := 2 * q.spinning.worth(polls); n > 0 && !hit; n-- {
		shm.Pause(1)
		hit = ready()
	}
	q.spinning.record(hit)
	return hit
}

func (q *WaitQueue) hasLeader() bool { return len(q.lead) != 0 }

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

// followersPerTimeout is how many followers are woken for each of the leader's time-outs,
// on average. Waking thousands each time would cost more than an idle process should.
const followersPerTimeout = 64

// batch is the followers that armed the eventcount at one value.
type batch struct {
	ended  chan struct{} // closed when they should look again
	armed  uint64
	deaths uint64       // the host's count when the batch began
	size   atomic.Int32 // how many follow now
	sleeps int          // how often the leader has slept meanwhile
}

// follow waits until the caller, which armed at this value, should look again or may
// take the lead. It reports whether the caller now leads.
func (q *WaitQueue) follow(ctx context.Context, armed uint64) (leading bool) {
	q.endStaleBatch(0)
	b := q.currentBatch(armed)
	b.size.Add(1)
	defer b.size.Add(-1)
	if b.armed != armed || q.count.word.Load() != armed {
		return false
	}
	select {
	case q.lead <- struct{}{}:
		return true
	case <-b.ended:
	case <-ctx.Done():
	case <-q.life.Done():
	}
	return false
}

func (q *WaitQueue) currentBatch(armed uint64) *batch {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.batch == nil {
		q.batch = &batch{ended: make(chan struct{}), armed: armed, deaths: q.host.Deaths()}
	}
	return q.batch
}

// endStaleBatch counts more sleeps of the leader's, and wakes the followers if there
// has been a notification, or one may have been lost.
func (q *WaitQueue) endStaleBatch(sleeps int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	b := q.batch
	if b == nil {
		return
	}
	b.sleeps += sleeps
	overdue := b.sleeps > int(b.size.Load())/followersPerTimeout
	if overdue || b.armed != q.count.word.Load() || b.deaths != q.host.Deaths() {
		close(b.ended)
		q.batch = nil
	}
}
