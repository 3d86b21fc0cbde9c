package leaves

import (
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/shm"
)

// OrderedIndex is what the Index of an ordered map offers in addition.
type OrderedIndex interface {
	// FindEnd finds the first cell in a direction that has entries, or an empty cell if no cell has
	// any. At some instant of the call, that cell had the word in p and all cells before it were
	// empty. FindEnd returns the number of those empty cells.
	FindEnd(g *offptr.Guard, d Direction, p *Place) (passed int)
}

// End moves to the least key of an ordered map, with Up, or to the greatest, with DownFromEnd. It
// returns that key's value, in place, and how many empty cells it has passed.
func (c *Cursor) End(g *offptr.Guard, d Direction) (value []byte, found bool, passed int) {
	for {
		passed = c.Ordered.FindEnd(g, d, &c.Place)
		if c.Entries == 0 {
			return nil, false, passed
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
			return c.value, true, passed
		}
	}
}
