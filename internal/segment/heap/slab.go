package heap

import "github.com/casement/casement/internal/shm"

// Cache keeps the ownership of one slab of each class between calls, so that most
// allocations are a load and a store. One goroutine uses it at a time.
type Cache struct {
	slabs [len(classSizes)]cachedSlab
}

type cachedSlab struct {
	owned     bool
	page      Page // the slab; once it is released, where the search for the next one starts
	next      int  // the first block not yet looked at
	lastFreed Page // where the cache's user last freed a block of this class
}

// hasPagesToCache reports whether every peer can keep a few slabs without starving the others.
func (h *Heap) hasPagesToCache() bool { return 16*Page(h.peers.Peak()) <= h.pages || shm.Simulated }

// Flush releases the slabs in c.
func (h *Heap) Flush(c *Cache) {
	for i := range c.slabs {
		h.releaseCached(&c.slabs[i])
	}
}

func (h *Heap) releaseCached(s *cachedSlab) {
	if s.owned {
		s.owned = false
		h.release(s.page)
	}
}

// nextFree returns the index of the first free block from i on, or count.
func (h *Heap) nextFree(p Page, i, count int) int {
	states := shm.At[[PageSize / shm.WordSize]shm.Word[State]](h.mem, h.start(p))[:count]
	for i < len(states) && states[i].Load() != Free {
		i++
	}
	return i
}

func (h *Heap) allocUncached(c class, r *Request) (shm.Offset, error) {
	var s cachedSlab
	block, err := h.allocSmall(&s, c, r)
	h.releaseCached(&s)
	return block, err
}

func (h *Heap) allocSmall(s *cachedSlab, c class, r *Request) (shm.Offset, error) {
	blocks := &slabLayouts[c]
	for {
		if s.owned {
			if i := h.nextFree(s.page, s.next, blocks.count); i < blocks.count {
				s.next = i + 1
				return r.take(h.stateOf(s.page, i), blocks.offset(h.start(s.page), i)), nil
			}
		}
		if err := h.replaceCached(s, c, r); err != nil {
			return 0, err
		}
	}
}

// replaceCached gives s another slab, in place of the full one that it may have.
func (h *Heap) replaceCached(s *cachedSlab, c class, r *Request) error {
	if s.owned {
		h.releaseCached(s)
		mayReuse := s.lastFreed != s.page && s.lastFreed >= h.highStart(r.Zone) && !r.Avoid.Has(s.lastFreed)
		if mayReuse && h.acquireSlab(s.lastFreed, c) { // it is likely to be in our CPU's cache
			s.owned, s.page, s.next = true, s.lastFreed, 0
			return nil
		}
		s.page++ // the slabs passed longest ago have gathered the most free blocks
	}
	p, err := h.inZone(r, func(a area) (Page, error) { return h.findSlab(a, c, s.page) })
	if err != nil {
		return err
	}
	*s = cachedSlab{owned: true, page: p, lastFreed: p}
	return nil
}

// acquireSlab acquires a page if it is a slab of this class.
func (h *Heap) acquireSlab(p Page, c class) bool {
	if !h.acquire(p) {
		return false
	}
	if d := h.descriptorOf(p).Load(); d.role() == slab && d.arg() == uint64(c) {
		return true
	}
	h.release(p)
	return false
}

// findSlab acquires a slab that may have a free block. It searches from start to the
// end of the area and then from its beginning, and makes a new slab if that fails.
func (h *Heap) findSlab(a area, c class, start Page) (Page, error) {
	end := min(h.committed(), a.end)
	start = min(max(start, a.first), end)
	if p, ok := h.findSlabIn(area{start, end, a.avoid}, c); ok {
		return p, nil
	}
	if p, ok := h.findSlabIn(area{a.first, start, a.avoid}, c); ok {
		return p, nil
	}
	p, err := h.claim(a, 1)
	if err != nil {
		return 0, err
	}
	shm.Clear(h.mem.Bytes(h.start(p), slabLayouts[c].first))
	h.describe(p, slab, uint64(c))
	return p, nil
}

func (h *Heap) findSlabIn(a area, c class) (Page, bool) {
	for p := h.nextHint(hint(c), a.first, a.end, 1); p < a.end; p = h.nextHint(hint(c), p+1, a.end, 1) {
		if a.avoid.Has(p) {
			p = a.avoid.endOfRow(p) - 1
			continue
		}
		h.dropHint(hint(c), p)
		if h.acquireSlab(p, c) {
			return p, true
		}
	}
	return 0, false
}
