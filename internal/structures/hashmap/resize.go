package hashmap

// How the cells are split and merged.

import (
	"fmt"
	"math/bits"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/leaves"
)

const (
	// keysPerCell is the average above which the map grows. A cell that is about to be split has
	// twice as many keys, and a leaf of up to eight keys is searched by one comparison.
	keysPerCell = 4*shm.Normal + 1*shm.Tiny
	// bytesPerCell gives larger entries more cells, since a store copies the key's neighbours.
	// Entries of more than bytesPerCell bytes have blocks of their own, and are not copied.
	bytesPerCell = 256
	// The map shrinks while it would need no more than one cell in sparseness.
	sparseness = 4*shm.Normal + 2*shm.Tiny
	// mostMerged is the most entries that a merge puts in one leaf.
	mostMerged = leaves.Capacity * 3 / 4
	// resizeEvery is the least number of insertions or deletions between two sums of the guards'
	// counts.
	resizeEvery = 16*shm.Normal + 1*shm.Tiny
)

// twoCells is the room for a split or a merge.
var twoCells = offptr.Room{Words: 2, Blocks: 3}

// IsFull implements leaves.Index.
func (x *Index) IsFull(entries int, _ shm.Size) bool { return entries >= leaves.Capacity }

// Split implements leaves.Index.
func (x *Index) Split(g *offptr.Guard, k leaves.Key, effort offptr.Effort, failures int) error {
	var p leaves.Place
	x.Locate(g, k, &p)
	if !x.IsFull(p.Entries.Count(), 0) {
		return nil
	}
	_, err := x.split(g, k.Order, &p, effort, failures)
	return err
}

// SplitBefore implements leaves.Index. The hash decides where a cell is split.
func (x *Index) SplitBefore(g *offptr.Guard, k leaves.Key, _ []byte, effort offptr.Effort, failures int) error {
	var p leaves.Place
	x.Locate(g, k, &p)
	_, err := x.split(g, k.Order, &p, effort, failures)
	return err
}

// split makes an attempt to split the cell of an order, which is at p, or to add the page for the
// cell's child if that page is missing.
func (x *Index) split(g *offptr.Guard, order uint64, p *leaves.Place, effort offptr.Effort, failures int) (progress bool, err error) {
	depth := p.Word.Depth() + 1
	if depth > maxDepth {
		return false, fmt.Errorf("%w: the map has reached its limit of %d cells", fault.ErrNoSpace, 1<<maxDepth)
	}
	upperHalf := lastBits(depth) + 1
	number := cellNumber(order|upperHalf, depth)
	child := x.cellAt(g, spareSlot, number)
	if child == nil {
		return true, x.addCell(g, number, effort, failures)
	}
	if child.Load() != leaves.Vacant {
		return false, x.requireChanged(g, p, child, effort)
	}
	var staying leaves.Mask
	for rest := p.Entries; rest != 0; rest = rest.Rest() {
		isUpper := x.OrderOf(p.Leaf, rest.First()) >> (64 - depth) & 1
		staying |= leaves.Mask(isUpper^1) << rest.First()
	}
	source := leaves.Growth(effort)
	c, err := g.BeginCommit(leaves.ForRecord(source), twoCells, failures)
	if err != nil {
		return false, err
	}
	defer c.End()
	lower, upper, err := x.Divide(c, source, p, staying, depth)
	return err == nil && offptr.Stage(c, p.Cell, p.Word, lower) && offptr.Stage(c, child, leaves.Vacant, upper) && c.Decide(), err
}

// requireChanged is called when a split finds that the child is not vacant. Unless a commit has the
// child staged, another call must have split the parent, or else the table is damaged. The two
// cells may be merged and split again between any two loads, so only a commit can prove that their
// ranges overlap.
func (x *Index) requireChanged(g *offptr.Guard, parent *leaves.Place, child *leaves.Cell, effort offptr.Effort) error {
	w := offptr.Settle(g, child)
	if w == leaves.Vacant || w == leaves.Gone || parent.Cell.Load() != parent.Word {
		return nil
	}
	c, err := g.BeginCommit(offptr.Source{Effort: effort}, twoCells, 0)
	if err != nil {
		return err
	}
	defer c.End()
	if offptr.Stage(c, parent.Cell, parent.Word, parent.Word) && offptr.Stage(c, child, w, w) && c.Decide() {
		fault.Corrupt("the ranges of two cells overlap")
	}
	return nil
}

