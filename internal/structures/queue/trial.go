package queue

// When a process dies, all of its messages return to the queue, though only one of them may be to blame. So a death is no
// failure by itself, but a message that sees a second death becomes a suspect. A handle with a dead-letter queue delivers a
// suspect on trial: if its process then dies while it holds no other suspect, that is a failure.
//
// An attachment takes one suspect at a time, across its queues. But a worker may wait for a second message before it settles
// the first, so after a while a consumer that has nothing else to take gets another suspect.
//
// Invariant: a lease's history has the mark IsAlone only while no other suspect of its attachment has been handed out.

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
	latestAt time.Duration // when the last trial began
}

// admit calls take if a suspect may go on trial now, and begins the trial unless take returns nil.
//
// Suspects that each kill their process after over a second would never be alone. So after many deaths the wait doubles with
// each further death.
func (t *trials) admit(suspect lease.History, isIdle bool, take func() *ownedLease) (l *ownedLease, isAdmitted bool) {
	const manyDeaths = 8
	t.mu.Lock()
	defer t.mu.Unlock()
	now, wait := monotonicNow(), time.Second<<max(suspect.Get(lease.Deaths)-manyDeaths, 0)
	if len(t.open) > 0 && (!isIdle || now-t.latestAt < wait) {
		return nil, false
	}
	l = take()
	if l != nil {
		t.markAlone(false)
		l.isOnTrial = true
		t.open, t.latestAt = append(t.open, l), now
		t.markAlone(true)
	}
	return l, true
}

// markAlone sets or clears IsAlone, if just one trial is open.
func (t *trials) markAlone(isSet bool) {
	switch {
	case len(t.open) != 1:
	case isSet:
		t.open[0].History.SetBits(lease.IsAlone)
	default:
		t.open[0].History.ClearBits(lease.IsAlone)
	}
}

// leave ends a delivery's trial, if it is on trial, before its lease is given up or used again.
func (t *trials) leave(l *ownedLease) {
	if l.isOnTrial {
		t.end(l)
	}
}

func (t *trials) end(l *ownedLease) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.markAlone(false)
	l.isOnTrial = false
	t.open = slices.DeleteFunc(t.open, func(other *ownedLease) bool { return other == l })
	t.markAlone(true)
	l.queue.root.arrivals.NotifyOne() // the consumers of other queues look when their sleep ends
}

// leaveAll ends the trials of a handle that has been closed. If the Close counts as a death, the marks stay as they are.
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
