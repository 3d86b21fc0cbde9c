package object

// Compaction that no allocation needs: it gives the room in sparse slabs back to the system.

import (
	"errors"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/segment/heap"
)

// muchRoom is the least room in slabs, in pages, that is worth a compaction which nobody has asked for.
const muchRoom = 16 << 20 / heap.PageSize

// Merging begins when two looks in a row have found the slabs sparse.
const ticksPerLook, ticksToMerge = 128, 2 * 128

// backgroundMerge is the ticks' merging of slabs.
type backgroundMerge struct {
	ticks     int
	wasSparse bool // at the last look
	isMerging bool
}

// Tick merges some slabs, once a quarter of the memory in use has stayed free in them for about ten seconds.
func (c *Compactor) Tick() {
	const workPerTick = workPerAllocation / 4
	if !c.mu.TryLock() { // an allocation is compacting
		return
	}
	defer c.mu.Unlock()
	b, h := &c.background, c.attachment.Segment.Heap
	b.ticks++
	if b.ticks%ticksPerLook == 0 {
		isSparse := h.RoomInSlabs() >= max(h.UsedPages()/4, muchRoom)
		b.isMerging, b.wasSparse = isSparse && b.wasSparse, isSparse
	}
	if b.isMerging {
		job := newCompaction(c.attachment, workPerTick)
		defer job.end()
		job.mergeSlabs(&c.slabTop, heap.LastPage)
		b.isMerging = job.isSpent()
	}
}

// Trim compacts the sparse slabs, and gives the free pages back to the system.
func (a *Attachment) Trim() error {
	if err := a.Maintenance.Recover(); errors.Is(err, fault.ErrClosed) {
		return err
	}
	return a.Segment.Do(func() error {
		const rounds = 4 // a move may need two blocks, and so fail until other moves have freed a page
		c := &a.Compactor
		handles, untidy := a.Maintenance.everythingToTrim()
		for _, h := range handles {
			for more := true; more; {
				c.slice(func(*compaction) { more = h.shrink() })
			}
		}
		for range 2 { // the first pass may only finish a pass that an allocation has begun
			for len(untidy) > 0 {
				c.slice(func(job *compaction) { untidy = job.tidy(untidy, job.budget) })
			}
			_, untidy = a.Maintenance.everythingToTrim()
		}
		for range rounds {
			gain := c.mergeAllSlabs()
			if gain == 0 {
				break
			}
		}
		return a.Segment.Heap.Trim()
	})
}

// slice runs a part of a long compaction, so that the allocations of other goroutines get their turns.
func (c *Compactor) slice(run func(*compaction)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	job := newCompaction(c.attachment, workPerAllocation/2)
	defer job.end()
	run(job)
}

func (c *Compactor) mergeAllSlabs() (gain heap.Page) {
	top := c.attachment.Segment.Heap.Compactable().End
	for goOn := true; goOn; {
		before := top
		c.slice(func(job *compaction) {
			gain += job.mergeSlabs(&top, heap.LastPage)
			goOn = job.isSpent() && top < before
		})
	}
	return gain
}
