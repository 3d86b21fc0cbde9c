package object

// One compaction. It goes down the heap and empties one slab or run at a time, into the lowest room that the allocator
// finds elsewhere. So the blocks gather at the low end. A compaction can end after any page.
//
//	merging slabs    |##..|#...|.#.#|..#.|      becomes   |####|###.|    |    |
//	clearing a row   |####|    |####|    |####|  becomes   |####|####|####|         |
//	sliding, upwards |  |####| |####| |####|    becomes   |####|####|####|    |

import (
	"math"
	"slices"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/segment/heap"
	"github.com/casement/casement/internal/shm"
)

// work is an amount of work, in units of about a nanosecond. Work is counted and not timed, so that a compaction does
// not fail merely because its process has had to wait for a core.
type work int64

const (
	perPage      work = 5
	perLook      work = 40 // at a block
	perSlabLook  work = 500
	perMove      work = 1000
	perSlice     work = 300_000 // of a Tidy or a Shrink
	bytesPerWork      = 2       // that a move copies
)

// compaction is the compaction of one call, or one slice of a longer compaction. The caller holds the Compactor's lock.
type compaction struct {
	attachment *Attachment
	heap       *heap.Heap
	budget     work // what is left
	evacuation *heap.Evacuation
	candidates map[offptr.Ptr[offptr.Record]]*candidate // nil for a guard whose blocks cannot move
	tooLarge   shm.Size                                 // a run of this size has no gap to go to
	usableEnd  heap.Page                                // a row must lie before this page, or the request could not take it
	evicter    *candidate                               // the object whose blocks may stay in a row, to be evicted
}

// newCompaction begins a compaction. end must follow.
func newCompaction(a *Attachment, budget work) *compaction {
	h := a.Segment.Heap
	return &compaction{
		attachment: a, heap: h, budget: budget, evacuation: h.Evacuate(heap.Row{}),
		candidates: map[offptr.Ptr[offptr.Record]]*candidate{}, tooLarge: math.MaxUint64, usableEnd: h.PageCount,
	}
}

func (c *compaction) end() { c.evacuation.End() }

func (c *compaction) isSpent() bool { return c.budget <= 0 }

// objectOf returns the open object that has a block in this state, or nil unless that object's blocks can move.
func (c *compaction) objectOf(state heap.State) *candidate {
	guard := offptr.GuardOf(state)
	o, isKnown := c.candidates[guard]
	if isKnown || state.Status() == heap.Loose {
		return o
	}
	o = c.attachment.Maintenance.candidateWith(guard)
	c.candidates[guard] = nil
	if o != nil {
		c.budget -= work(len(o.guards)) * perSlabLook
		for guard := range o.guards {
			c.candidates[guard] = o
		}
	}
	return c.candidates[guard]
}

// canEmpty reports whether every block of an extent seems able to move.
func (c *compaction) canEmpty(e heap.Extent) bool {
	c.budget -= perPage
	if e.IsVacant || e.IsOwned {
		return e.IsVacant
	}
	c.budget -= perSlabLook
	for b := range c.heap.Blocks(e.First, e.First) {
		c.budget -= perLook
		o, canMove := c.objectOf(b.State), false
		if o != nil && (c.isWithinReach(b.Size) || o == c.evicter) {
			shm.Speculate(func() { _ = fault.Try(func() { canMove = o.canMove(b) }) })
		}
		if !canMove {
			return false
		}
	}
	return true
}

// isWithinReach reports whether a block has a gap to go to, and its copy would not take much more than is left of the budget.
func (c *compaction) isWithinReach(size shm.Size) bool {
	return size < c.tooLarge && work(size/bytesPerWork) <= c.budget+workPerAllocation
}

// objectBlocks is the blocks that one object has in some pages.
type objectBlocks struct {
	object *candidate
	blocks []blockPtr
	size   shm.Size // of the last block
}

func (c *compaction) blocksByObject(r heap.Row) (groups []objectBlocks) {
	for b := range c.heap.Blocks(r.First, r.End-1) {
		o := c.objectOf(b.State)
		if o == nil {
			continue
		}
		i := slices.IndexFunc(groups, func(s objectBlocks) bool { return s.object == o })
		if i < 0 {
			i, groups = len(groups), append(groups, objectBlocks{object: o})
		}
		groups[i].blocks, groups[i].size = append(groups[i].blocks, blockPtr(b.At)), b.Size
	}
	return groups
}

