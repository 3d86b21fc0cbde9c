package queue

// How consumers learn of the deliveries that have been given back.
//
// Invariant: a consumer's list has each lease that is still returned, of those whose return
// was counted up to returnsListed, unless it is delayed (delay.go). It may have others, since
// the CAS that takes one decides. lease.go says who counts the return of one that has died
// before it could.

import (
	"container/heap"

	"github.com/casement/casement/internal/offptr"
)

// returnList is the returned leases that a consumer knows of.
type returnList struct {
	candidates    oldestFirst
	suspects      oldestFirst // those that wait for a trial to end: see trial.go
	returnsListed uint64      // the root's count of returns at which they were listed
	hinted        []offptr.Ptr[lease]
}

// oldestFirst is a binary heap.
type oldestFirst []leaseSnapshot

func (h *oldestFirst) Len() int           { return len(*h) }
func (h *oldestFirst) Less(i, j int) bool { return (*h)[i].state < (*h)[j].state }
func (h *oldestFirst) Swap(i, j int)      { (*h)[i], (*h)[j] = (*h)[j], (*h)[i] }
func (h *oldestFirst) Push(l any)         { *h = append(*h, l.(leaseSnapshot)) }

// Pop returns nothing: callers read the first element beforehand.
func (h *oldestFirst) Pop() any {
	*h = (*h)[:len(*h)-1]
	return nil
}

// add is heap.Push without the allocation.
func (h *oldestFirst) add(l leaseSnapshot) {
	*h = append(*h, l)
	heap.Fix(h, len(*h)-1)
}

func (h *oldestFirst) takeOldest() leaseSnapshot {
	oldest := (*h)[0]
	heap.Pop(h)
	return oldest
}

// severalLeases, in place of a returned lease, makes consumers scan.
const severalLeases offptr.Ptr[lease] = 0

// announceReturn follows the giving back of a lease.
func (v *view) announceReturn(at offptr.Ptr[lease]) {
	v.RaceRelease()
	count := v.root.returns.Add(1)
	v.writeRing(returnsRing, count, at)
	v.root.arrivals.NotifyOne()
}

// takeReturned takes the oldest returned lease that may be delivered, if there is one. returns
// is the root's count, read just now.
func (c *consumer) takeReturned(mode Mode, returns uint64) (_ receipt, found bool) {
	if returns != c.returnsListed {
		c.listReturns(returns)
	}
	for c.recallSuspect(); len(c.candidates) > 0; c.recallSuspect() {
		oldest := c.candidates.takeOldest()
		if oldest.at.Deref(c.mem).state.Load() != oldest.state {
			continue // if it has come back with another message, that has a place of its own
		}
		if c.deferIfDelayed(oldest.at) || c.deferIfSuspect(oldest) || !c.own(oldest.at, returned) {
			continue
		}
		if r, isKept := c.keepReturned(mode, oldest.at); isKept {
			return r, true
		}
	}
	c.returnsSeen = returns
	return receipt{}, false
}

// keepReturned decides about a returned lease that has just become ours, and so can no longer
// change. It keeps it for a delivery, forwards its message, or gives it back.
func (c *consumer) keepReturned(mode Mode, at offptr.Ptr[lease]) (_ receipt, isKept bool) {
	c.RaceAcquire()
	if c.deferIfDelayed(at) {
		c.disown(at)
		return receipt{}, false
	}
	l := at.Deref(c.mem)
	t := terms{hasLargeChunk: l.chunk.Load().Deref(c.mem).SoloSize.Load() > c.MaxChunk}
	if c.dead.isFor(l.countDeathOnTrial()) {
		c.forward(receipt{lease: at, terms: t.orNil()}, 0)
		return receipt{}, false
	}
	t.isOnTrial = mode&Lease != 0 && c.isSuspect(l)
	if t.isOnTrial && !c.trials.begin(c.Queue) {
		c.disown(at)
		return receipt{}, false
	}
	return receipt{lease: at, terms: t.orNil()}, true
}

func (c *consumer) listReturns(returns uint64) {
	x := c.leaseIndex()
	hinted, isComplete := c.readRing(returnsRing, c.returnsListed, returns, x, c.hinted[:0])
	c.hinted = hinted
	if isComplete && len(c.candidates) <= 2*x.total { // or else most are stale
		for _, at := range hinted {
			c.listIfReturned(at)
		}
	} else {
		c.placeRings(x)
		c.suspects = c.suspects[:0]
		c.candidates = c.heldOldestFirst(func(l *lease) bool { return l.owner.Load() == returned })
	}
	c.returnsListed = returns
}

func (c *consumer) listIfReturned(at offptr.Ptr[lease]) {
	l := at.Deref(c.mem)
	if state := l.state.Load(); state.phase() == held && l.owner.Load() == returned {
		c.candidates.add(leaseSnapshot{at, state})
	}
}
