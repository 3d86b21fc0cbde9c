package heap

// These are the fast paths of Alloc and Free, for a small block in LooseState. Each takes the steps that its slow path
// would, in the same order, so a death leaves the same state. A fast path that fails has written nothing.

import "github.com/casement/casement/internal/shm"

// TryAllocLoose returns a zeroed block, or zero if the cache knows of no free block of that size.
func (h *Heap) TryAllocLoose(c *Cache, size shm.Size) shm.Offset {
	if size > maxCached {
		return 0
	}
	s := &c.slabs[classFor(size)]
	if s.free == 0 {
		return 0
	}
	state, block := s.next()
	state.StoreRelease(LooseState)
	shm.Step(shm.Plain)
	clear(h.mem.Bytes(block, size))
	return block
}

// TryFreeLoose frees a block in a slab. It fails if this peer has not yet touched the slab's group (recover.go). It
// steers the cache back to that slab.
func (h *Heap) TryFreeLoose(c *Cache, off shm.Offset) bool {
	p := h.PageOf(off)
	if p >= h.committed() || !h.hasTouched(p) {
		return false
	}
	g := &h.groups[p/groupPages]
	d := g.descriptors[p%groupPages].Load()
	k := d.arg()
	if d.role() != slab || k >= uint64(len(slabLayouts)) {
		return false
	}
	at := slabLayouts[k].stateAt(off)
	if at == 0 || !shm.At[shm.Word[State]](h.mem, at).CompareAndSwap(LooseState, Free) {
		return false
	}
	inGroup := (g.hints[k].Load() & g.hints[emptyHint].Load()) >> (p % groupPages)
	summary := &h.summaries[p/regionPages]
	inSummary := (summary[k].Load() & summary[emptyHint].Load()) >> (p / groupPages % 64)
	if inGroup&inSummary&1 == 0 { // the hints are nearly always set already
		h.hintFreed(class(k), p)
	}
	if s := &c.slabs[k]; s.page != p {
		s.lastFreed = p
	}
	return true
}