// empty moves the blocks of an extent out of a row that contains the extent. It reports whether every block has
// gone, or is the evicter's.
func (c *compaction) empty(e heap.Extent, outOf heap.Row) bool {
	if e.IsVacant {
		return true
	}
	c.evacuation.MoveTo(outOf)
	for _, s := range c.blocksByObject(e.Row) {
		moved := 0
		if c.isWithinReach(s.size) {
			s.object.withGuard(func(m Mover, g *offptr.Guard) { moved = m.Evacuate(g, c.evacuation, s.blocks) })
		}
		c.budget -= work(len(s.blocks)+1)*perMove + work(moved)*work(s.size/bytesPerWork)
	}
	if c.heap.Vacate(e) {
		return true
	}
	left := c.blocksByObject(e.Row)
	return len(left) == 1 && left[0].object == c.evicter
}

// mergeSlabs empties up to wanted slabs into the other slabs of their classes, and returns how many it has emptied. It
// goes down from the page before *top, round the heap once at most, and leaves in *top where the next call is to go on.
func (c *compaction) mergeSlabs(top *heap.Page, wanted heap.Page) (gain heap.Page) {
	pages := c.heap.Compactable()
	var isTight [heap.Classes]bool // the class has no slab to spare
	looseClasses := 0
	canSpare := func(class int) bool {
		c.evacuation.End() // so that the free blocks of the evacuation's slabs count
		can, looks := c.heap.CanSpareSlab(class)
		c.budget -= work(looks) * perSlabLook
		return can
	}
	for class := range isTight {
		isTight[class] = !canSpare(class)
		if !isTight[class] {
			looseClasses++
		}
	}
	for left := pages.End - pages.First; left > 0 && looseClasses > 0 && gain < wanted && !c.isSpent(); left-- {
		if *top <= pages.First || *top > pages.End {
			*top = pages.End
		}
		*top--
		c.budget -= perPage
		e := c.heap.ExtentAt(*top)
		if !e.IsSlab || isTight[e.Class] || !c.canEmpty(e) {
			continue
		}
		if !canSpare(e.Class) {
			isTight[e.Class] = true
			looseClasses--
		} else if c.empty(e, e.Row) {
			gain++
		}
	}
	c.evacuation.End()
	return gain
}

// rowSearch is the search for a row of pages that can be emptied, and the emptying of that row. A later compaction
// can go on with the search.
//
//	... | to be examined | examined | emptied |
//	top - length      examined   emptied     top
type rowSearch struct {
	length, leastVacant    heap.Page
	top, examined, emptied heap.Page
	left                   heap.Page // how many more pages it may pass, of one round of the heap
}

// begin starts a round where the last search has ended.
func (s *rowSearch) begin(h *heap.Heap, length, leastVacant heap.Page) {
	pages := h.Compactable()
	s.length, s.leastVacant, s.left = length, leastVacant, pages.End-pages.First+length
	s.passTo(s.top, pages)
}

// passTo gives up on the pages from top on. Below the lowest row, the search goes on at the highest row.
func (s *rowSearch) passTo(top heap.Page, pages heap.Row) {
	s.left -= min(s.top-top, s.left)
	if top < pages.First+s.length || top > pages.End {
		s.left -= min(top-min(top, pages.First), s.left)
		top = pages.End
	}
	if top < pages.First+s.length {
		s.left = 0
	}
	s.top, s.examined, s.emptied = top, top, top
}

