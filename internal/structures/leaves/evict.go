package leaves

import "github.com/casement/casement/internal/offptr"

// DeleteBlock is how a cache frees a given block, which need not be protected. It deletes the
// entries whose values lie in the block, and returns their number. Each step is an ordinary
// deletion, so the package's argument covers it.
//
// It deletes a large entry only if agree returns true. It spares a leaf that names a large entry,
// since losing that entry could cost far more than the leaf. It gives up if another call replaces
// the block.
func (c *Cursor) DeleteBlock(g *offptr.Guard, block offptr.Ptr[offptr.Block], agree func(value []byte) bool) (deleted int) {
	var kind BlockKind
	Peek(func() { kind = KindOf(c.Mem, block) })
	switch {
	case kind != leafBlock && kind != largeBlock, !c.moveToBlock(g, block, kind):
	case kind == leafBlock:
		return c.deleteSmallLeaf(g)
	case agree(c.value) && c.Delete(g):
		return 1
	}
	return 0
}

// deleteSmallLeaf empties the cell at the cursor's place, unless its leaf names a large entry.
func (c *Cursor) deleteSmallLeaf(g *offptr.Guard) (deleted int) {
	for rest := c.Entries; rest != 0; rest = rest.Rest() {
		if c.Leaf.extent(rest.First())&isLarge != 0 {
			return 0
		}
	}
	deleted, _ = c.clearLeaf(g)
	if deleted > 0 {
		c.noteDeleted(g, c.KeyOf(c.keyCopy), deleted, 0)
	}
	return deleted
}
