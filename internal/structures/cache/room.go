package cache

// Summing the tallies reads every guard, so a per-call context does it only now and then. Part of
// the bound is kept back, and is divided into a quota for each guard. The rest of the bound is the
// limit. A context that has seen the sum within the limit gets its quota as an allowance: it may
// link that many bytes without summing again.
//
// Invariant: while no call is in flight, no death awaits recovery and the cache is not overdrawn,
// the cache is within its bound. To see why, take the sum that began last among the sums that gave
// an allowance. That sum was within the limit, and whatever it missed was linked within an
// allowance. For a context that exceeds its allowance sums again after linking, and evicts. If its
// process dies first, the adopter does so.
//
// A context also evicts before it links an item that exceeds its allowance. So the bound is passed
// only by items that overlapping calls have each found room for, by the rounding of leaves, or by new pages.
//
// SetMaxBytes stores the bound and then sums. A context that has linked anything reads the bound
// afterwards, and its allowance lapses if the bound has changed. So either SetMaxBytes sees what
// the context has linked, or the context sees the new bound. The excess may be gigabytes, so any
// other call or an adopter evicts only some of it, and marks the cache overdrawn so that the ticks
// evict the rest.
//
// A search for a victim gives up among a crowd of live claims. Giving up also marks the cache
// overdrawn, and leaves the context no allowance. So the computations evict as they end, and the
// ticks evict whatever the computations leave.

import (
	"math"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/keyed"
)

const (
	// maxQuota is the largest quota. It is about the most that one call evicts on behalf of other
	// calls: some tens of microseconds' work.
	maxQuota = 16<<10*shm.Normal + 1<<9*shm.Tiny
	// All the quotas together take at most one part in keptBack of the bound.
	keptBack = 32*shm.Normal + 1<<20*shm.Tiny
	// victimsAtATime is how many items a call or a tick evicts for a bound that has been lowered: some milliseconds' work.
	victimsAtATime = 4096
)

func (v *view) maxBytes() int64 {
	maxBytes := v.root.maxBytes.Load()
	if maxBytes < LeastMaxBytes || maxBytes > math.MaxInt64 {
		fault.Corrupt("its bound is %d bytes", maxBytes)
	}
	return int64(maxBytes)
}

// SetMaxBytes changes the bound, and evicts down to it. It evicts one quota with each per-call
// context that it borrows.
func (h *Handle) SetMaxBytes(maxBytes int64) error {
	if maxBytes < LeastMaxBytes {
		return h.handle.Wrap(errTooSmall(maxBytes))
	}
	err := h.handle.Do(func(*call) error {
		h.root.maxBytes.Store(uint64(maxBytes))
		return nil
	})
	for goesOn := true; goesOn && err == nil; {
		err = h.handle.Do(func(c *call) error {
			h.freePagesBeyond(c, h.rows())
			c.Local.work = work{}
			_, evicted, _ := h.evictQuota(c, 0)
			goesOn = evicted > 0
			freeRetired(c.Guard)
			return nil
		})
	}
	return err
}

// quotaOf returns the bytes kept back for each of so many guards, including the bytes of the guard
// itself.
func (v *view) quotaOf(guards int64) int64 {
	return min(maxQuota, v.maxBytes()/keptBack/max(guards, 1))
}

// sum adds up the tallies. An item may be subtracted before its maker has added it.
func (v *view) sum() (size offptr.Totals, guards int64) {
	size, guards = v.domain.Sum()
	return offptr.Totals{Bytes: max(size.Bytes, 0), Elements: max(size.Elements, 0)}, guards
}

// measure notes the sum in the context, and returns the number of guards.
func (h *Handle) measure(c *call) (guards int64) {
	c.Local.size, guards = h.sum()
	return guards
}

// entriesToRemember is called after measure, and returns the number of entries for which the
// history should grow. A call that is stopped between two tallies may count all the entries that
// came meanwhile, and none that went. So entriesToRemember takes the lesser of two sums. In case
// both are wrong, it returns no more entries than the bound could hold.
func (h *Handle) entriesToRemember(c *call) int64 {
	again, _ := h.sum()
	return min(c.Local.size.Elements, again.Elements, h.maxBytes()/storedSize(nil, nil))
}

