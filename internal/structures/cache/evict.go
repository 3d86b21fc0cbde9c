package cache

// The policy is S3-FIFO (Yang and others, 2023), with a clock in place of its main queue.
//
//	                   .--- not used: evicted, and remembered as a ghost
//	new key ---> probation
//	   |               '--- used ---.
//	   |                            v
//	   '--- has a ghost ---------> main: the hand takes a use off each entry that
//	                                     it passes, and evicts an entry with no use left
//
// Probation lasts while a tenth of the cache's bytes are inserted after the entry. So keys that
// are used once, as a scan's are, push out only one another.
//
// An eviction is an ordinary deletion, and everything that chooses its victim is a hint. The ring
// (history.go) lists the entries on probation, and the hand walks the table itself. So an entry
// whose slot in the ring is lost is left to the hand, and no death or stop can make an entry
// immortal.

import (
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/keyed"
)

const (
	probationShare = 10 // probation has one part in so many of the cache's bytes

	// maxPassed is how many items the ring, and then the hand, pass over in search of one victim.
	// It bounds a call's time when all the entries are popular.
	maxPassed = 128*shm.Normal + 4*shm.Tiny

	// crowd is how many live claims a search for a victim passes before it gives up. evictAny
	// passes one more claim for each bytesPerClaim bytes of the incoming item. So each claim lets
	// the entries exceed the bound by bytesPerClaim at most.
	crowd, bytesPerClaim = 8, 16
)

// work is what a call has done to make room.
type work struct {
	seen    int // how many items and slots of the ring the call has looked at
	victims int
	bytes   int64 // of the victims
}

// mostSpared is how many items a call spares before it takes whichever item comes next: some
// milliseconds' work. Otherwise a large value would cost maxPassed for each of the thousands of
// small entries that it displaces.
const mostSpared = 1 << 14

// admit returns the usage of a new key whose item has this size.
func (h *Handle) admit(c *call, order uint64, size int64) usage {
	if c.Local.isFarFromFull || h.hasGhost(c, order) {
		return 0
	}
	return usage(h.root.inserted.Add(byteCount(size) &^ byteCount(maxUses)))
}

// probation says which entries are still on probation. The zero value covers no entry.
type probation struct {
	inserted byteCount // the bytes inserted on probation so far
	incoming byteCount // the size of the entry for which room is being made
	length   byteCount
}

func (p probation) covers(at byteCount) bool { return at != 0 && p.inserted+p.incoming-at < p.length }

// endedLongAgo is true of an entry whose probation ended while the cache had room. Such an entry
// counts as being in main. Otherwise probation would take up all of a new cache, and a loop over
// more keys than fit would never hit.
func (p probation) endedLongAgo(at byteCount) bool {
	return p.length > 0 && p.inserted-at > 2*p.length
}

// evict deletes items of about wanted bytes in all, to make room for an item of incoming bytes. It
// returns how many bytes it has freed. The result is zero only if nothing is left, or if evict has
// met a crowd of live claims.
func (h *Handle) evict(c *call, wanted, incoming int64) (freed int64) {
	now := shm.Now()
	freed = h.sweepWhileProductive(c, wanted, now)
	for freed < wanted {
		p := probation{h.root.inserted.Load(), byteCount(incoming), byteCount(c.Local.size.Bytes / probationShare)}
		var size int64
		if c.Local.work.seen-c.Local.work.victims < mostSpared {
			size = h.evictByPolicy(c, p, now)
		}
		if size == 0 {
			size = h.evictAny(c, crowd+incoming/bytesPerClaim, now)
		}
		if size == 0 {
			break
		}
		freed += size
	}
	return freed
}

// evictByPolicy evicts one item and returns its size, or returns zero. So do the evict functions
// below.
func (h *Handle) evictByPolicy(c *call, p probation, now shm.Instant) int64 {
	if size := h.evictFromRing(c, p, now); size > 0 {
		return size
	}
	if size := h.evictByHand(c, p, now); size > 0 {
		return size
	}
	return h.evictFromRing(c, probation{}, now)
}

