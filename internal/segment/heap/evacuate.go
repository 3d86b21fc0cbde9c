package heap

// What a compaction needs of the heap. All that a compaction learns here is a hint. With a stale hint it moves blocks
// in vain, and does no harm.

import (
	"math/rand/v2"

	"github.com/casement/casement/internal/shm"
)

// Evacuation is a row of pages to be emptied. The pages are not locked: whatever another
// call allocates there meanwhile just keeps its page in use.
type Evacuation struct {
	Row
	heap  *Heap
	cache Cache // has no slab in the row
}

// Evacuate begins an evacuation. End must follow.
func (h *Heap) Evacuate(r Row) *Evacuation { return &Evacuation{Row: r, heap: h} }

// Covers reports whether a block should move.
func (e *Evacuation) Covers(block shm.Offset) bool { return e.Has(e.heap.PageOf(block)) }

// Alloc allocates a block outside the row.
func (e *Evacuation) Alloc(r Request) (shm.Offset, error) {
	r.avoid = &e.Row
	return e.heap.Alloc(&e.cache, r)
}

// MoveTo turns e into the evacuation of another row.
func (e *Evacuation) MoveTo(r Row) {
	e.Row = r
	for i := range e.cache.slabs {
		if s := &e.cache.slabs[i]; r.Has(s.page) {
			e.heap.releaseCached(s)
		}
	}
}

// End releases the slabs that Alloc has kept.
func (e *Evacuation) End() { e.heap.Flush(&e.cache) }

// Extent is a slab, a run, or a single page that belongs to neither.
type Extent struct {
	Row
	IsVacant bool
	IsOwned  bool // some peer is allocating there
	IsSlab   bool
	Class    int // of a slab
}

// Compactable returns the pages in which blocks can lie and move. It includes the uncommitted pages only if they are
// few. If there are many, the failed allocation would have used them, had it been able to commit them.
func (h *Heap) Compactable() Row {
	if committed := h.committed(); h.PageCount-committed > h.spareRowLength() {
		return Row{reservePages, committed}
	}
	return Row{reservePages, h.PageCount}
}

// ExtentAt returns the extent that has a page.
func (h *Heap) ExtentAt(p Page) Extent {
	e := Extent{Row: Row{p, p + 1}, IsVacant: true}
	if p >= h.committed() {
		return e
	}
	d := h.descriptorOf(p).Load()
	if d.role() == continuation {
		e.First = max(min(Page(d.arg()), p), reservePages)
	}
	if head := h.descriptorOf(e.First).Load(); head.role() == run {
		e.End = max(min(e.First+Page(head.arg()), h.committed()), e.End)
	}
	e.IsVacant, e.IsOwned = d.isVacant(), h.ownerOf(e.First).Load() != 0
	e.IsSlab = d.role() == slab && d.arg() < uint64(reserveClass)
	if e.IsSlab {
		e.Class = int(d.arg())
	}
	return e
}

// Vacate frees an extent if it has no blocks, and reports whether it is vacant.
func (h *Heap) Vacate(e Extent) bool {
	return h.ExtentAt(e.First).IsVacant || h.dismantleIfEmpty(e.First)
}

// CanSpareSlab reports whether the slabs of a class have a slab's worth of free blocks, so that the blocks of any one
// slab fit into the other slabs. It also returns how many slabs it has looked at.
func (h *Heap) CanSpareSlab(c int) (can bool, looks int) {
	a, count := h.roomForMoves(), slabLayouts[c].count
	free := 0
	for p := h.nextHint(hint(c), a.first, a.end, 1); p < a.end && free < count; p = h.nextHint(hint(c), p+1, a.end, 1) {
		looks++
		if e := h.ExtentAt(p); e.IsSlab && e.Class == c && !e.IsOwned && !a.avoids(p) {
			shm.Speculate(func() { free += countFree(h.states(p, count)) })
		}
	}
	return free >= count, looks
}

// roomForMoves returns the pages whose free blocks a move would take. A move prefers a vacant page to the heap's first
// pages and to the fixed zone. If their free blocks counted, every slab of the class would be copied to a new page in vain.
func (h *Heap) roomForMoves() area {
	first, end := h.highStart(PreferHigh), h.committed()
	if end == h.PageCount && !h.hasVacant(first, end, 1) {
		return area{end: end}
	}
	return area{first: first, end: end, avoid: [2]Row{h.fixedZone()}}
}

// RoomInSlabs estimates, from a sample, how many pages' worth of blocks are free in the slabs.
func (h *Heap) RoomInSlabs() Page {
	const samples, parts = 128, 1024
	end, sum := h.committed(), Page(0)
	for range samples {
		p := rand.N(end)
		if e := h.ExtentAt(p); e.IsSlab {
			count := slabLayouts[e.Class].count
			shm.Speculate(func() { sum += Page(parts * countFree(h.states(p, count)) / count) })
		}
	}
	return sum * end / (samples * parts)
}

func countFree(states []shm.Word[State]) (n int) {
	for i := range states {
		if states[i].Load() == Free {
			n++
		}
	}
	return n
}