// clearRow goes on with a search. It returns the row that it has emptied, or else an empty row.
func (c *compaction) clearRow(s *rowSearch) heap.Row {
	defer c.evacuation.End()
	pages := c.heap.Compactable()
	pages.End = min(pages.End, c.usableEnd)
	if s.top > pages.End {
		s.passTo(pages.End, pages)
	}
	c.measureGaps()
	for s.left > 0 && !c.isSpent() {
		row := heap.Row{First: s.top - s.length, End: s.top}
		switch {
		case s.examined == s.top && s.leastVacant > 0 && c.heap.VacantPages(row) < s.leastVacant:
			c.budget -= perPage * work(1+s.length/16)
			s.passTo(s.top-max(s.length/16, 1), pages)
		case s.examined > row.First:
			e := c.heap.ExtentAt(s.examined - 1)
			s.examined = e.First
			if !c.canEmpty(e) {
				s.passTo(e.First, pages)
			}
		case s.emptied > row.First:
			e := c.heap.ExtentAt(s.emptied - 1)
			s.emptied = e.First
			if !c.empty(e, heap.Row{First: s.examined, End: s.top}) {
				c.evacuation.End()
				c.measureGaps()
				s.passTo(e.First, pages)
			}
		default:
			row.First = s.emptied
			s.passTo(row.First, pages)
			return row
		}
	}
	return heap.Row{}
}

// slide goes up the heap from *at, and empties each extent that follows a gap. The extent's blocks go to that gap or a
// lower gap, so the gap moves up and joins the next. slide reports whether a gap has reached the length wanted.
func (c *compaction) slide(at *heap.Page, length heap.Page) bool {
	const mostMovedPerGain = 64
	defer c.evacuation.End()
	pages := c.heap.Compactable()
	for *at = max(*at, pages.First+1); *at <= pages.End && !c.isSpent(); {
		c.budget -= perPage * work(1+length/4)
		if *at >= length && c.heap.VacantPages(heap.Row{First: *at - length, End: *at}) == length {
			return true
		}
		if *at == pages.End {
			break
		}
		e := c.heap.ExtentAt(*at)
		ahead := heap.Row{First: *at, End: min(*at+4*length, pages.End)}
		isWorthIt := c.heap.ExtentAt(*at-1).IsVacant && c.heap.VacantPages(ahead) > (ahead.End-ahead.First)/mostMovedPerGain
		if isWorthIt && c.canEmpty(e) {
			c.empty(e, e.Row)
			c.evacuation.End()
		}
		*at = min(e.End, pages.End)
	}
	return false
}

func (c *compaction) measureGaps() {
	_, longest := c.heap.FreePages()
	c.tooLarge = shm.Size(longest)*heap.PageSize + heap.PageSize/2 // which is more than a slab's block
	c.budget -= work(c.heap.Compactable().End)
}

// evictRow makes a row of n free pages. The object whose guard is named by state evicts the blocks there
// that it has no room to move.
func (c *compaction) evictRow(s *rowSearch, n heap.Page, state heap.State) {
	c.evicter = c.objectOf(state)
	if c.evicter == nil {
		return
	}
	if _, ok := c.evicter.mover.(Evicter); !ok {
		return
	}
	s.begin(c.heap, n, 0)
	row := c.clearRow(s)
	if row.End == 0 {
		return
	}
	for _, left := range c.blocksByObject(row) {
		if left.object == c.evicter {
			left.object.withGuard(func(m Mover, g *offptr.Guard) { m.(Evicter).Evict(g, left.blocks) })
		}
	}
	for p := row.First; p < row.End; p++ {
		c.heap.Vacate(c.heap.ExtentAt(p))
	}
}

// tidy has the objects do a slice each, in turn, for up to most work. It returns the objects that have more to do.
func (c *compaction) tidy(objects []*candidate, most work) []*candidate {
	for until := max(c.budget-most, 0); len(objects) > 0 && c.budget > until; {
		o, more := objects[0], false
		o.withGuard(func(m Mover, g *offptr.Guard) { more = m.(Tidier).Tidy(g) })
		objects = objects[1:]
		c.budget -= perSlice / 16 // a small object has only part of a slice
		if more {
			objects = append(objects, o)
			c.budget -= perSlice
		}
	}
	return objects
}

// shrink runs the handles' Shrink hooks in turn, for up to most work.
func (c *compaction) shrink(handles []openHandle, most work) {
	for until := max(c.budget-most, 0); len(handles) > 0 && c.budget > until; handles = handles[1:] {
		if handles[0].shrink() {
			handles = append(handles, handles[0])
			c.budget -= perSlice
		}
	}
}
