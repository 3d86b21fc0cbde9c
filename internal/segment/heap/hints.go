package heap

import (
	"math/bits"

	"github.com/casement/casement/internal/shm"
)

// hint selects a bitmap of pages. The first hints are the size classes, whose bitmaps show the slabs that may have a
// free block. A bit is set after its condition becomes true. It is cleared by the page's owner, or by a peer that then
// looks at the condition again.
type hint uint8

const (
	orphanHint hint = 60 // slabs and runs that may have an orphan
	hollowHint hint = 61 // hollow pages
	freeHint   hint = 62 // free pages
	emptyHint  hint = 63 // slabs and runs that may have become empty
)

// pageMask takes the n pages from p, and returns the bits and the number of the pages among them that lie in p's group.
func pageMask(p, n Page) (mask uint64, covered Page) {
	covered = min(n, groupPages-p%groupPages)
	return ^uint64(0) >> (64 - covered) << (p % groupPages), covered
}

// groupBit returns the bit of p's group, in a summary or a peer's record of touched memory.
func groupBit(p Page) uint64 { return 1 << (p / groupPages % 64) }

func (h *Heap) setHint(k hint, p Page) {
	h.groups[p/groupPages].hints[k%64].SetBits(1 << (p % groupPages))
	h.summaries[p/regionPages][k%64].SetBits(groupBit(p))
}

// hintFreed sets the hints for a slab in which a block has been freed.
func (h *Heap) hintFreed(c class, p Page) {
	h.setHint(hint(c), p)
	h.setHint(emptyHint, p)
}

func (h *Heap) setHints(k hint, p, n Page) {
	for n > 0 {
		mask, covered := pageMask(p, n)
		h.groups[p/groupPages].hints[k].SetBits(mask)
		h.summaries[p/regionPages][k].SetBits(groupBit(p))
		p, n = p+covered, n-covered
	}
}

func (h *Heap) clearHints(k hint, p, n Page) {
	for n > 0 {
		mask, covered := pageMask(p, n)
		h.groups[p/groupPages].hints[k].ClearBits(mask)
		p, n = p+covered, n-covered
	}
}

// dropHint clears a hint of a page that we do not own. The caller must then look at the page. If the caller dies first,
// its reaper sets the hint again.
func (h *Heap) dropHint(k hint, p Page) {
	h.touch(p)
	h.clearHints(k, p, 1)
}

// correctHint drops a hint that seems stale, and then sets the hints that the page deserves.
func (h *Heap) correctHint(k hint, p Page) {
	h.dropHint(k, p)
	h.refreshHints(p, false)
}

// nextHint returns the first hinted page in [from, end) at which n hinted pages
// in a row may begin, or end.
func (h *Heap) nextHint(k hint, from, end, n Page) Page {
	for from < end {
		groups := h.summaries[from/regionPages][k].Load() >> (from / groupPages % 64)
		if groups == 0 {
			from = (from/regionPages + 1) * regionPages
			continue
		}
		if skip := Page(bits.TrailingZeros64(groups)); skip > 0 {
			from = (from/groupPages + skip) * groupPages
			continue
		}
		starts := rowStarts(h.hintedPages(k, from), n) >> (from % groupPages)
		if starts != 0 {
			return min(from+Page(bits.TrailingZeros64(starts)), end)
		}
		from = (from/groupPages + 1) * groupPages
	}
	return end
}

// hintedPages returns the bitmap of p's group. If the bitmap is empty, it corrects the summary.
func (h *Heap) hintedPages(k hint, p Page) uint64 {
	word := &h.groups[p/groupPages].hints[k]
	if pages := word.Load(); pages != 0 {
		return pages
	}
	summary := &h.summaries[p/regionPages][k]
	h.touch(p)
	summary.ClearBits(groupBit(p))
	pages := word.Load()
	if pages != 0 {
		summary.SetBits(groupBit(p))
	}
	return pages
}

// rowStarts keeps the bits of a group's bitmap at which n set bits in a row begin, or at which a shorter row begins
// that may go on in the next group.
func rowStarts(pages uint64, n Page) uint64 {
	for i := Page(1); i < min(n, groupPages) && pages != 0; i++ {
		pages &= pages>>1 | 1<<63
	}
	return pages
}

// refreshHints sets the hints that page p deserves. Looking into slabs is optional,
// because it is slow and the next free there sets the same hints.
func (h *Heap) refreshHints(p Page, lookIntoSlabs bool) {
	d := h.descriptorOf(p).Load()
	switch {
	case d.role() == free:
		h.setHint(freeHint, p)
	case d.role() == hollow:
		h.setHint(hollowHint, p)
	case d.role() == run || d.role() == slab && lookIntoSlabs:
		shm.Speculate(func() { h.refreshFromStates(p, d) })
	}
}

func (h *Heap) refreshFromStates(p Page, d descriptor) {
	count := d.layout().count
	if d.role() == slab && h.nextFree(p, 0, count) < count {
		h.setHint(hint(d.arg()), p)
	}
	if h.isEmpty(p, d) {
		h.setHint(emptyHint, p)
	}
}