// Inserted implements leaves.Index.
func (x *Index) Inserted(c *leaves.Cursor, g *offptr.Guard) {
	if keys, changes, isDue := x.countIfDue(c, 1); isDue {
		x.grow(g, keys, changes*2)
	}
}

// Deleted implements leaves.Index.
func (x *Index) Deleted(c *leaves.Cursor, g *offptr.Guard, _ leaves.Key, deleted, _ int) {
	const mostCaughtUp = 256 * shm.Normal
	keys, changes, isDue := x.countIfDue(c, deleted)
	if !isDue {
		return
	}
	// Concurrent deleters try to merge the same cells, and so the shrinking falls behind.
	behind := int(x.Cells()) - int(keys*sparseness/keysPerCell)
	x.shrink(g, keys, changes*2+min(max(behind, 0), mostCaughtUp))
}

// countIfDue reports whether the cursor has made enough changes for a count. If so it returns the
// number of keys, and the number of changes since the last count.
func (x *Index) countIfDue(c *leaves.Cursor, changed int) (keys uint64, changes int, isDue bool) {
	c.Countdown -= changed
	if c.Countdown > 0 {
		return 0, 0, false
	}
	sum, guards := x.Domain.SumKeys()
	between := max(resizeEvery, int(guards)/4*shm.Normal) // so that each change pays for reading a few guards at most
	changes, c.Countdown = between-c.Countdown, between
	return uint64(max(sum, 0)), changes, true
}

// wantedCells returns how many cells suit so many keys.
func (x *Index) wantedCells(keys uint64) uint64 {
	wanted := (keys + keysPerCell - 1) / keysPerCell
	size, _ := x.Domain.Sum()
	if byBytes := uint64(size.Bytes) / bytesPerCell; byBytes <= keys {
		return max(wanted, min(byBytes, keys*2/3)) // the map shrinks only at far more cells than this
	}
	return wanted
}

// grow splits up to most cells, if the keys want more.
func (x *Index) grow(g *offptr.Guard, keys uint64, most int) {
	first := x.Cells()
	if x.wantedCells(keys) <= first {
		return
	}
	// A call that is stopped between two guards' counts may see the keys that came meanwhile, and
	// none of the keys that went. So it takes the lesser of two sums.
	again, _ := x.Domain.SumKeys()
	keys = min(keys, uint64(max(again, 0)))
	effort := offptr.Try
	if keys > first*keysPerCell*3/2 && !shm.Simulated { // the map has been failing to grow
		effort = offptr.Reclaim
	}
	end := min(x.wantedCells(keys), first+uint64(most), 1<<maxDepth)
	x.prefetchParents(g, first, end)
	next := first
	for next < end && x.bringIntoUse(g, next, effort) {
		next++
	}
	x.root.cells.CompareAndSwap(first, next)
}

// prefetchParents fetches the leaves that are about to be split, so that their cache misses
// overlap.
func (x *Index) prefetchParents(g *offptr.Guard, first, end uint64) {
	for number := first; number < end && !shm.Simulated; number++ {
		if parent := x.cellAt(g, pageSlot, numberOf(number)); parent != nil {
			x.Mem.Prefetch(parent.Load().Block().Offset(), 4*shm.CacheLine)
		}
	}
}

// bringIntoUse splits a cell's ancestors until the cell is not vacant. It gives up at the first
// failure.
func (x *Index) bringIntoUse(g *offptr.Guard, number uint64, effort offptr.Effort) (isInUse bool) {
	order := firstOrder(number)
	for range 2 * maxDepth {
		var p leaves.Place
		x.Locate(g, leaves.Key{Order: order}, &p)
		if p.Word.Depth() >= bits.Len64(number) {
			return true
		}
		progress, err := x.split(g, order, &p, effort, 0)
		if !progress || err != nil {
			break
		}
	}
	return false
}

