package queue

// A death returns all that its process held, and only one of those messages may be to blame. So a death
// is no failure by itself, but a message's second makes it a suspect. A handle with a dead-letter queue
// delivers a suspect on trial: if its process then dies while it holds no other suspect, that is a failure.
//
// An attachment takes one suspect at a time, across its queues. But a worker may wait for a second message
// before it settles the first, so after a while a consumer that has nothing else to take gets another.
//
// Invariant: a lease's history says that it is alone only while no other suspect of its attachment has been handed out.

import (
	"slices"
	"sync"
	"time"

	"github.com/casement/casement/internal/structures/lease"
)

// trials is what an attachment's handles share, if they have dead-letter queues. Other handles have nil.
type trials struct {
	mu       sync.Mutex // guards the rest, and the histories of these leases
	open     []*ownedLease
	latestAt time.Duration // when the last one began
}

// admit calls take if a suspect may go on trial now, and begins the trial unless that returns nil.
//
// Suspects that each kill their process after over a second would never be alone. So after
// many deaths the wait doubles with each.
func (t *trials) admit(suspect lease.History, isIdle bool, take func() *ownedLease) (l *ownedLease, isAdmitted bool) {
	const manyDeaths = 8
	t.mu.Lock()
	defer t.mu.Unlock()
	now, wait := monotonicNow(), time.Second<<max(suspect.Get(lease.Deaths)-manyDeaths, 0)
	if len(t.open) > 0 && (!isIdle || now-t.latestAt < wait) {
		return nil, false
	}
	if l = take(); l != nil {
		t.markAlone(false)
		l.isOnTrial, t.open, t.latestAt = true, append(t.open, l), now
		t.markAlone(true)
	}
	return l, true
}

// markAlone sets or clears the mark of a trial that is the only one.
func (t *trials) markAlone(isSet bool) {
	switch {
	case len(t.open) != 1:
	case isSet:
		t.open[0].History.SetBits(lease.IsAlone)
	default:
		t.open[0].History.ClearBits(lease.IsAlone)
	}
}

// leave ends a delivery's trial, if it is on one, before its lease is given up or used again.
func (t *trials) leave(l *ownedLease) {
	if l.isOnTrial {
		t.end(l)
	}
}

func (t *trials) end(l *ownedLease) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.markAlone(false)
	l.isOnTrial, t.open = false, slices.DeleteFunc(t.open, func(other *ownedLease) bool { return other == l })
	t.markAlone(true)
	l.queue.root.arrivals.NotifyOne() // the consumers of other queues look when their sleep ends
}

// leaveAll is for a handle that has been closed. It leaves the marks as they are if that counts as a death.
func (t *trials) leaveAll(q *Queue, isDeath bool) {
	if t == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.open = slices.DeleteFunc(t.open, func(l *ownedLease) bool { return l.queue == q })
	if !isDeath {
		t.markAlone(true)
	}
}
