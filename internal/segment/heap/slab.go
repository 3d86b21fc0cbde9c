package heap

import (
	"math/bits"

	"github.com/casement/casement/internal/shm"
)

// Cache keeps the ownership of one slab of each class between calls, so that most
// allocations are one store. One goroutine uses it at a time.
type Cache struct {
	slabs [len(classSizes)]cachedSlab
}

// cachedSlab goes through a slab once, a section of up to 64 blocks at a time. Only a page's owner allocates there, so
// a block that the owner has seen free stays free.
type cachedSlab struct {
	owned   bool
	page    Page // the slab
	section int  // the first block of the section

	free      uint64            // a bit for each block of the section that is free and not yet taken
	states    []shm.Word[State] // the section's
	first     shm.Offset        // where the section's first block lies
	blockSize shm.Size

	searchFrom Page // the slabs passed longest ago have gathered the most free blocks
	lastFreed  Page // the last other slab in which the cache's user freed a block of this class
	shortfall  int  // by how many blocks the latest visits to slabs have missed being worthwhile
}

// next returns a free block of the section, which the caller must take.
func (s *cachedSlab) next() (*shm.Word[State], shm.Offset) {
	i := bits.TrailingZeros64(s.free)
	s.free &= s.free - 1
	return &s.states[i], s.first.Plus(shm.Size(i) * s.blockSize)
}

// TryAlloc is the fast path of Alloc. It returns zero unless a cached section has a free block. It never panics.
func (c *Cache) TryAlloc(r Request) shm.Offset {
	if r.Size > maxSmall || r.isFixed() {
		return 0
	}
	s := &c.slabs[classFor(r.Size)]
	if s.free == 0 {
		return 0
	}
	return r.take(s.next())
}

const sectionBlocks = 64*shm.Normal + 2*shm.Tiny

// isWorthCaching reports whether to keep the slab from which a block of this size comes.
func (h *Heap) isWorthCaching(size shm.Size) bool {
	const ample = 1024 // pages
	if size > maxCached && (size > maxSmall/2 || h.PageCount < ample || h.IsNearCeiling()) {
		return false
	}
	return h.hasPagesToCache()
}

// hasPagesToCache reports whether every peer can keep a few slabs without starving the other peers. Leaves come in
// every size, so in a small heap that is nearly full even a few peers' caches would hold too many pages.
func (h *Heap) hasPagesToCache() bool {
	const perPeer, small = 16, 256
	if h.PageCount < small && h.IsNearCeiling() {
		return shm.Simulated
	}
	return perPeer*Page(h.peers.Peak()) <= h.PageCount || shm.Simulated
}

// Flush releases the slabs in c.
func (h *Heap) Flush(c *Cache) {
	for i := range c.slabs {
		s := &c.slabs[i]
		if s.owned {
			s.searchFrom = s.page // the slab may still have room
		}
		h.releaseCached(s)
	}
}

func (h *Heap) releaseCached(s *cachedSlab) {
	if s.owned {
		s.owned, s.free = false, 0
		h.release(s.page)
	}
}

// states returns the state words of a slab that has count blocks.
func (h *Heap) states(p Page, count int) []shm.Word[State] {
	return shm.At[[PageSize / shm.WordSize]shm.Word[State]](h.mem, h.start(p))[:count]
}

// nextFree returns the index of the first free block from i on, or count.
func (h *Heap) nextFree(p Page, i, count int) int {
	states := h.states(p, count)
	for i < len(states) && states[i].Load() != Free {
		i++
	}
	return i
}

// freeBits returns a bit for each state that is Free. It has no branch to mispredict.
func freeBits(states []shm.Word[State]) (free uint64) {
	for i := len(states) - 1; i >= 0; i-- {
		_, isFree := bits.Sub64(uint64(states[i].Load()), 1, 0)
		free, _ = bits.Add64(free, free, isFree)
	}
	return free
}

