package cache

// Summing the tallies reads every guard, so a context does it only now and then. Part of the bound
// is kept back and shared out: a context that has seen the sum within the rest, the limit, may link
// its share without looking again.
//
// Invariant: while no call is in flight and no death awaits recovery, the cache is within its bound.
// Take the sum that began last among those that gave an allowance. It was within the limit, and
// whatever it missed was linked within an allowance: a context that exceeds its own sums again
// after linking, and evicts. If it dies first, its adopter does so.
//
// A context also evicts before it links an item that exceeds its allowance. So the bound is passed
// only by items that overlapping calls have each found room for, by the rounding of leaves, or by new pages.
//
// SetMaxBytes stores the bound and then sums. A context that has linked anything reads the bound
// afterwards, and its allowance lapses if that has changed. So one of the two sees the other.

import (
	"math"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/keyed"
)

const (
	// maxShare is about what one call evicts, at most, for others: some tens of microseconds' work.
	maxShare = 16<<10*shm.Normal + 1<<9*shm.Tiny
	// keptBack is the reciprocal of the most of the bound that all the shares take.
	keptBack = 32*shm.Normal + 1<<20*shm.Tiny
)

func (v *view) maxBytes() int64 {
	maxBytes := v.root.maxBytes.Load()
	if maxBytes < leastMaxBytes || maxBytes > math.MaxInt64 {
		fault.Corrupt("its bound is %d bytes", maxBytes)
	}
	return int64(maxBytes)
}

// SetMaxBytes changes the bound, and evicts down to it, a share in each call on the handle.
func (h *Handle) SetMaxBytes(maxBytes int64) error {
	if maxBytes < leastMaxBytes {
		return h.handle.Wrap(errTooSmall(maxBytes))
	}
	err := h.handle.Do(func(*call) error {
		h.root.maxBytes.Store(uint64(maxBytes))
		return nil
	})
	for hasRoom := false; !hasRoom && err == nil; {
		err = h.handle.Do(func(c *call) error {
			h.freePagesBeyond(c, h.rows())
			_, hasRoom = h.evictShare(c, 0)
			freeRetired(c.Guard)
			return nil
		})
	}
	return err
}

// shareOf returns the bytes kept back for each of so many guards, the guard's own included.
func (v *view) shareOf(guards int64) int64 {
	return min(maxShare, v.maxBytes()/keptBack/max(guards, 1))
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

// entriesToRemember returns the number of entries for which the history should grow, after a measure.
// A call that stops between two tallies may count all the entries that came meanwhile, and none that
// went. So this takes the lesser of two sums, and should both be wrong, no more than the bound could hold.
func (h *Handle) entriesToRemember(c *call) int64 {
	again, _ := h.sum()
	return min(c.Local.size.Elements, again.Elements, h.maxBytes()/storedSize(nil, nil))
}

// allowanceTerms is what the size of a share depends on.
type allowanceTerms struct {
	newestGuard offptr.Ptr[offptr.Record]
	maxBytes    uint64
}

func (v *view) terms() allowanceTerms {
	return allowanceTerms{v.domain.Guards.Newest(), v.root.maxBytes.Load()}
}

func (h *Handle) hasAllowance(c *call, size int64) bool {
	return size <= c.Local.allowance && h.terms() == c.Local.terms
}

// prepareFor makes room for an item that will replace the key's.
func (h *Handle) prepareFor(c *call, k keyed.Key, size int64) {
	c.Local.allowance = 0
	h.growHistory(c)
	if old := h.find(c, k); old.exists() {
		size -= storedSize(k.Bytes, old.payload)
	}
	h.makeRoom(c, size)
	c.Guard.Finish() // so that a large victim's block can be used again at once
}

// spend takes what a call has linked from its allowance, and gets a new one if that was too little.
func (h *Handle) spend(c *call, size int64) {
	c.Local.allowance -= size
	if size == 0 && c.Local.allowance > 0 {
		return
	}
	shm.Fence() // between our tally and the others', or the bound
	if h.hasAllowance(c, 1) {
		return
	}
	c.Local.terms = h.terms()
	c.Local.allowance = h.makeRoom(c, 0) - offptr.ObjectGuardSize
	freeRetired(c.Guard)
}

func freeRetired(g *offptr.Guard) {
	g.Finish()
	g.Scan()
}

// makeRoom evicts until so many more bytes are within the limit, or nothing is left. It returns
// a guard's share.
func (h *Handle) makeRoom(c *call, incoming int64) (share int64) {
	for hasRoom := false; !hasRoom; {
		share, hasRoom = h.evictShare(c, incoming)
	}
	return share
}

// evictShare is one round of makeRoom. Others may be evicting for the same excess, so that is measured in each.
func (h *Handle) evictShare(c *call, incoming int64) (share int64, hasRoom bool) {
	guards := h.measure(c)
	share = h.shareOf(guards)
	limit := h.maxBytes() - h.ownBytes - guards*share
	excess := c.Local.size.Bytes + incoming - limit
	if excess <= 0 {
		return share, true
	}
	return share, !h.shrinkHistory(c) && h.evict(c, min(excess, max(share, 1)), max(incoming, 0)) == 0
}
