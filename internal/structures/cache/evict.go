package cache

// The policy is S3-FIFO (Yang and others, 2023), with a clock in place of its main queue.
//
//	                   .--- not used: evicted, and remembered as a ghost
//	new key ---> probation
//	   |               '--- used ---.
//	   |                            v
//	   '--- has a ghost ---------> main: the hand takes a use off each entry that
//	                                     it passes, and evicts one that has none
//
// Probation lasts while a tenth of the cache's bytes are inserted after the entry. So keys that
// are used once, as a scan's are, push out only one another.
//
// An eviction is an ordinary deletion, and all that leads to it is hints. The ring (history.go)
// lists the entries on probation, and the hand walks the chain itself. So an entry whose slot in
// the ring is lost falls to the hand, and no death or stop can make one immortal.

import (
	"math"

	"github.com/casement/casement/internal/offptr/chain"
	"github.com/casement/casement/internal/shm"
)

const (
	probationShare = 10 // the reciprocal of its part of the bytes

	// maxPassed is how many nodes the ring, and then the hand, pass over for one victim. It bounds a
	// call's time when all the entries are popular.
	maxPassed = 128*shm.Normal + 4*shm.Tiny
)

// admit returns the usage of a new key whose block has this size.
func (h *Handle) admit(c *call, order uint64, size int64) usage {
	if h.hasGhost(c, order) {
		return 0
	}
	return usage(h.root.inserted.Add(position(size)))
}

// probation says which entries are still on it. The zero value has none.
type probation struct {
	inserted position // so far
	incoming position // the size of the entry for which room is being made
	length   position
}

func (p probation) covers(at position) bool { return at != 0 && p.inserted+p.incoming-at < p.length }

// endedLongAgo is true of an entry whose probation ended while the cache had room. That one is in main:
// otherwise probation would have all of a new cache, which would hit nothing in a loop that is longer.
func (p probation) endedLongAgo(at position) bool {
	return p.length > 0 && p.inserted-at > 2*p.length
}

// evict deletes nodes of about so many bytes in all, to make room for incoming more. It returns
// how many it has deleted, which is zero only if nothing is left.
func (h *Handle) evict(c *call, wanted, incoming int64) (freed int64) {
	now := shm.Now()
	freed = h.sweepWhileProductive(c, wanted, now)
	for freed < wanted {
		p := probation{h.root.inserted.Load(), position(incoming), position(c.Local.size.Bytes / probationShare)}
		size := h.evictFromRing(c, p, now)
		if size == 0 {
			size = h.evictByHand(c, p, now)
		}
		if size == 0 {
			size = h.evictFromRing(c, probation{}, now)
		}
		if size == 0 {
			size = h.evictAny(c, now)
		}
		if size == 0 {
			break
		}
		freed += size
	}
	return freed
}

// evictFromRing ends the probation of the oldest entries, until it comes to one that was not
// used. Like the other ways, it returns the size of its victim, or zero.
func (h *Handle) evictFromRing(c *call, p probation, now shm.Instant) int64 {
	for range maxPassed {
		order, at, ok := h.popRing(p)
		if !ok {
			break
		}
		if p.endedLongAgo(at) {
			continue
		}
		place := h.Chain.Seek(c.Guard, order, order)
		n := h.nodeAt(&place)
		if !n.isEntry() {
			continue
		}
		switch u := n.usage.Load(); {
		case u.position() != at: // the key has gone and come again, or the slot was torn
		case u.uses() > 0 && n.isCurrent(now):
			n.usage.StoreRelease(0)
		default:
			if size := h.deleteVictim(c, place, now); size > 0 {
				h.addGhost(c, order)
				return size
			}
		}
	}
	return 0
}

// evictByHand moves the hand on until it comes to a victim. The longer it looks, the more uses it overlooks.
func (h *Handle) evictByHand(c *call, p probation, now shm.Instant) int64 {
	for passed, laps := 0, 0; passed < maxPassed && laps <= int(maxUses)+1; {
		place, moved := h.moveHand(c)
		if !moved {
			continue
		}
		if !place.Found {
			laps++
			continue
		}
		n := h.nodeAt(&place)
		overlooked := usage(passed) * (maxUses + 1) / maxPassed
		passed++
		switch u := n.usage.Load(); {
		case h.isLiveClaim(n, now):
			continue
		case !n.isCurrent(now):
		case p.covers(u.position()):
			continue
		case u.uses() > overlooked:
			n.usage.StoreRelease(u - 1)
			continue
		}
		if size := h.deleteVictim(c, place, now); size > 0 {
			return size
		}
	}
	return 0
}

// moveHand moves the hand past the next node and returns that, or at the end moves it to the start.
// It fails if another call has moved the hand first.
func (h *Handle) moveHand(c *call) (_ chain.Place, moved bool) {
	from := h.root.hand.Load()
	place := h.Chain.Seek(c.Guard, from, math.MaxUint64)
	var to uint64
	if place.Found {
		to = place.Order() + 1
	}
	return place, h.root.hand.CompareAndSwap(from, to)
}

// evictAny is the last resort. It walks by itself, from the hand on and then from the start, so it
// fails only if it has seen that there is no victim.
func (h *Handle) evictAny(c *call, now shm.Instant) int64 {
	for _, from := range [...]uint64{h.root.hand.Load(), 0} {
		for more := true; more; {
			place := h.Chain.Seek(c.Guard, from, math.MaxUint64)
			if !place.Found {
				break
			}
			if h.isLiveClaim(h.nodeAt(&place), now) {
				from, more = place.Order()+1, place.Order() < math.MaxUint64
			} else if size := h.deleteVictim(c, place, now); size > 0 {
				return size
			}
		}
	}
	return 0
}

// deleteVictim deletes the node that was found and returns its size, or zero if the place has changed.
func (h *Handle) deleteVictim(c *call, place chain.Place, now shm.Instant) int64 {
	size, e := h.sizeAt(&place), h.nodeAt(&place).expiry.Load()
	if !h.deleteAt(c, place) {
		return 0
	}
	switch {
	case e.isClaim():
	case e.passedBy(now):
		count(c, expiration)
	default:
		count(c, eviction)
	}
	return size
}
