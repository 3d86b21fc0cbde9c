package leaves

import "github.com/casement/casement/internal/offptr"

// Delete deletes the entry that the cursor is at. It tries again as Put does, and reports false if
// the key's value has changed. It needs no memory.
func (c *Cursor) Delete(g *offptr.Guard) (done bool) {
	for {
		left := c.Entries &^ (1 << c.entry)
		if c.exchange(g, c.wordFor(g, left), 0, c.large) {
			c.noteDeleted(g, c.key, 1, left)
			return true
		}
		if !c.searchAgain(g) {
			return false
		}
	}
}

func (c *Cursor) noteDeleted(g *offptr.Guard, k Key, deleted int, left Mask) {
	g.Tally.AddKeys(-int64(deleted))
	c.Index.Deleted(c, g, k, deleted, left.Count())
}

// wordFor returns a word for the cell with only the entries in left. The word may link a new leaf.
func (c *Cursor) wordFor(g *offptr.Guard, left Mask) Word {
	depth := c.Word.Depth()
	if left == 0 {
		return emptyWord(g, depth)
	}
	if c.isWorthCopying(left) {
		w, err := c.copyOwnLeaf(g, offptr.Source{}, left)
		if err == nil {
			return w
		}
	}
	c.MarkUntidy()
	return MakeWord(depth, left, c.Word.Block())
}

// isWorthCopying reports whether a deletion should copy the entries that are left into a new leaf.
// Dead entries may stay in a leaf only while memory is ample, and only a few of them unless the
// leaf is small or being drained.
func (c *Cursor) isWorthCopying(left Mask) bool {
	const fewBytes = 96 // a leaf of this size gains little from a smaller block
	isMostlyDead := 2*left.Count() < c.Leaf.count() && c.Leaf.size() > fewBytes
	return isMostlyDead && !c.IsDraining || c.LeavesNoDead && c.large == 0 || c.hasMetShortage.Load() || c.Heap.IsNearCeiling()
}

// ClearSome deletes the keys of the cell in which from lies, and moves from on to the next cell. It
// reports whether any cell follows.
func (c *Cursor) ClearSome(g *offptr.Guard, from *Key) (more bool) {
	c.from.set(*from, Up)
	for {
		more = c.Index.Seek(g, &c.from, &c.Place, &c.beyond)
		deleted, isEmpty := c.clearLeaf(g)
		if deleted > 0 || isEmpty {
			c.noteDeleted(g, c.from.Key, deleted, c.Entries)
		}
		if isEmpty {
			break
		}
	}
	from.Order, from.Bytes = c.beyond.Order, append(from.Bytes[:0], c.beyond.Bytes...)
	return more
}

// clearLeaf deletes the large entries one by one, and then all the others at once. It ends early if the cell changes.
func (c *Cursor) clearLeaf(g *offptr.Guard) (deleted int, isEmpty bool) {
	for rest := c.Entries; rest != 0; rest = rest.Rest() {
		e := c.Leaf.extent(rest.First())
		if e&isLarge == 0 {
			continue
		}
		left := c.Entries &^ (1 << rest.First())
		to := c.wordWithOnly(g, left)
		_, _, ok := c.open(g, EntrySlot, &c.Place, e)
		if !ok || !c.exchange(g, to, 0, c.Leaf.link(e)) {
			return deleted, false
		}
		c.Word, c.Entries = to, left
		deleted++
	}
	if c.Entries != 0 && !c.exchange(g, emptyWord(g, c.Word.Depth()), 0, 0) {
		return deleted, false
	}
	deleted += c.Entries.Count()
	c.Entries = 0
	return deleted, true
}

// StageDeletion is how a structure that embeds an ordered map takes an entry out, in a commit of
// its own. It stages the deletion of the entry that the cursor is at, which takes one word and up
// to two blocks of the commit's room. It allocates nothing, and fails if the cell has changed. The
// cursor's hazards must stay until the commit has ended.
func (c *Cursor) StageDeletion(commit *offptr.Commit) (ok bool) {
	left := c.Entries &^ (1 << c.entry)
	to := c.wordWithOnly(commit.Guard(), left)
	if !offptr.Stage(commit, c.Cell, c.Word, to) {
		return false
	}
	if left == 0 {
		commit.Unlink(c.Word.Block())
	}
	if c.large != 0 {
		commit.Unlink(c.large)
	}
	commit.AddKeys(-1)
	return true
}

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