func (h *Heap) allocUncached(c class, r *Request) (shm.Offset, error) {
	var s cachedSlab
	block, err := h.allocSmall(&s, c, r)
	h.releaseCached(&s)
	return block, err
}

func (h *Heap) allocSmall(s *cachedSlab, c class, r *Request) (shm.Offset, error) {
	for s.free == 0 {
		if err := h.nextSection(s, c, r); err != nil {
			return 0, err
		}
	}
	return r.take(s.next()), nil
}

// nextSection moves on to the slab's next section, or else to the first section of another slab.
func (h *Heap) nextSection(s *cachedSlab, c class, r *Request) error {
	count := slabLayouts[c].count
	s.section += sectionBlocks
	if !s.owned || s.section >= count {
		p, err := h.nextSlab(s, c, r)
		if err != nil {
			return err
		}
		s.owned, s.page, s.section = true, p, 0
		s.shortfall = max(s.shortfall, -mostCredit*count) + count/worthwhileOneIn
	}
	s.states = h.states(s.page, min(s.section+sectionBlocks, count))[s.section:]
	s.first, s.blockSize = slabLayouts[c].offset(h.start(s.page), s.section), slabLayouts[c].size
	s.free = freeBits(s.states)
	s.shortfall -= bits.OnesCount64(s.free)
	return nil
}

const (
	// A visit to a slab reads all of its states, and is worthwhile if one block in worthwhileOneIn is free.
	worthwhileOneIn = 16
	// Good visits make up for later poor visits, by at most mostCredit slabs' worth of blocks.
	mostCredit = 8
)

// nextSlab acquires another slab, in place of the full slab that s may have.
//
// Where blocks are replaced at random, the few free blocks lie one to a slab, and each would cost a visit. So once the
// visits have fallen short by a slab's worth of blocks, nextSlab adds a new slab.
func (h *Heap) nextSlab(s *cachedSlab, c class, r *Request) (Page, error) {
	h.releaseCached(s)
	if s.shortfall >= slabLayouts[c].count {
		if p, ok := h.spareSlab(c, r); ok {
			return p, nil
		}
		s.shortfall = 0
	}
	p := s.lastFreed // which is likely to be in our CPU's cache
	s.lastFreed = 0
	if p >= h.highStart(r.Zone) && !r.avoid.Has(p) && h.acquireSlab(p, c) {
		return p, nil
	}
	p, err := h.inZone(r, func(a area) (Page, error) { return h.findSlab(a, c, s.searchFrom) })
	s.searchFrom = p + 1
	return p, err
}

// spareSlab makes a slab that only saves time, and so takes only memory that is ample: the heap's lower half.
func (h *Heap) spareSlab(c class, r *Request) (p Page, ok bool) {
	if r.isFixed() || r.avoid != nil {
		return 0, false
	}
	p, err := h.newSlab(area{first: h.highStart(r.Zone), end: h.PageCount / 2, avoid: [2]Row{h.fixedZone()}}, c)
	return p, err == nil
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
	if p, ok := h.findSlabIn(a.part(start, end), c); ok {
		return p, nil
	}
	if p, ok := h.findSlabIn(a.part(a.first, start), c); ok {
		return p, nil
	}
	return h.newSlab(a, c)
}

func (h *Heap) newSlab(a area, c class) (Page, error) {
	p, err := h.takePages(a, 1)
	if err != nil {
		return 0, err
	}
	shm.Clear(h.mem.Bytes(h.start(p), slabLayouts[c].first))
	h.describe(p, slab, uint64(c))
	return p, nil
}

func (h *Heap) findSlabIn(a area, c class) (Page, bool) {
	for p := h.nextHint(hint(c), a.first, a.end, 1); p < a.end; p = h.nextHint(hint(c), p+1, a.end, 1) {
		if a.avoids(p) {
			p = a.skip(p) - 1
			continue
		}
		h.dropHint(hint(c), p)
		if h.acquireSlab(p, c) {
			return p, true
		}
	}
	return 0, false
}
