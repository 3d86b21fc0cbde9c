package queue

// A delayed message is a returned lease with a time before which consumers leave it alone.
// So the delay outlives its maker.
//
// NackAfter stores the time, then the outcome that puts it in force, and then returns the lease.
// After a death in between, recovery returns it: delayed if the outcome was stored, or else not.
//
// Invariant: a returned lease that a consumer has passed over for its delay is in the agenda of
// that consumer's handle, for no later than its time. When that comes the handle counts the return
// again, and so every consumer looks at it afresh. Until then it costs them nothing.
//
// A consumer reads the clock again after it has made the lease its own. So no message is
// delivered early, even if it has been delayed anew or the clock has been set back.

import (
	"time"

	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/shm"
)

// dueAfter returns when a delay that begins now will end, or zero if it is none.
func dueAfter(delay time.Duration) shm.Instant {
	if delay <= 0 {
		return 0
	}
	return shm.Now().Add(delay)
}

// deferIfDelayed reports whether a lease's delay has yet to end, and if so puts it in the agenda.
func (q *Queue) deferIfDelayed(at offptr.Ptr[lease]) bool {
	l := at.Deref(q.mem)
	if e, _ := l.history(); e != delayed {
		return false
	}
	due := l.due.Load()
	if due <= shm.Now() {
		return false
	}
	q.delays.add(at, due)
	return true
}

// endDelays attends to the agenda of delays.
func (q *Queue) endDelays() error {
	return q.doInBackground(func(*call) error {
		q.delays.eachDue(func(at offptr.Ptr[lease]) {
			if at.Deref(q.mem).owner.Load() == returned { // or else another handle was first
				q.announceReturn(at)
			}
		})
		return nil
	})
}
