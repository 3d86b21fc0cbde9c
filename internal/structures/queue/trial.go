package queue

// A death returns all that its process held, and only one of those messages may be to blame. So
// a death is no failure by itself. It makes them suspects: leases that have come back with no
// ending on record. Recovery writes nothing for that.
//
// A handle with a dead-letter queue delivers a suspect only on trial. It records that as the
// lease's ending, which a Nack, a deadline or a Close replaces. A returned lease that is still
// on trial has lost its holder to a death, and its next owner counts one failure, by the store that
// removes the mark. So a death at any step counts at most once.
//
// Invariant: an attachment has at most one delivery on trial, across its queues. A consumer that passes
// over a suspect meanwhile keeps it in a list, and its handle is among those waiting. When the
// trial ends, each of those counts a return, which makes its consumers look at their lists.

import (
	"slices"
	"sync"

	"github.com/casement/casement/internal/offptr"
)

// trials is what an attachment's handles share, if they have dead-letter queues.
type trials struct {
	mu      sync.Mutex
	holder  *Queue // the handle that has a delivery on trial, or nil
	waiting []waitingHandle
}

// waitingHandle is a handle that has passed over this suspect.
type waitingHandle struct {
	queue   *Queue
	suspect offptr.Ptr[lease]
}

// mustWait reports whether a trial is under way. If so, q will be told of its end.
func (t *trials) mustWait(q *Queue, suspect offptr.Ptr[lease]) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.holder == nil {
		return false
	}
	if !slices.ContainsFunc(t.waiting, func(w waitingHandle) bool { return w.queue == q }) {
		t.waiting = append(t.waiting, waitingHandle{q, suspect})
	}
	return true
}

// begin reports false if a trial is under way.
func (t *trials) begin(q *Queue) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.holder != nil {
		return false
	}
	t.holder = q
	return true
}

// end ends the trial, if q has it. The lock keeps the waiting handles' queues open.
func (t *trials) end(q *Queue) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.holder != q {
		return
	}
	for _, w := range t.waiting {
		w.queue.announceReturn(w.suspect)
	}
	t.holder, t.waiting = nil, nil
}

// leave is for a handle that has been closed.
func (t *trials) leave(q *Queue) {
	t.mu.Lock()
	t.waiting = slices.DeleteFunc(t.waiting, func(w waitingHandle) bool { return w.queue == q })
	t.mu.Unlock()
	t.end(q)
}

// isSuspect reports whether q delivers a returned lease only on trial.
func (q *Queue) isSuspect(l *lease) bool {
	if q.trials == nil {
		return false
	}
	e, _ := l.history()
	return e == unexplained || e == onTrial
}

// deferIfSuspect reports whether a returned lease must wait for a trial, and if so lists it.
func (c *consumer) deferIfSuspect(l leaseSnapshot) bool {
	if !c.isSuspect(l.at.Deref(c.mem)) || !c.trials.mustWait(c.Queue, l.at) {
		return false
	}
	c.suspects.add(l)
	return true
}

// recallSuspect makes the oldest suspect a candidate again, unless a trial is under way.
func (c *consumer) recallSuspect() {
	if len(c.suspects) > 0 && !c.trials.mustWait(c.Queue, c.suspects[0].at) {
		c.candidates.add(c.suspects.takeOldest())
	}
}

// countDeathOnTrial is for a returned lease that has just become ours. It returns the failures.
func (l *lease) countDeathOnTrial() (failures int) {
	e, failures := l.history()
	if e == onTrial {
		return l.record(unexplained, 1)
	}
	return failures
}

// endTrial follows the settling of a delivery.
func (q *Queue) endTrial(r receipt) {
	if r.terms != nil && r.terms.isOnTrial {
		q.trials.end(q)
	}
}
