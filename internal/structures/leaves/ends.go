package leaves

// The least key is the first of the first leaf, and the cell's one word says so. But empty cells
// may lie before that leaf, where a merge has yet to happen, and those are read one at a time. So a search
// that has passed any makes a second pass. A cell gets a new stamp whenever it becomes
// empty, and the leaf stays protected: if both passes read the same words, they all held in between.

import (
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/shm"
)

// End moves to the least key of an ordered map, with Up, or to the greatest, with DownFromEnd. It
// returns its value, in place, and how many empty cells it has passed.
func (c *Cursor) End(g *offptr.Guard, d Direction) (value []byte, found bool, passed int) {
	for {
		first := pass{cells: 1}
		c.from.set(Key{}, d)
		c.Index.Seek(g, &c.from, &c.Place, nil)
		if c.Entries == 0 {
			first = c.passEmptyCells(g, d)
		}
		if first.cells > 1 && !c.confirm(g, d, first) {
			continue
		}
		if c.Entries == 0 {
			return nil, false, first.cells - 1
		}
		i := c.Entries.First()
		if d != Up {
			i = c.Entries.Last()
		}
		key, ok := c.moveTo(g, i)
		if ok {
			c.key = Key{Bytes: key}
			shm.Step(shm.Plain)
			c.Hold(g)
			return c.value, true, first.cells - 1
		}
	}
}

// pass sums up the cells from one end to the first leaf.
type pass struct {
	cells  int
	digest uint64 // of their words
}

// passEmptyCells leaves the cursor's place at the first leaf, or else at the last cell.
func (c *Cursor) passEmptyCells(g *offptr.Guard, d Direction) (p pass) {
	p.digest = ^c.seed // the seed itself would hash to nothing
	c.from.set(Key{}, d)
	for {
		more := c.Index.Seek(g, &c.from, &c.Place, &c.beyond)
		p.cells++
		p.digest = c.HashShort(ShortKey{p.digest, uint64(c.Word), 16})
		if c.Entries != 0 || !more {
			return p
		}
		c.from, c.beyond = c.beyond, c.from
	}
}

// confirm makes the second pass.
func (c *Cursor) confirm(g *offptr.Guard, d Direction, first pass) bool {
	if c.Entries != 0 {
		g.CopyHazard(EntrySlot, c.Word.Block())
	}
	return c.passEmptyCells(g, d) == first
}
