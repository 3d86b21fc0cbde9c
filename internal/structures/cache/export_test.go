package cache

import "github.com/casement/casement/internal/offptr"

// LowerBound is a SetMaxBytes whose caller has stopped before its first eviction.
func (h *Handle) LowerBound(maxBytes int64) error {
	return h.handle.Do(func(*call) error {
		h.root.maxBytes.Store(uint64(maxBytes))
		return nil
	})
}

// SeenToMakeRoom makes room for so many bytes, and returns how many items it has come to, and how many it has evicted.
func (h *Handle) SeenToMakeRoom(size int64) (seen, victims int, err error) {
	err = h.handle.Do(func(c *call) error {
		h.makeRoom(c, size, size)
		seen, victims = c.Local.work.seen, c.Local.work.victims
		return nil
	})
	return seen, victims, err
}

// GiveBack runs the hook that a failing allocation does, and returns how many entries that has deleted.
func (h *Handle) GiveBack() (victims int, err error) {
	err = h.handle.Do(func(c *call) error {
		c.Local.work = work{}
		h.giveBack(c)
		victims = c.Local.work.victims
		return nil
	})
	return victims, err
}

// EvictEveryBlock is what a compaction does with a row that has the whole heap.
func (h *Handle) EvictEveryBlock() error {
	return h.handle.Do(func(c *call) error {
		var blocks []offptr.Ptr[offptr.Block]
		for b := range h.domain.Heap.AllBlocks() {
			blocks = append(blocks, offptr.Ptr[offptr.Block](b.At))
		}
		h.Evict(c.Guard, blocks)
		return nil
	})
}

// These bound the work of a call.
const MostSpared, VictimsAtATime = mostSpared, victimsAtATime
