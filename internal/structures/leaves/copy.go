package leaves

// How a new leaf is made from the entries of old leaves.

import (
	"encoding/binary"
	"errors"
	"unsafe"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/segment/heap"
	"github.com/casement/casement/internal/shm"
)

// leafWriter fills in a leaf that nobody else can see yet, one entry after another.
type leafWriter struct {
	Leaf
	written uint8      // how many entries
	next    shm.Offset // where the next entry begins
}

// blankLeaf returns a new block of so many bytes, as a leaf to fill in.
func (t *Table) blankLeaf(block offptr.Ptr[offptr.Block], size shm.Size) Leaf {
	shm.Step(shm.Plain)
	if size > 1<<startBits {
		fault.Corrupt("the entries of a leaf claim %d bytes", size)
	}
	return Leaf{(*leafBytes)(t.Mem.Part(block.Offset(), size).Base())}
}

func (t *Table) beginLeaf(block offptr.Ptr[offptr.Block], count int, size shm.Size) leafWriter {
	l := t.blankLeaf(block, size)
	l.bytes[kindAt], l.bytes[countAt] = byte(leafBlock), byte(count)
	return leafWriter{Leaf: l, next: shm.Offset(headerSize(count))}
}

// copySubset copies the entries of a subset, a run of consecutive entries at a time.
func (w *leafWriter) copySubset(p Subset) {
	for rest := p.Entries; rest != 0; {
		first, end := rest.firstRun()
		w.copyRun(p.Leaf, first, end)
		rest &^= rest.Below(end)
	}
}

func (w *leafWriter) copyRun(from Leaf, first, end int) {
	to, n := w.Leaf, w.written
	shift := extent(w.next-from.extent(first).start()) << startShift
	for i := first; i < end; i++ {
		to.describe(n, from.tag(i), from.extent(i)+shift)
		n++
	}
	w.written = n
	w.next += shm.Offset(copy(to.bytes[min(w.next, 1<<startBits):], from.span(first, end)))
}

// describe writes the tag and the extent of entry i.
func (l Leaf) describe(i uint8, tag byte, e extent) {
	l.bytes[tagsAt+shm.Offset(i)] = tag
	binary.LittleEndian.PutUint32(l.bytes[l.extentAt(i):], uint32(e))
}

// add adds an entry whose extent lacks only its start.
func (w *leafWriter) add(tag byte, e extent, value, key []byte) {
	e |= extent(w.next) << startShift
	w.describe(w.written, tag, e)
	shm.Copy(w.value(e), value)
	shm.Copy(w.key(e), key)
	w.written++
	w.next = e.end()
}

// word returns the word that links the finished leaf.
func (w *leafWriter) word(depth int, block offptr.Ptr[offptr.Block]) Word {
	return MakeWord(depth, 1<<w.written-1, block)
}

// Roomy is the largest block that a small leaf or node takes when no block of its own size is free.
// Tidy later gets the wasted room back.
const Roomy = 2 << 10

// AllocAtLeast allocates the block of a leaf or a node. Changing a leaf or a node frees a block of
// another size than it needs. So in a full segment AllocAtLeast takes a larger block, of up to
// largest bytes, before it makes any effort to free memory.
func (t *Table) AllocAtLeast(g *offptr.Guard, source offptr.Source, size, largest shm.Size) (offptr.Ptr[offptr.Block], error) {
	size = max(size, shm.Size(leastSize))
	try := source
	try.Effort = offptr.Try
	block, err := g.AllocFrom(try, size)
	if err != nil && errors.Is(err, fault.ErrNoSpace) {
		t.hasMetShortage.Store(true)
		block, err = g.AllocInShortage(source, size, largest, err)
		t.markIfRoomy(block, size)
	}
	if err == nil {
		g.StampBlock(block)
	}
	return block, err
}

