package leaves

// A block says which key leads to it: a large entry has its key, and a leaf has the keys of its
// entries. So an adopter or a compaction finds a block's cell by one search, whatever the size of
// the table.
//
// Such a key is only a hint, since it is copied from memory that may have been freed. But if a leaf
// stays linked, one of its entries stays live, and the copy of that entry's key is right.

import (
	"iter"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/shm"
)

// Peek runs read on memory that may have been freed, and reports whether read ran to its end
// without a fault or damage.
func Peek(read func()) (completed bool) {
	var damage error
	completed = shm.Speculate(func() { damage = fault.Try(read) })
	return completed && damage == nil
}

// keysTo yields candidate keys for a leaf or a large entry. If the block is linked, one of those
// keys leads to it.
func (c *Cursor) keysTo(block offptr.Ptr[offptr.Block], kind BlockKind) iter.Seq[Key] {
	return func(yield func(Key) bool) {
		for i := 0; i < liveBits && (i == 0 || kind == leafBlock); i++ {
			isPastEnd := false
			isCopied := Peek(func() { isPastEnd = !c.copyKey(block, kind, i) })
			if isPastEnd || isCopied && !yield(c.KeyOf(c.keyCopy)) {
				return
			}
		}
	}
}

// copyKey copies the key of a large entry, or of entry i of a leaf if the leaf has that many
// entries.
func (c *Cursor) copyKey(block offptr.Ptr[offptr.Block], kind BlockKind, i int) (exists bool) {
	shm.Step(shm.Plain)
	if kind == leafBlock {
		leaf := leafAt(c.Mem, block, 0)
		if i >= leaf.count() {
			return false
		}
		e := leaf.extent(i)
		if e&keyOutside == 0 {
			c.keyCopy = reuse(c.keyCopy, leaf.key(e))
			return true
		}
		block = leaf.link(e)
	}
	key, _ := largeAt(c.Domain.Env, block)
	c.keyCopy = reuse(c.keyCopy, key[:min(len(key), c.MaxKey())])
	return true
}

// moveToBlock moves to the cell of a leaf, or to a large entry. It reports whether the table leads to that block.
func (c *Cursor) moveToBlock(g *offptr.Guard, block offptr.Ptr[offptr.Block], kind BlockKind) (isLinked bool) {
	for k := range c.keysTo(block, kind) {
		if kind == largeBlock {
			c.Find(g, k)
			return c.large == block
		}
		c.Index.Locate(g, k, &c.Place)
		if c.Entries != 0 && c.Word.Block() == block {
			return true
		}
	}
	return false
}

// Linked is offptr.Hooks.Linked.
func (t *Table) Linked(reader *offptr.Guard, block offptr.Ptr[offptr.Block], _ bool) bool {
	kind := KindOf(t.Mem, block)
	if kind == leafBlock || kind == largeBlock {
		return t.NewCursor().moveToBlock(reader, block, kind)
	}
	return t.Index.HasBlock(reader, block)
}
