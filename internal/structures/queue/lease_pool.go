package queue

// How a handle and its consumers come by leases, and give them up.

import (
	"maps"
	"slices"
	"sync"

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
	spares   []offptr.Ptr[lease] // free, and ours
	searched int                 // how many leases the search for a spare has passed

	returnedLeases []leaseSnapshot // those to try, oldest first
	returnsListed  uint64          // the root's count of returns at which they were listed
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
		q.announceReturns()
	}
}

// disownAll runs when the last call has left a closed handle.
func (q *Queue) disownAll() {
	anyReturned := false
	for _, at := range slices.Sorted(maps.Keys(q.owned.set)) {
		anyReturned = q.giveUp(at.Deref(q.mem)) || anyReturned
	}
	if anyReturned {
		q.announceReturns()
	}
}

func (c *consumer) disownSpares() {
	for _, at := range c.spares {
		c.disown(at)
	}
	c.spares = c.spares[:0]
}

// refill gives the consumer a spare lease. A whole search in vain doubles the number of leases.
func (c *consumer) refill() error {
	var noRoom error
	for {
		if found, _ := c.searchOn(); found {
			return nil
		}
		found, total := c.searchOn() // from the start, this time
		if found {
			return nil
		}
		if noRoom != nil {
			return noRoom
		}
		noRoom = c.addTable(total) // even a failure makes idle consumers give up their spares
	}
}

// searchOn looks for a free lease, from where the last search ended to the last table's end.
func (c *consumer) searchOn() (found bool, passed int) {
	for at, t := range c.tables {
		n := len(c.leasesOf(at, t))
		for i := max(c.searched-passed, 0); i < n; i++ {
			if c.own(leaseIn(at, i), 0) {
				c.spares = append(c.spares, leaseIn(at, i))
				c.searched = passed + i + 1
				return true, c.searched
			}
		}
		passed += n
	}
	c.searched = 0
	return false, passed
}

// takeReturned takes the oldest returned lease, if there is one. returns is the
// root's count, read just now.
func (c *consumer) takeReturned(returns uint64) offptr.Ptr[lease] {
	if returns != c.returnsListed {
		c.returnsListed = returns
		c.returnedLeases = c.heldOldestFirst(func(l *lease) bool { return l.owner.Load() == returned })
	}
	for len(c.returnedLeases) > 0 {
		at := c.returnedLeases[0].at
		c.returnedLeases = c.returnedLeases[1:]
		if c.own(at, returned) {
			return at
		}
	}
	c.returnsSeen = returns
	return 0
}
