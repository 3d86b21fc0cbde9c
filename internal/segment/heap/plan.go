package heap

// A compaction empties some pages by moving their blocks to the other pages. This file
// chooses those pages, in one of two ways. Both empty the highest, so that what stays
// gathers low.
//
//	sparse slabs   |##..|#...|.#.#|..#.|      becomes   |####|###.|    |    |
//	rows           |####|    |####|    |####|  becomes   |####|####|####|         |

import (
	"iter"
	"slices"

	"github.com/casement/casement/internal/shm"
)

// Evacuation is a set of pages to be emptied. They are not locked: whatever another
// call allocates there meanwhile just keeps its page in use.
type Evacuation struct {
	// Gain is how many pages it will free, or bring into rows.
	Gain Page

	heap  *Heap
	pages *PageSet
	cache Cache // has no slab among the pages
}

// Covers reports whether a block should move.
func (e *Evacuation) Covers(block shm.Offset) bool { return e.pages.Has(e.heap.PageOf(block)) }

// Alloc allocates a block outside the pages.
func (e *Evacuation) Alloc(r Request) (shm.Offset, error) {
	r.Avoid = e.pages
	return e.heap.Alloc(&e.cache, r)
}

// Blocks yields the blocks that are in the pages now.
func (e *Evacuation) Blocks() iter.Seq[Block] {
	return func(yield func(Block) bool) {
		for p := range e.heap.committed() {
			if e.pages.Has(p) && !e.heap.blocksOf(p, yield) {
				return
			}
		}
	}
}

// End releases the slabs that Alloc has kept, and frees the pages that have become empty.
func (e *Evacuation) End() {
	e.heap.Flush(&e.cache)
	e.heap.dismantleEmpty(e.heap.committed(), e.heap.PageCount)
}

func (s *Survey) newEvacuation() *Evacuation {
	return &Evacuation{heap: s.heap, pages: newPageSet(s.end)}
}

// SparseSlabs plans to empty up to most slabs, into the other slabs of their classes.
func (s *Survey) SparseSlabs(most Page) *Evacuation {
	var freeBlocks [len(classSizes)]int
	for _, e := range s.extents {
		if e.isSlab {
			freeBlocks[e.class] += e.freeBlocks
		}
	}
	plan := s.newEvacuation()
	for _, e := range slices.Backward(s.extents) {
		if plan.Gain == most {
			break
		}
		// The class loses this slab's free blocks, and as many more as the slab has in use.
		if e.isSlab && e.isMovable && freeBlocks[e.class] >= slabLayouts[e.class].count {
			freeBlocks[e.class] -= slabLayouts[e.class].count
			plan.pages.add(e.first, 1)
			plan.Gain++
		}
	}
	return plan
}

// Rows plans to make rows of n free pages: one if it can, and more up to most pages in all.
func (s *Survey) Rows(n, most Page) *Evacuation { return s.rows(n, most, 0) }

// SpareRows plans rows of the spare row's length, where many pages are free already, or else
// a tenth. Emptying fuller ones would use up the last long gap, and only move it elsewhere.
func (s *Survey) SpareRows(most Page) *Evacuation {
	n := s.heap.SpareRow()
	if plan := s.rows(n, most, n/3); plan.Gain > 0 {
		return plan
	}
	return s.rows(n, most, max(n/10, 1))
}

func (s *Survey) rows(n, most, leastVacant Page) *Evacuation {
	vacantBelow := s.vacantBelow()
	p := rowPlanner{
		extents: s.extents, gaps: slices.Clone(s.gaps), searchFrom: map[Page]int{},
		plan: s.newEvacuation(), filled: newPageSet(s.end),
	}
	for top := s.end; top >= reservePages+n && p.plan.Gain < max(most, n); {
		if vacantBelow[top]-vacantBelow[top-n] < leastVacant {
			top = p.pass(top - 1)
			continue
		}
		obstacle, cleared := p.clear(top-n, top)
		if cleared {
			top -= n
		} else {
			top = obstacle
		}
	}
	return p.plan
}

// vacantBelow returns, for each page, how many pages of gaps lie below it.
func (s *Survey) vacantBelow() []Page {
	counts := make([]Page, s.end+1)
	for _, g := range s.gaps {
		for p := g.first; p < g.end; p++ {
			counts[p+1] = 1
		}
	}
	for p := range s.end {
		counts[p+1] += counts[p]
	}
	return counts
}

// rowPlanner goes down the heap, and tries out on paper where each slab and run would go.
type rowPlanner struct {
	plan       *Evacuation
	extents    []extent     // those not yet passed
	gaps       []gap        // each shrinks from its low end as it is filled
	filled     *PageSet     // the pages that the gaps have lost
	searchFrom map[Page]int // for a number of pages, the first gap that may have them
}

// placing is an extent's new place: this many pages from the low end of a gap.
type placing struct {
	gap   int
	pages Page
}

// extentAt passes and returns the extent that has a page, which must be the highest not yet passed.
func (p *rowPlanner) extentAt(page Page) (e extent, found bool) {
	last := len(p.extents) - 1
	if last < 0 || p.extents[last].end() <= page {
		return extent{}, false
	}
	e, p.extents = p.extents[last], p.extents[:last]
	return e, true
}

// pass leaves a page as it is, and returns the first page of whatever lies there.
func (p *rowPlanner) pass(page Page) Page {
	if e, found := p.extentAt(page); found {
		return e.first
	}
	return page
}

// clear plans to empty the pages from first to before end. If it cannot, it returns the
// first page of the highest thing in the way.
func (p *rowPlanner) clear(first, end Page) (obstacle Page, cleared bool) {
	var placings []placing
	page := end
	for page > first {
		page--
		blocked := p.filled.Has(page)
		if e, found := p.extentAt(page); found {
			to, fits := p.place(e, gap{min(first, e.first), end})
			placings = append(placings, to)
			page, blocked = e.first, !fits
		}
		if blocked {
			p.undo(placings)
			return page, false
		}
	}
	p.plan.pages.add(page, end-page) // with all of an extent that begins below first
	p.plan.Gain += end - first
	return 0, true
}

// place fills the lowest gap that holds e and is not to be emptied, as the allocator would.
func (p *rowPlanner) place(e extent, emptying gap) (_ placing, fits bool) {
	if !e.isMovable {
		return placing{}, false
	}
	passed := len(p.gaps)
	for i := p.searchFrom[e.pages]; i < len(p.gaps); i++ {
		g := &p.gaps[i]
		first, end := g.first, g.first+e.pages
		switch {
		case end > g.end || p.plan.pages.Has(first) || p.plan.pages.Has(end-1):
		case first < emptying.end && end > emptying.first:
			passed = min(passed, i) // it is of use again if this row cannot be had
		default:
			g.first, p.searchFrom[e.pages] = end, min(passed, i)
			p.filled.add(first, e.pages)
			return placing{i, e.pages}, true
		}
	}
	p.searchFrom[e.pages] = passed
	return placing{}, false
}

func (p *rowPlanner) undo(placings []placing) {
	for _, placed := range placings {
		if placed.pages == 0 {
			continue
		}
		g := &p.gaps[placed.gap]
		g.first -= placed.pages
		p.filled.remove(g.first, placed.pages)
		p.searchFrom[placed.pages] = min(p.searchFrom[placed.pages], placed.gap)
	}
}