// allowanceBasis is what the size of a quota depends on. An allowance lapses when its basis
// changes.
type allowanceBasis struct {
	newestGuard offptr.Ptr[offptr.Record]
	maxBytes    uint64
}

func (v *view) basis() allowanceBasis {
	return allowanceBasis{v.domain.Guards.Newest(), v.root.maxBytes.Load()}
}

func (h *Handle) hasAllowance(c *call, size int64) bool {
	return size <= c.Local.allowance && h.basis() == c.Local.basis
}

// prepareFor makes room for an item that will replace the key's item, and returns how many bytes it
// has evicted.
func (h *Handle) prepareFor(c *call, k keyed.Key, size int64) (evicted int64) {
	c.Local.allowance = 0
	h.growHistory(c)
	if old := h.find(c, k); old.exists() {
		size -= storedSize(k.Bytes, old.payload)
	}
	h.makeRoom(c, size, size)
	c.Guard.Finish() // so that a large victim's block can be used again at once
	return c.Local.work.bytes
}

// spend takes what a call has linked from its allowance, and gets a new allowance if the old
// allowance is used up.
func (h *Handle) spend(c *call, size int64) {
	c.Local.allowance -= size
	if size == 0 && c.Local.allowance > 0 {
		return
	}
	shm.Fence() // between writing our tally and reading the other tallies or the bound
	if h.hasAllowance(c, 1) {
		return
	}
	c.Local.basis = h.basis()
	c.Local.allowance = h.makeRoom(c, 0, size) - offptr.ObjectGuardSize
	freeRetired(c.Guard)
}

func freeRetired(g *offptr.Guard) {
	g.Finish()
	g.Scan()
}

// makeRoom evicts until incoming more bytes would be within the limit, or no entry is left. If it
// finds no victim, or has evicted the bytes that its call owes and some thousands of items, it
// leaves the rest to the ticks. It returns a guard's quota, or zero if there is still no room.
func (h *Handle) makeRoom(c *call, incoming, owed int64) (quota int64) {
	c.Local.work = work{}
	for owed > 0 || c.Local.work.victims < victimsAtATime {
		quota, evicted, hasRoom := h.evictQuota(c, incoming)
		if hasRoom {
			return quota
		}
		if c.Local.size.Elements == 0 && evicted == 0 {
			return 0
		}
		if evicted == 0 {
			break
		}
		owed -= evicted
	}
	h.root.overdrawn.Store(1)
	return 0
}

// evictOverdraft goes on with the evictions that a call has left to the ticks.
func (h *Handle) evictOverdraft(c *call) {
	if h.root.overdrawn.Load() != 0 {
		h.root.overdrawn.Store(0)
		h.makeRoom(c, 0, 0)
		freeRetired(c.Guard)
	}
}

// evictQuota is one step of makeRoom. Other calls may be evicting for the same excess, so each step
// measures the excess anew.
func (h *Handle) evictQuota(c *call, incoming int64) (quota, evicted int64, hasRoom bool) {
	for {
		guards := h.measure(c)
		quota = h.quotaOf(guards)
		limit := h.maxBytes() - h.ownBytes - guards*quota
		excess := c.Local.size.Bytes + incoming - limit
		room := min(limit, int64(h.domain.Heap.Largest()))
		c.Local.isFarFromFull = c.Local.size.Bytes < room/2 && !h.shortage.hasMet.Load() && !shm.Simulated
		if excess <= 0 {
			return quota, 0, true
		}
		if h.shrinkHistory(c) {
			continue
		}
		wanted := min(excess, max(quota, 1))
		if c.Local.size.Elements == 0 { // the cache has only claims, and the sweep finds the claims of dead peers
			return quota, h.sweepWhileProductive(c, wanted, shm.Now()), false
		}
		return quota, h.evict(c, wanted, max(incoming, 0)), false
	}
}