// shrink merges up to most cells into their parents, from the last down, if the keys want fewer.
func (x *Index) shrink(g *offptr.Guard, keys uint64, most int) {
	first := x.Cells()
	cells := first
	for ; most > 0 && cells > leastCells && keys*sparseness < cells*keysPerCell; most-- {
		last := cells - 1
		if x.mergeUpTo(g, firstOrder(last), bits.Len64(last)-1) == failed {
			x.MarkUntidy()
			break
		}
		if last%cellsPerPage == 0 && !x.freePage(g, last/cellsPerPage) {
			x.MarkUntidy()
		}
		cells = last
	}
	if cells != first {
		x.root.cells.CompareAndSwap(first, cells)
	}
}

// Shrink implements leaves.Index.
func (x *Index) Shrink(g *offptr.Guard, from *leaves.Bound, cells int) (more bool) {
	sum, _ := x.Domain.SumKeys()
	keys, before := uint64(max(sum, 0)), x.Cells()
	if inPages := x.CellsInPages(); inPages < before/4 { // damage, which would take minutes to merge away
		x.root.cells.CompareAndSwap(before, inPages)
	}
	x.shrink(g, keys, cells)
	g.ScanIfDue()
	if x.Cells() < before {
		return true
	}
	if x.wantedCells(keys) <= x.Cells() && x.mergeSurplus(g, &from.Order, cells) {
		return true
	}
	for n := range x.root.pages.Links(x.Mem, (x.Cells()+cellsPerPage-1)/cellsPerPage) {
		x.freePage(g, n)
	}
	return false
}

// mergeSurplus merges the cells beyond the root's count, which were split for keys that have gone
// or never came. It goes through the ranges of up to most cells, beginning at *order. It moves
// *order on, and reports whether any cell follows.
func (x *Index) mergeSurplus(g *offptr.Guard, order *uint64, most int) (more bool) {
	cells := x.Cells()
	for more = true; more && most > 0; most-- {
		_, depth := likelyCell(*order, cells)
		if x.mergeUpTo(g, *order, depth) == failed {
			x.MarkUntidy()
		}
		_, w := x.cellOf(g, pageSlot, *order)
		*order = (*order | lastBits(min(depth, w.Depth()))) + 1 // a count that is too high costs nothing
		more = *order != 0
		g.ScanIfDue()
	}
	return more
}

// mergeOutcome is what has come of an attempt to merge cells.
type mergeOutcome uint8

const (
	merged  mergeOutcome = iota
	crowded              // the cells have too many keys, and may stay as they are
	failed               // for lack of memory, or because another call has changed one of the cells
)

// mergeUpTo merges all the cells in one range into a single cell. The range has this depth, and
// contains order.
func (x *Index) mergeUpTo(g *offptr.Guard, order uint64, depth int) mergeOutcome {
	order &^= lastBits(depth)
	for range maxDepth {
		var lower, upper leaves.Place
		x.locate(g, pageSlot, leafSlot, order, &lower)
		deepest := lower.Word.Depth()
		if deepest <= depth {
			return merged
		}
		child := order | (lastBits(deepest) + 1)
		x.locate(g, spareSlot, leaves.EntrySlot, child, &upper)
		outcome := failed
		if upper.Word.Depth() == deepest {
			outcome = x.merge(g, &lower, &upper)
			// Shrinking has passed this page already, or will never come to it.
			if n := cellNumber(child, deepest) / cellsPerPage; outcome == merged && n*cellsPerPage >= x.Cells() {
				x.freePage(g, n)
			}
		} else if upper.Word.Depth() > deepest {
			outcome = x.mergeUpTo(g, child, deepest)
		}
		if outcome != merged {
			return outcome
		}
	}
	return failed
}

// merge makes an attempt to merge a child into its parent, which has the same depth.
func (x *Index) merge(g *offptr.Guard, parent, child *leaves.Place) mergeOutcome {
	if parent.Entries.Count()+child.Entries.Count() > mostMerged {
		return crowded
	}
	if !x.MayMerge() {
		return failed
	}
	c, err := g.BeginCommit(offptr.Source{}, twoCells, 0)
	if err != nil {
		return failed
	}
	defer c.End()
	united, err := x.Unite(c, offptr.Source{}, parent, child, parent.Word.Depth()-1)
	if err == nil && offptr.Stage(c, parent.Cell, parent.Word, united) && offptr.Stage(c, child.Cell, child.Word, leaves.Vacant) && c.Decide() {
		return merged
	}
	return failed
}
