package queue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/segment/peer"
	"github.com/casement/casement/internal/shm"
)

// holding is a lease that a handle owns, with what only its process knows of it. It serves one
// delivery after another, until the lease is given up.
type holding struct {
	*lease
	queue *Queue
	at    offptr.Ptr[lease]
	index int // in the handle's list

	// ticket is that of the current delivery. Whoever changes it by CAS has the right to end the
	// delivery: its receiver, a transaction, or the timer of the deadlines.
	ticket atomic.Uint64

	// The taker writes these before it hands the delivery out.
	failures  int
	isLarge   bool // its block is worth freeing at once
	isOnTrial bool
	onExpiry  context.CancelCauseFunc

	// The mutex of the handle's list guards these.
	timed    uint64 // the ticket for which the deadline has been set
	deadline time.Duration
}

// A ticket is the number of the holding's delivery, above these flags.
const (
	hasDeadline = 1 << iota
	isCommitting
	hasExpired
	oneDelivery

	ticketFlags = oneDelivery - 1
)

func ticketAfter(ticket uint64) uint64 { return ticket&^ticketFlags + oneDelivery }

// holdings is the leases that a handle owns. The segment records only their peer, which may have other handles.
type holdings struct {
	mu    sync.Mutex
	all   []*holding
	timer *time.Timer // of the deadlines; nil unless it is running
}

// own takes a lease for this handle, if it has that owner.
func (q *Queue) own(at offptr.Ptr[lease], from peer.ID) *holding {
	l := at.Deref(q.mem)
	if l.owner.Load() != from || !l.owner.CompareAndSwap(from, q.env.Peers.Self()) {
		return nil
	}
	q.owned.mu.Lock()
	defer q.owned.mu.Unlock()
	h := &holding{lease: l, queue: q, at: at, index: len(q.owned.all)}
	q.owned.all = append(q.owned.all, h)
	q.watchDeadlines()
	return h
}

// disown gives a lease up, with its message if it has one.
func (q *Queue) disown(h *holding) {
	o := &q.owned
	o.mu.Lock()
	last := len(o.all) - 1
	o.all[h.index], o.all[last].index = o.all[last], h.index
	o.all[last], o.all = nil, o.all[:last]
	o.mu.Unlock()
	entry := entryOf(h.at, h.lease)
	if q.giveUp(h.lease) {
		q.noteOwnNews(q.announce(), entry)
	}
}

// disownAll is for a handle that has been closed. A Close that a panic has run is to look like a death.
func (q *Queue) disownAll() {
	o := &q.owned
	o.mu.Lock()
	all := o.all
	o.all = nil
	if o.timer != nil {
		o.timer.Stop()
	}
	o.mu.Unlock()
	if q.trials != nil {
		q.trials.leaveAll(q)
	}
	anyReturned := false
	for _, h := range all {
		switch past := h.history.Load().unpack(); {
		case h.state.Load() == 0:
		case h.ticket.Load()&hasExpired != 0: // and the timer has not got to it
			h.recordEnd(past.after(overdue), 0)
		case q.isClosedByPanic.Load():
			h.recordDeath()
		default:
			h.recordEnd(past.after(ending{}), 0)
		}
		anyReturned = q.giveUp(h.lease) || anyReturned
	}
	if anyReturned {
		q.announce()
	}
}

// noteClosing runs in the goroutine that closes the handle or its segment.
func (q *Queue) noteClosing() {
	q.owned.mu.Lock()
	defer q.owned.mu.Unlock()
	q.isClosedByPanic.Store(len(q.owned.all) > 0 && object.IsPanicking())
}

// spareLeases is the free leases that a consumer has at hand, and where its search for more goes on.
type spareLeases struct {
	spares      []*holding
	searchTable offptr.Ptr[leaseTable] // zero to begin with the newest
	searchFrom  int
}

// maxSpares is how many free leases a consumer keeps while it is busy.
const maxSpares = 64*shm.Normal + 1*shm.Tiny

// keepSpare keeps a lease that has just been cleared, unless another consumer lacks one. The fast path calls it.
func (c *consumer) keepSpare(h *holding) {
	if c.root.requests.Load()&leaseWanted == 0 && len(c.spares) < maxSpares {
		c.spares = append(c.spares, h)
		return
	}
	c.disown(h)
}

func (c *consumer) disownSpares() {
	for _, h := range c.spares {
		c.disown(h)
	}
	c.spares = c.spares[:0]
}

// errNoLease tells a receiver to wait: every lease is in use, and there is no memory for more.
var errNoLease = fmt.Errorf("%w for another lease", fault.ErrNoSpace)

// findSpare gives the consumer a spare lease. A whole search in vain adds a table.
//
// If that fails, a caller that waits sets leaseWanted, and then searches once more. Whoever
// frees a lease reads the flag afterwards, so one of the two sees the other. A lease that
// was kept as a spare just before is freed at its owner's next tick. That tick also makes
// good a death between clearing the flag and waking the receiver, whose sleep ends with it.
func (c *consumer) findSpare(mode Mode) error {
	if len(c.spares) > 0 || c.searchTable != 0 && c.searchOn() {
		return nil
	}
	for !c.searchOn() {
		have := c.numberOfLeases()
		err := c.addTable(c.guard, tableEffort(have, mode))
		if err == nil {
			continue
		}
		if mode&(Wait|WaitsElsewhere) != 0 && have > 0 && errors.Is(err, fault.ErrNoSpace) {
			c.root.requests.SetBits(leaseWanted)
			err = errNoLease
		}
		if c.searchOn() { // even a failure makes idle consumers give up their spares
			return nil
		}
		return err
	}
	return nil
}

// tableEffort says how hard to try for a table, when the queue has this many leases.
func tableEffort(have int, mode Mode) offptr.Effort {
	const fromReserve = 96*shm.Normal + 3*shm.Tiny // draining a full segment may take some of the reserve, but not all
	switch {
	case have < fromReserve:
		return offptr.Reserve
	case mode&again != 0: // a crowd of waiters must not each reclaim at every look
		return offptr.Try
	}
	return offptr.Reclaim
}

// searchOn looks for a free lease, from where the last search ended to the last table's end.
func (c *consumer) searchOn() (found bool) {
	var cycle shm.CycleCheck
	for at := cmp.Or(c.searchTable, c.root.leases.Load()); at != 0; c.searchFrom = 0 {
		cycle.Visit(at.Offset())
		t := c.tableAt(at)
		isFull := c.searchFrom == 0 && t.keepsSummary() && t.summarize(c.guard, anyFront).held() == len(t.leases)
		for i := c.searchFrom; !isFull && i < len(t.leases); i++ {
			if h := c.own(t.placeOf(i), 0); h != nil {
				c.spares, c.searchTable, c.searchFrom = append(c.spares, h), at, i+1
				return true
			}
		}
		at = t.next.Load()
	}
	c.searchTable = 0
	return false
}