// evictFromRing ends the probation of the oldest entries, until it comes to an entry that was not
// used, which it evicts.
func (h *Handle) evictFromRing(c *call, p probation, now shm.Instant) int64 {
	for range maxPassed {
		order, at, ok := h.popRing(c, p)
		if !ok {
			break
		}
		c.Local.work.seen++
		if p.endedLongAgo(at) {
			continue
		}
		it := h.itemIf(c.Local.cursor.FindOrder(c.Guard, order))
		if !it.isEntry() {
			continue
		}
		switch u := it.usage.Load(); {
		case u.probationStart() != at: // the key has gone and come again, or the slot was torn
		case u.uses() > 0 && it.isCurrent(now):
			it.usage.StoreRelease(0)
		default:
			if size := h.deleteVictim(c, it, now); size > 0 {
				h.addGhost(c, order)
				return size
			}
		}
	}
	return 0
}

// evictByHand moves the hand on until it comes to a victim. The longer it looks, the more uses it overlooks.
func (h *Handle) evictByHand(c *call, p probation, now shm.Instant) int64 {
	for passed, claims, laps := 0, 0, 0; passed < maxPassed && claims < crowd && laps <= int(maxUses)+1; {
		hand, isVictim := h.root.hand.Load(), false
		it := h.seek(c, hand, func(k keyed.Key, it item) (stop bool) {
			if !h.root.hand.CompareAndSwap(hand, k.Order+1) { // another call has moved it first
				return true
			}
			hand, isVictim = k.Order+1, h.judge(it, p, usage(passed)*(maxUses+1)/maxPassed, now)
			passed++
			c.Local.work.seen++
			claims++
			if !it.isClaim() {
				claims = 0
			}
			return isVictim || passed == maxPassed || claims == crowd
		})
		if !it.exists() && h.root.hand.CompareAndSwap(hand, 0) {
			laps++
		}
		if !isVictim {
			continue
		}
		if size := h.deleteVictim(c, it, now); size > 0 {
			return size
		}
	}
	return 0
}

// judge reports whether the hand evicts an item. If it spares an entry for its uses, it takes one
// use off.
func (v *view) judge(it item, p probation, overlooked usage, now shm.Instant) (isVictim bool) {
	switch u := it.usage.Load(); {
	case v.isLiveClaim(it, now):
		return false
	case !it.isCurrent(now):
		return true
	case p.covers(u.probationStart()):
		return false
	case u.uses() > overlooked:
		it.usage.StoreRelease(u - 1)
		return false
	}
	return true
}

// evictAny is the last resort. It walks the table without sharing the hand, from the hand's place
// on and then from the start, so it fails only if it has seen that there is no victim, or has
// passed so many live claims. It leaves the hand where it stops.
func (h *Handle) evictAny(c *call, claims int64, now shm.Instant) int64 {
	for _, from := range [...]uint64{h.root.hand.Load(), 0} {
		for {
			isVictim := false
			it := h.seek(c, from, func(k keyed.Key, it item) (stop bool) {
				from, isVictim = k.Order, !h.isLiveClaim(it, now)
				c.Local.work.seen++
				if !isVictim {
					claims--
				}
				return isVictim || claims == 0
			})
			if !it.exists() {
				break
			}
			h.root.hand.Store(from)
			if !isVictim {
				return 0
			}
			if size := h.deleteVictim(c, it, now); size > 0 {
				return size
			}
		}
	}
	return 0
}

// deleteVictim deletes the item that the call's cursor is at and returns its size, or zero if the key has changed.
func (h *Handle) deleteVictim(c *call, it item, now shm.Instant) int64 {
	size, e := storedSize(c.Local.cursor.Key().Bytes, it.payload), it.expiry.Load()
	if !h.deleteItem(c, it) {
		return 0
	}
	c.Local.work.victims++
	c.Local.work.bytes += size
	switch {
	case e.isClaim():
	case e.passedBy(now):
		count(c, expiration)
	default:
		count(c, eviction)
	}
	return size
}
