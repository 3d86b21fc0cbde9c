package heap

import (
	"math/bits"

	"github.com/casement/casement/internal/shm"
)

// Survey is a snapshot of the pages, from which a compaction is planned. It is only a hint:
// a plan made from a stale one moves blocks in vain, and does no harm.
type Survey struct {
	heap    *Heap
	extents []extent // in order
	gaps    []gap    // in order
	end     Page     // of the last page that it covers
}

// gap is a row of pages that are free or hollow, or can be committed next.
type gap struct{ first, end Page }

// extent is a slab or a run.
type extent struct {
	first, pages Page
	isSlab       bool
	class        class
	freeBlocks   int  // of a slab, if others can allocate them
	isMovable    bool // all its blocks are
}

func (e extent) end() Page { return e.first + e.pages }

// Survey looks at every page, and asks canMove about the blocks. Those are not protected.
func (h *Heap) Survey(canMove func(Block) bool) *Survey {
	committed := h.committed()
	h.dismantleEmpty(committed, h.PageCount)
	s := &Survey{heap: h, end: committed}
	if h.PageCount-committed <= h.SpareRow() { // a longer rest would have done, had it been possible to commit it
		s.end = h.PageCount
	}
	for p := reservePages; p < committed; {
		d := h.descriptorOf(p).Load()
		e := extent{first: p, pages: 1}
		if d.role() == run {
			e.pages = min(max(Page(d.arg()), 1), committed-p)
		}
		if d.isVacant() {
			s.addGap(p, e.end())
		} else {
			shm.Speculate(func() { h.surveyBlocks(&e, d, canMove) })
			s.extents = append(s.extents, e)
		}
		p = e.end()
	}
	s.addGap(committed, s.end)
	return s
}

func (s *Survey) addGap(first, end Page) {
	if last := len(s.gaps) - 1; last >= 0 && s.gaps[last].end == first {
		s.gaps[last].end = end
	} else {
		s.gaps = append(s.gaps, gap{first, end})
	}
}

func (h *Heap) surveyBlocks(e *extent, d descriptor, canMove func(Block) bool) {
	blocks := d.layout()
	if blocks.count == 0 || h.ownerOf(e.first).Load() != 0 {
		return
	}
	isMovable, freeBlocks := true, 0
	for i := range blocks.count {
		state := h.stateOf(e.first, i).Load()
		if state == Free {
			freeBlocks++
		} else if isMovable {
			isMovable = canMove(Block{blocks.offset(h.start(e.first), i), blocks.size, state})
		}
	}
	e.isSlab, e.class = d.role() == slab, class(d.arg())
	e.freeBlocks, e.isMovable = freeBlocks, isMovable
}

// PagesFor returns how many pages in a row a block of this size needs.
func PagesFor(size shm.Size) Page { return runPages(size) }

// SpareRow is the length of the row of free pages that a fragmented heap tries to keep. A block
// can move only to a gap that holds it whole, so with no such row compaction could not begin.
func (g *Geometry) SpareRow() Page { return g.PageCount / 16 }

// LacksSpareRow reports whether the free pages would make a spare row, and do not.
func (h *Heap) LacksSpareRow() bool {
	if h.PageCount-h.committed() >= h.SpareRow() { // which is the usual case, and must be quick
		return false
	}
	free, longest := h.FreePages()
	return longest < h.SpareRow() && free >= h.SpareRow()*3/2
}

// FreePages returns how many pages are free, hollow or uncommitted, and the most in a row.
func (h *Heap) FreePages() (all, longest Page) {
	end := h.committed()
	row := Page(0)
	for p := reservePages; p < end; p++ {
		if h.descriptorOf(p).Load().isVacant() {
			row, all = row+1, all+1
			longest = max(longest, row)
		} else {
			row = 0
		}
	}
	uncommitted := h.PageCount - end
	return all + uncommitted, max(longest, row+uncommitted)
}

// Slack returns how many pages are free, or are slabs with a free block. It reads only hints.
func (h *Heap) Slack() (n Page) {
	end := h.committed()
	for k := range reserveClass {
		n += h.countHints(hint(k), 0, end)
	}
	return n + h.countHints(freeHint, 0, end)
}

// UsedPages returns how many pages hold blocks, or did when they were last looked at.
func (h *Heap) UsedPages() Page {
	end := h.committed()
	vacant := reservePages + h.countHints(freeHint, 0, end) + h.countHints(hollowHint, 0, end)
	return end - min(vacant, end)
}

// countHints counts the hinted pages from first to before end.
func (h *Heap) countHints(k hint, first, end Page) (n Page) {
	for p := first; p < end; {
		mask, covered := pageMask(p, end-p)
		n += Page(bits.OnesCount64(h.groups[p/groupPages].hints[k].Load() & mask))
		p += covered
	}
	return n
}
