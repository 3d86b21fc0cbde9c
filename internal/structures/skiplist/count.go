package skiplist

// A count goes through the lowest nodes and adds up the live bits in their cells. It reads the
// first leaf of each node, since a split or a merge may have moved the fences, and the leaf in
// which it ends.

import (
	"bytes"

	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/structures/leaves"
)

var noLimit = leaves.Bound{Direction: leaves.DownFromEnd}

// Count implements leaves.Index.
func (x *index) Count(c *leaves.Cursor, g *offptr.Guard) int { return x.countUpTo(c, g, noLimit) }

// countUpTo returns the number of keys within a bound whose direction is down.
func (x *index) countUpTo(c *leaves.Cursor, g *offptr.Guard, limit leaves.Bound) (keys int) {
	var from, beyond leaves.Bound
	for {
		var p path
		fence := fenceSearch{beyond: &beyond, height: leafHeight + 1}
		x.descend(g, &from, leafHeight, &p, &fence)
		x.placeOf(&p, &c.Place)
		limitInNode := &limit
		if fence.found && limit.Direction == leaves.Down && bytes.Compare(beyond.Bytes, limit.Bytes) <= 0 {
			limitInNode = &noLimit
		}
		n, ok := x.countInLeaf(c, g, from.Bytes, limitInNode)
		if !ok {
			continue
		}
		keys += n
		n, next := x.countSiblings(&p, limitInNode)
		keys += n
		if next < p.parent.count {
			fence.height = leafHeight
			x.noteFence(&fence, p.parent, next-1, &from)
		}
		if !fence.found || limit.Direction == leaves.Down && bytes.Compare(beyond.Bytes, limit.Bytes) >= 0 {
			return keys
		}
		from, beyond = beyond, from
	}
}

// countInLeaf counts the keys at the cursor's place that lie from one key up to a limit. It fails if the cell has changed.
func (x *index) countInLeaf(c *leaves.Cursor, g *offptr.Guard, from []byte, limit *leaves.Bound) (keys int, ok bool) {
	counted, ok := x.EntriesBelow(g, c.SpareSlot, &c.Place, from)
	within := c.Entries
	if ok && limit.Direction == leaves.Down {
		within, ok = x.EntriesBelow(g, c.SpareSlot, &c.Place, limit.Bytes)
	}
	return (within &^ counted).Count(), ok
}

// countSiblings counts the keys of the leaves that follow a path's leaf in its parent. It returns
// the index of the child at which it has stopped. That child's cell is staged, or may have keys
// beyond the limit. Otherwise the index is one past the last child.
func (x *index) countSiblings(p *path, limit *leaves.Bound) (keys, next int) {
	end := p.parent.count
	if end > 0 && limit.Direction == leaves.Down {
		end = x.childFor(p.parent, limit.Bytes, true)
	}
	for next = p.childIndex + 1; next < end; next++ {
		w := x.cell(p.parent, next).Load()
		if w.IsStaged() {
			break
		}
		keys += w.Live().Count()
	}
	return keys, next
}
