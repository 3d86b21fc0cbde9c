package cache

// In a full segment a cache evicts until its allocation succeeds. But victims lie anywhere, so small
// ones leave no room for a block of another size until the heap is compacted. A compaction surveys
// the whole heap, so it is made only now and then.

import (
	"errors"
	"sync/atomic"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/segment/heap"
)

// mayFitAfterEviction reports whether an error may go away once other entries have.
func mayFitAfterEviction(err error) bool {
	return err != nil && errors.Is(err, fault.ErrNoSpace) && !errors.Is(err, fault.ErrNeverFits)
}

// evictUntilItFits repeats an attempt to store an item of this size, until that ends or nothing is left to evict.
func (h *Handle) evictUntilItFits(c *call, size int64, attempt func(offptr.Effort) error) {
	ends := func(effort offptr.Effort) bool { return !mayFitAfterEviction(attempt(effort)) }
	c.Local.work = work{}
	freeRetired(c.Guard)
	for !ends(offptr.Try) {
		h.measure(c)
		bytes, heapBytes := c.Local.size.Bytes, int64(h.domain.Heap.UsedPages())*heap.PageSize
		if h.shortage.compactionIsDue(bytes, heapBytes) && ends(offptr.Compact) {
			return
		}
		freed := h.evict(c, max(size, min(maxShare, bytes/keptBack)), size)
		freeRetired(c.Guard)
		if freed == 0 {
			ends(offptr.Reclaim)
			return
		}
		h.shortage.evicted.Add(freed)
	}
}

// shortage is what a handle has seen of a full segment.
type shortage struct {
	bytes   atomic.Int64 // of the cache, at the last compaction
	evicted atomic.Int64 // since then
}

// compactionIsDue reports true to one caller, once the cache's size has changed by a sixteenth: if it
// has shrunk its room is in fragments, and if it has grown there may be more. It does so too after the
// cache has turned over, since other objects may have left room. A compaction surveys the whole heap, so
// a cache that is small beside that waits for longer.
func (s *shortage) compactionIsDue(bytes, heapBytes int64) bool {
	last := s.bytes.Load()
	scale := max(last, heapBytes/8)
	if max(bytes-last, last-bytes) < scale/16 && s.evicted.Load() < scale || !s.bytes.CompareAndSwap(last, bytes) {
		return false
	}
	s.evicted.Store(0)
	return true
}
