package queue

// How a handle and its consumers come by leases, and give them up.

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/segment/peer"
	"github.com/casement/casement/internal/shm"
)

// ownedLeases is the leases that a handle must give up when it is closed. The segment
// records only their peer, which may have other handles.
type ownedLeases struct {
	mu  sync.Mutex
	set map[offptr.Ptr[lease]]struct{}
}

// leasePool is the leases that a consumer has at hand.
type leasePool struct {
	spares     []offptr.Ptr[lease] // free, and ours
	searched   int                 // how many leases the search for a spare has passed
	foundInLap int                 // and how many of those it has taken
}

// maxSpares is how many free leases a consumer keeps while it is busy.
const maxSpares = 64*shm.Normal + 1*shm.Tiny

// own takes a lease for this handle, if it has that owner.
func (q *Queue) own(at offptr.Ptr[lease], from peer.ID) bool {
	owner := &at.Deref(q.mem).owner
	if owner.Load() != from || !owner.CompareAndSwap(from, q.handle.Domain.Peers.Self()) {
		return false
	}
	q.owned.mu.Lock()
	defer q.owned.mu.Unlock()
	if q.owned.set == nil {
		q.owned.set = map[offptr.Ptr[lease]]struct{}{}
	}
	q.owned.set[at] = struct{}{}
	return true
}

func (q *Queue) disown(at offptr.Ptr[lease]) {
	q.owned.mu.Lock()
	delete(q.owned.set, at)
	q.owned.mu.Unlock()
	if q.giveUp(at.Deref(q.mem)) {
		q.announceReturn(at)
	}
}

func (q *Queue) disownAll() {
	anyReturned := false
	for _, at := range slices.Sorted(maps.Keys(q.owned.set)) {
		l := at.Deref(q.mem)
		if l.state.Load().phase() == held && !q.handle.ClosedByPanic() { // which is to look like a death
			l.record(givenBack, 0)
		}
		anyReturned = q.giveUp(l) || anyReturned
	}
	if anyReturned {
		q.announceReturn(severalLeases)
	}
}

func (c *consumer) disownSpares() {
	for _, at := range c.spares {
		c.disown(at)
	}
	c.spares = c.spares[:0]
}

// errNoLease tells a receiver to wait: every lease is in use, and there is no memory for more.
var errNoLease = fmt.Errorf("%w for another lease", fault.ErrNoSpace)

// refill gives the consumer a spare lease. A whole search in vain adds a table.
//
// If that fails, a caller that waits sets leaseWanted, and then searches once more. Whoever
// frees a lease reads the flag afterwards, so one of the two sees the other. A lease that
// was kept as a spare just before is freed at its owner's next tick. That tick also makes
// good a death between clearing the flag and waking the receiver, whose sleep ends with it.
func (c *consumer) refill(mode Mode) error {
	if c.searchOn() {
		return nil
	}
	c.growIfCrowded()
	for !c.searchOn() { // from the start
		have := c.leaseIndex().total
		err := c.addTable(have, tableEffort(have, mode))
		c.foundInLap = 0
		if err == nil {
			continue
		}
		if mode&(Wait|waitsElsewhere) != 0 && have > 0 && errors.Is(err, fault.ErrNoSpace) {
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

// growIfCrowded follows a lap of the search. If that found few of many leases free, each
// spare has cost a long search, so it adds a table if there is memory.
func (c *consumer) growIfCrowded() {
	const leastFree = 8 // one in this many
	have, found := c.leaseIndex().total, c.foundInLap
	c.foundInLap = 0
	if have > fewLeases && found > 0 && found < have/leastFree {
		_ = c.addTable(have, offptr.Try)
	}
}

// searchOn looks for a free lease, from where the last search ended to the last table's end.
func (c *consumer) searchOn() (found bool) {
	passed := 0
	for at, t := range c.tables {
		n := len(c.leasesOf(at, t))
		for i := max(c.searched-passed, 0); i < n; i++ {
			if c.own(leaseIn(at, i), 0) {
				c.spares = append(c.spares, leaseIn(at, i))
				c.searched = passed + i + 1
				c.foundInLap++
				return true
			}
		}
		passed += n
	}
	c.searched = 0
	return false
}
