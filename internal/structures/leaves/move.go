package leaves

// Moving a leaf or a large entry is replacing it by a copy. The move takes effect at the same CAS
// as any store and changes no key's value, so the package's argument covers it.

import (
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/segment/heap"
	"github.com/casement/casement/internal/shm"
)

// CanMove implements object.Mover.
func (t *Table) CanMove(b heap.Block) bool {
	return KindOf(t.Mem, offptr.Ptr[offptr.Block](b.At)) != DirectoryBlock
}

// Evacuate implements object.Mover.
func (t *Table) Evacuate(g *offptr.Guard, from *heap.Evacuation, blocks []offptr.Ptr[offptr.Block]) (moved int) {
	c := t.NewCursor()
	c.outside = offptr.Source{Outside: from}
	for _, block := range blocks {
		done := c.move(g, block)
		g.Finish()
		if !done && g.Scan() { // the copy may fit in the blocks that earlier moves have retired
			done = c.move(g, block)
			g.Finish()
		}
		if done {
			moved++
		}
	}
	return moved
}

// move replaces a block by a copy. It gives up if there is no room for the copy, or if another call
// replaces the block.
func (c *Cursor) move(g *offptr.Guard, block offptr.Ptr[offptr.Block]) (moved bool) {
	var kind BlockKind
	Peek(func() { kind = KindOf(c.Mem, block) })
	switch kind {
	case leafBlock:
		return c.moveToBlock(g, block, kind) && c.rewrite(g, c.outside)
	case largeBlock:
		return c.moveToBlock(g, block, kind) && c.moveLarge(g)
	}
	return c.Index.MoveBlock(g, block, c.outside.Outside)
}

// rewrite replaces the leaf at the cursor's place by a copy of its live entries.
func (c *Cursor) rewrite(g *offptr.Guard, source offptr.Source) (done bool) {
	w, err := c.copyOwnLeaf(g, source, c.Entries)
	return err == nil && c.exchange(g, w, 0, 0)
}

func (c *Cursor) moveLarge(g *offptr.Guard) (moved bool) {
	room, err := c.NewLargeValue(g, c.key, shm.Size(len(c.value)))
	if err != nil {
		return false
	}
	shm.Copy(room, c.value)
	moved, _ = c.Put(g)
	return moved
}
