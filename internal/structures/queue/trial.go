package queue

// A death returns all that its process held, and only one of those messages may be to blame. So a death
// is no failure by itself, but a message's second makes it a suspect. A handle with a dead-letter queue
// delivers a suspect on trial: if its process then dies while it holds no other suspect, that is a failure.
//
// An attachment takes one suspect at a time, across its queues. But a worker may wait for a second message
// before it settles the first, so after a while a consumer that has nothing else to take gets another.
//
// Invariant: a lease's history says that it is alone only while it is its attachment's one trial.

import (
	"slices"
	"sync"
	"time"
)

// trials is what an attachment's handles share, if they have dead-letter queues.
type trials struct {
	mu       sync.Mutex // guards the rest, and the histories of these leases
	open     []*holding
	joining  int           // how many have been admitted and have yet to join
	latestAt time.Duration // when the last one was admitted
}

// admits reports whether a suspect may go on trial now. If so, the caller must call join.
//
// Suspects that each kill their process after over a second would never be alone. So after
// many deaths the wait doubles with each.
func (t *trials) admits(suspect history, isIdle bool) bool {
	const manyDeaths = 8
	t.mu.Lock()
	defer t.mu.Unlock()
	now, wait := monotonicNow(), time.Second<<max(suspect.deaths-manyDeaths, 0)
	if len(t.open)+t.joining > 0 && (!isIdle || now-t.latestAt < wait) {
		return false
	}
	t.joining, t.latestAt = t.joining+1, now
	return true
}

// join begins the trial of a lease that has just become ours. With nil, another consumer has got the lease.
func (t *trials) join(h *holding) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.joining--
	if h != nil {
		h.isOnTrial, t.open = true, append(t.open, h)
	}
}

// deliver stores the history with which a suspect is handed out.
func (t *trials) deliver(h *holding, past history) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.mark(false)
	h.history.StoreRelease(past.pack())
	t.mark(true)
}

// mark says of a delivery that is the only trial whether it is alone, and of several that they are not.
func (t *trials) mark(isAlone bool) {
	for _, h := range t.open {
		if past := h.history.Load(); past&deliveredBit != 0 && isAlone && len(t.open) == 1 {
			h.history.StoreRelease(past | aloneBit)
		} else if past&aloneBit != 0 {
			h.history.StoreRelease(past &^ aloneBit)
		}
	}
}

// leave ends a delivery's trial, before its lease is changed or given up.
func (t *trials) leave(h *holding) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.mark(false)
	t.open = slices.DeleteFunc(t.open, func(other *holding) bool { return other == h })
	h.isOnTrial = false
	t.mark(true)
	h.queue.root.arrivals.NotifyOne() // the consumers of other queues look when their sleep ends
}

// leaveAll is for a handle that has been closed. It leaves the marks for a Close that counts as a death.
func (t *trials) leaveAll(q *Queue) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.open = slices.DeleteFunc(t.open, func(h *holding) bool { return h.queue == q })
	if !q.isClosedByPanic.Load() {
		t.mark(true)
	}
}
