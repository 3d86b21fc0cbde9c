package cache

// In a full segment a cache evicts until its allocation succeeds. But the policy's victims lie
// anywhere, so they may leave no room for a block of another size, or no run of pages for a large
// block. So after some victims the cache has the heap compacted. Where compaction is not enough, it
// chooses one run of pages, and has the cache evict what lies there.
//
// Blocks that cannot move may leave no such run. Evicting everything else would be no cure, so the
// store then fails.

import (
	"errors"
	"sync/atomic"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/shm"
)

// For a small item, the policy evicts so many bytes before the first compaction, and before the
// last compaction. The larger figure leaves each size of leaf a slab to spare.
const (
	beforeFirstCompaction = 32<<10*shm.Normal + 1*shm.Tiny
	beforeLastCompaction  = 512 << 10
)

// extraCompactions is how many more compactions a store makes while other calls take the room that
// it frees.
const extraCompactions = 8

// mayFitAfterEviction reports whether an error may go away once other entries have been evicted.
func mayFitAfterEviction(err error) bool {
	return err != nil && errors.Is(err, fault.ErrNoSpace) && !errors.Is(err, fault.ErrNeverFits)
}

// shortage is what a handle has seen of a full segment.
type shortage struct {
	hasMet  atomic.Bool
	evicted atomic.Int64 // the bytes evicted since a compaction without eviction last failed to make room
}

// evictUntilItFits repeats an attempt to store an item of this size, for which the call has evicted
// so much already. For a large item the policy evicts little more than its size, and a compaction
// evicts the entries that reach into one run of pages.
func (h *Handle) evictUntilItFits(c *call, size, evicted int64, attempt func(offptr.Effort) error) {
	ends := func(effort offptr.Effort) bool {
		freeRetired(c.Guard)
		return !mayFitAfterEviction(attempt(effort))
	}
	if size < beforeLastCompaction && h.mayHaveScatteredRoom(c) {
		if ends(offptr.Reclaim) {
			return
		}
		h.shortage.evicted.Store(0)
	}
	h.shortage.hasMet.Store(true)
	c.Local.work = work{}
	h.measure(c)
	before := c.Local.size.Bytes + evicted
	most := max(size+size/4, beforeLastCompaction)
	for goal, extra := max(size, beforeFirstCompaction), 0; ; {
		inserted, isExhausted := h.root.inserted.Load(), false
		for evicted < goal && !isExhausted {
			if ends(offptr.Try) {
				return
			}
			freed := h.evictStep(c, size, goal-evicted)
			evicted, isExhausted = evicted+freed, freed == 0
		}
		if ends(offptr.Compact) || isExhausted {
			return
		}
		h.measure(c)
		othersTookTheRoom := h.root.inserted.Load() != inserted && before-c.Local.size.Bytes < most+size/2
		switch {
		case goal < most:
			goal = min(2*goal, most)
		case othersTookTheRoom && extra < extraCompactions:
			goal, extra = goal+most/4, extra+1
		default:
			return
		}
	}
}

// evictStep evicts enough to make another attempt at an item of this size worthwhile, up to about most bytes.
func (h *Handle) evictStep(c *call, size, most int64) (freed int64) {
	h.measure(c)
	step := max(size/8, min(maxQuota, c.Local.size.Bytes/keptBack), 1)
	freed = h.evict(c, min(step, most), size)
	h.shortage.evicted.Add(freed)
	return freed
}

// mayHaveScatteredRoom reports whether to compact before evicting. Victims of one size can keep
// freeing just enough for items of another, while the cache shrinks. So a store compacts first now
// and then, and stores go on doing so for as long as compaction makes room.
func (h *Handle) mayHaveScatteredRoom(c *call) bool {
	const often, share = 1 << 20, 16
	return h.shortage.evicted.Load() > min(often, c.Local.size.Bytes/share)
}

// Evict implements object.Evicter. It leaves claims alone.
func (v *view) Evict(g *offptr.Guard, blocks []offptr.Ptr[offptr.Block]) (evicted int) {
	c := v.callOn(g)
	shm.RaceRelease(v.Root)
	for _, block := range blocks {
		evicted += c.Local.cursor.DeleteBlock(g, block, func(value []byte) bool { return v.itemIf(value, true).isEntry() })
	}
	counter := &g.Tally.Events[eviction]
	counter.StoreRelease(counter.Load() + uint64(evicted))
	return evicted
}
