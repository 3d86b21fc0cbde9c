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
		to := MakeWord(c.Word.Depth(), left, c.Word.Block())
		if left == 0 {
			to = emptyWord(g, c.Word.Depth())
		}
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
