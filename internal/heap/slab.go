package heap

import "github.com/casement/casement/internal/shm"

// Cache keeps one slab of each class held between calls, so that most
// allocations are two plain accesses. One goroutine uses it at a time.
type Cache struct {
	slabs [len(classSizes)]heldSlab
}

type heldSlab struct {
	held  bool
	page  Page // where the search for the next slab starts, once this one is let go
	next  int  // the first block not yet looked at
	freed Page // where the cache's user last freed a block of this class
}

// roomy reports whether every peer can keep a few slabs without starving the others.
func (h *Heap) roomy() bool { return 16*Page(h.peers.Peak()) <= h.pages || shm.Simulated }

// Flush lets go of the slabs in c.
func (h *Heap) Flush(c *Cache) {
	for i := range c.slabs {
		h.drop(&c.slabs[i])
	}
}

func (h *Heap) drop(s *heldSlab) {
	if s.held {
		s.held = false
		h.release(s.page)
	}
}

func (h *Heap) nextFree(p Page, i, count int) int {
	states := shm.At[[PageSize / 8]shm.Word[State]](h.mem, h.start(p))[:count]
	for i < len(states) && states[i].Load() != Free {
		i++
	}
	return i
}

func (h *Heap) allocOnce(c class, r *Request) (shm.Offset, error) {
	var s heldSlab
	block, err := h.allocSmall(&s, c, r)
	h.drop(&s)
	return block, err
}

func (h *Heap) allocSmall(s *heldSlab, c class, r *Request) (shm.Offset, error) {
	f := &formats[c]
	for {
		if s.held {
			if i := h.nextFree(s.page, s.next, f.count); i < f.count {
				s.next = i + 1
				return r.take(h.stateOf(s.page, i), h.start(s.page)+f.first+shm.Offset(i)*f.size), nil
			}
			h.drop(s)
			if s.freed != s.page && h.holdIf(s.freed, c) { // keep to slabs that are in our CPU's cache
				s.held, s.page, s.next = true, s.freed, 0
				continue
			}
			s.page++ // the slabs passed longest ago have gathered the most free blocks
		}
		p, err := h.holdSlab(c, s.page)
		if err != nil {
			return 0, err
		}
		*s = heldSlab{held: true, page: p, freed: p}
	}
}

// holdIf holds a page if it is a slab of this class.
func (h *Heap) holdIf(p Page, c class) bool {
	if !h.hold(p) {
		return false
	}
	if s := h.shapeOf(p).Load(); s.kind() == slab && s.arg() == uint64(c) {
		return true
	}
	h.release(p)
	return false
}

// holdSlab holds a slab that may have a free block, searching round from start.
func (h *Heap) holdSlab(c class, start Page) (Page, error) {
	end := h.committed()
	start = min(start, end)
	for _, r := range [2][2]Page{{start, end}, {0, start}} {
		for p := h.nextHint(hint(c), r[0], r[1], 1); p < r[1]; p = h.nextHint(hint(c), p+1, r[1], 1) {
			h.touch(p)
			h.clearHints(hint(c), p, 1)
			if h.holdIf(p, c) {
				return p, nil
			}
		}
	}
	p, err := h.claim(1)
	if err != nil {
		return 0, err
	}
	shm.Clear(h.mem.Bytes(h.start(p), formats[c].first))
	h.reshape(p, slab, uint64(c))
	return p, nil
}
