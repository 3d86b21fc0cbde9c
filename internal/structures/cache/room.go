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
// A context also evicts before it links a node that exceeds its allowance. So the bound is passed
// only by nodes that overlapping calls have each found room for, or by new pages of the index.

import (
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

// shareOf returns the bytes kept back for each of so many guards, the guard's own included.
func (v *view) shareOf(guards int64) int64 { return min(maxShare, v.maxBytes/keptBack/max(guards, 1)) }

// sum adds up the tallies. A node may be subtracted before its maker has added it.
func (v *view) sum() (size offptr.Totals, guards int64) {
	size, guards = v.domain.Sum()
	return offptr.Totals{Bytes: max(size.Bytes, 0), Elements: max(size.Elements, 0)}, guards
}

// measure notes the sum in the context, and returns the number of guards.
func (h *Handle) measure(c *call) (guards int64) {
	c.Local.size, guards = h.sum()
	return guards
}

// entriesToIndex returns the number of entries for which the index and the history should grow, after
// a measure. A call that stops between two tallies may count all the entries that came meanwhile, and
// none that went. Pages are never given back, so that must not decide: this takes the lesser of two
// sums, and should both be wrong, no more than the bound could hold.
func (h *Handle) entriesToIndex(c *call) int64 {
	again, _ := h.sum()
	return min(c.Local.size.Elements, again.Elements, h.maxBytes/blockSize(nil, nil))
}

// hasAllowance is false also if a guard has been added, since the shares are then smaller.
func (h *Handle) hasAllowance(c *call, size int64) bool {
	return size <= c.Local.allowance && h.domain.Guards.Newest() == c.Local.newest
}

// prepareFor makes room for a node that will replace the key's.
func (h *Handle) prepareFor(c *call, k keyed.Key, size int64) {
	c.Local.allowance = 0
	h.growHistory(c)
	place := h.find(c.Guard, k)
	h.makeRoom(c, size-h.sizeAt(&place))
	c.Guard.Finish() // so that a large victim's block can be used again at once
}

// spend takes what a call has linked from its allowance, and gets a new one if that was too little.
func (h *Handle) spend(c *call, size int64) {
	c.Local.allowance -= size
	if c.Local.allowance >= 0 {
		return
	}
	shm.Fence() // between our tally and the others'
	c.Local.newest = h.domain.Guards.Newest()
	c.Local.allowance = h.makeRoom(c, 0) - int64(h.domain.GuardSize())
	freeRetired(c.Guard)
}

func freeRetired(g *offptr.Guard) {
	g.Finish()
	g.Scan()
}

// makeRoom evicts until so many more bytes are within the limit, or nothing is left. It returns
// a guard's share.
func (h *Handle) makeRoom(c *call, incoming int64) (share int64) {
	for {
		guards := h.measure(c)
		share = h.shareOf(guards)
		limit := h.maxBytes - h.ownBytes - guards*share
		excess := c.Local.size.Bytes + incoming - limit
		// Others may be evicting for the same excess, so it is measured again after each share.
		if excess <= 0 || h.evict(c, min(excess, max(share, 1)), max(incoming, 0)) == 0 {
			return share
		}
	}
}
