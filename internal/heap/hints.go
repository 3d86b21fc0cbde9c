package heap

import (
	"math/bits"
)

// hint selects a bitmap of pages. The first ones are the classes: slabs that may
// have a free block. A bit is set after its condition becomes true. It is cleared
// by the page's holder, or else before the condition is looked at again.
type hint uint8

const (
	freeHint  hint = 62 // free pages
	dirtyHint hint = 63 // slabs and runs that may have become empty
)

// span returns the bits for pages from p on, at most n, that share a word with p.
func span(p, n Page) (mask uint64, taken Page) {
	taken = min(n, groupPages-p%groupPages)
	return ^uint64(0) >> (64 - taken) << (p % groupPages), taken
}

func (h *Heap) setHint(k hint, p Page) {
	h.groups[p/groupPages].hints[k%64].SetBits(1 << (p % groupPages))
	h.summaries[p/regionPages][k%64].SetBits(groupBit(p))
}

func (h *Heap) setHints(k hint, p, n Page) {
	for n > 0 {
		mask, taken := span(p, n)
		h.groups[p/groupPages].hints[k].SetBits(mask)
		h.summaries[p/regionPages][k].SetBits(groupBit(p))
		p, n = p+taken, n-taken
	}
}

func (h *Heap) clearHints(k hint, p, n Page) {
	for n > 0 {
		mask, taken := span(p, n)
		h.groups[p/groupPages].hints[k].ClearBits(mask)
		p, n = p+taken, n-taken
	}
}

func groupBit(p Page) uint64 { return 1 << (p / groupPages % 64) }

// nextHint returns the first hinted page in [from, end) at which n hinted pages
// in a row may begin, or end.
func (h *Heap) nextHint(k hint, from, end, n Page) Page {
	for from < end {
		summary := &h.summaries[from/regionPages][k]
		groups := summary.Load() >> (from / groupPages % 64)
		if groups == 0 {
			from = (from/regionPages + 1) * regionPages
			continue
		}
		if skip := Page(bits.TrailingZeros64(groups)); skip > 0 {
			from = (from/groupPages + skip) * groupPages
			continue
		}
		word := &h.groups[from/groupPages].hints[k]
		pages := word.Load()
		if pages == 0 {
			h.touch(from)
			summary.ClearBits(groupBit(from))
			if pages = word.Load(); pages != 0 {
				summary.SetBits(groupBit(from))
			}
		}
		for i := Page(1); i < min(n, groupPages) && pages != 0; i++ {
			pages &= pages>>1 | 1<<63 // a row may go on in the next group
		}
		if pages >>= from % groupPages; pages != 0 {
			return min(from+Page(bits.TrailingZeros64(pages)), end)
		}
		from = (from/groupPages + 1) * groupPages
	}
	return end
}

// touch tells our burier to look at the group that p is in.
func (h *Heap) touch(p Page) {
	if h.touched.Load()&groupBit(p) == 0 {
		h.touchRow(p, 1)
	}
}

func (h *Heap) touchRow(p, n Page) {
	var mask uint64
	for g := p / groupPages; g <= (p+n-1)/groupPages && mask != ^uint64(0); g++ {
		mask |= 1 << (g % 64)
	}
	if h.touched.Load()&mask != mask {
		h.peers.Touch(mask)
		h.touched.Or(mask)
	}
}

// rehint sets the hints that page p deserves. Looking into slabs is optional,
// because it is slow and the next free there does the same.
func (h *Heap) rehint(p Page, slabs bool) {
	switch s := h.shapeOf(p).Load(); {
	case s.kind() == free:
		h.setHint(freeHint, p)
	case s.kind() == run || s.kind() == slab && slabs:
		f := s.format()
		if s.kind() == slab && h.nextFree(p, 0, f.count) < f.count {
			h.setHint(hint(s.arg()), p)
		}
		if h.empty(p, s) {
			h.setHint(dirtyHint, p)
		}
	}
}

// Rebuild restores hints that a dead or stopped peer was about to set.
func (h *Heap) Rebuild() {
	deaths := h.peers.Deaths()
	slabs := h.shared.rebuilt.Load() != deaths
	for p := range h.committed() {
		h.rehint(p, slabs)
		if p%groupPages != 0 {
			continue
		}
		for k := range formats {
			if h.groups[p/groupPages].hints[k].Load() != 0 {
				h.summaries[p/regionPages][k].SetBits(groupBit(p))
			}
		}
	}
	h.shared.rebuilt.Store(deaths)
}

// ClearUp releases the pages that dead peers hold among those that one touched.
func (h *Heap) ClearUp(touched uint64) {
	end := h.committed()
	for first := Page(0); first < end; first += groupPages {
		if touched&groupBit(first) == 0 {
			continue
		}
		for p := first; p < min(first+groupPages, end); p++ {
			holder := h.holderOf(p)
			if id := holder.Load(); id != 0 && h.peers.Gone(id) {
				if h.touch(p); holder.CompareAndSwap(id, h.peers.Self()) {
					h.release(p)
				}
			}
			h.rehint(p, false)
		}
	}
}