// markIfRoomy leaves work for Tidy if a new block is larger than it need be. It ignores block zero.
func (t *Table) markIfRoomy(block offptr.Ptr[offptr.Block], size shm.Size) {
	if block == 0 {
		return
	}
	if _, room := t.Heap.Lookup(block.Offset()); room > heap.RoundUp(size) {
		t.MarkUntidy()
	}
}

// largestCopy returns the size of the largest block that may replace a leaf in a merge or a move.
// In a cache that is the leaf's own size, since merges and moves make no room within the bound for
// what they add.
func (t *Table) largestCopy(l Leaf) shm.Size {
	_, size := t.Heap.Lookup(t.Mem.OffsetOf(unsafe.Pointer(l.bytes)))
	if t.LeavesNoDead {
		return size
	}
	return max(size, Roomy)
}

// copyLeaf returns the word that links a new leaf with the entries of two subsets. The first subset
// must not be empty. If no block of the right size is free, copyLeaf takes a larger block. That
// block is no larger than the first subset's leaf, unless the copy replaces two leaves or helps to
// empty a page.
func (t *Table) copyLeaf(g *offptr.Guard, source offptr.Source, depth int, first, second Subset) (Word, error) {
	count := first.Entries.Count() + second.Entries.Count()
	size := headerSize(count) + first.Bytes() + second.Bytes()
	largest := first.Leaf.size()
	if second.Entries != 0 || source.Outside != nil {
		largest = t.largestCopy(first.Leaf)
	}
	block, err := t.AllocAtLeast(g, source, size, largest)
	if err != nil {
		return 0, err
	}
	w := t.beginLeaf(block, count, size)
	w.copySubset(first)
	w.copySubset(second)
	return w.word(depth, block), nil
}

// copyOwnLeaf is copyLeaf for some of the entries at the cursor's place.
func (c *Cursor) copyOwnLeaf(g *offptr.Guard, source offptr.Source, entries Mask) (Word, error) {
	return c.copyLeaf(g, source, c.Word.Depth(), c.With(entries), Subset{})
}

// copyInCommit is copyLeaf for a leaf that a commit links. If the first subset is empty, it returns
// the word of an empty cell.
func (t *Table) copyInCommit(c *offptr.Commit, source offptr.Source, depth int, first, second Subset) (Word, error) {
	if first.Entries == 0 {
		return emptyWord(c.Guard(), depth), nil
	}
	w, err := t.copyLeaf(c.Guard(), source, depth, first, second)
	if err == nil {
		c.Link(w.Block())
	}
	return w, err
}

// Divide returns, for a commit, the words of two cells of this depth that share the live entries at
// a place. The lower cell gets the given entries, and the upper cell the rest. Divide copies the
// leaf even if one cell gets all its entries. Otherwise a merge could bring the old word back,
// though the other cell had held keys meanwhile.
func (t *Table) Divide(c *offptr.Commit, source offptr.Source, p *Place, entries Mask, depth int) (lower, upper Word, err error) {
	if p.Entries != 0 {
		c.Unlink(p.Word.Block())
	}
	lower, err = t.copyInCommit(c, source, depth, p.With(entries), Subset{})
	if err != nil {
		return 0, 0, err
	}
	upper, err = t.copyInCommit(c, source, depth, p.With(p.Entries&^entries), Subset{})
	return lower, upper, err
}

// Unite returns, for a commit, the word of a cell of this depth that has the live entries at two places.
func (t *Table) Unite(c *offptr.Commit, source offptr.Source, lower, upper *Place, depth int) (Word, error) {
	switch {
	case lower.Entries == 0 && upper.Entries == 0:
		return emptyWord(c.Guard(), depth), nil
	case upper.Entries == 0:
		return lower.Word.AtDepth(depth), nil
	case lower.Entries == 0:
		return upper.Word.AtDepth(depth), nil
	}
	c.Unlink(lower.Word.Block())
	c.Unlink(upper.Word.Block())
	return t.copyInCommit(c, source, depth, lower.Subset, upper.Subset)
}
