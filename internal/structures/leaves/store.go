package leaves

import (
	"fmt"
	"io/fs"
	"unsafe"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/offptr/chain"
	"github.com/casement/casement/internal/segment/heap"
	"github.com/casement/casement/internal/shm"
)

// newEntry is the entry that a cursor is about to store.
type newEntry struct {
	extent extent
	words  [maxSmall / shm.WordSize]uint64 // its value in the leaf
	large  offptr.Ptr[offptr.Block]

	// A block that Reserve has allocated for the leaf.
	reserved     offptr.Ptr[offptr.Block]
	reservedSize shm.Size
}

func (e *newEntry) value() []byte {
	return (*[maxSmall]byte)(unsafe.Pointer(&e.words))[:e.extent.valueSize()]
}

// MaxKey returns the most bytes that a key may have. An ordered map's has a word to spare for the end marks of its strings.
func (t *Table) MaxKey() int {
	if t.IsOrdered {
		return chain.MaxKey + shm.WordSize
	}
	return chain.MaxKey
}

// NewValue returns room for the value that Put will give a key. It is aligned to a word, and not zeroed.
func (c *Cursor) NewValue(g *offptr.Guard, k Key, size shm.Size) ([]byte, error) {
	keySize := shm.Size(len(k.Bytes))
	if keySize+size > maxSmall {
		return c.NewLargeValue(g, k, size)
	}
	c.next.extent, c.next.large, c.next.reserved = extent(keySize<<8|size), 0, 0
	return c.next.value(), nil
}

// NewLargeValue is NewValue for an entry that is to have a block of its own, whatever its size.
func (c *Cursor) NewLargeValue(g *offptr.Guard, k Key, size shm.Size) ([]byte, error) {
	if len(k.Bytes) > c.MaxKey() {
		return nil, fmt.Errorf("%w: a key of %d bytes is over the limit of %d", fs.ErrInvalid, len(k.Bytes), chain.MaxKey)
	}
	source := c.source(true)
	if size > c.Mem.Size()/4 { // which may need all of the heap
		source.Zone = heap.PreferHigh
	}
	block, room, err := c.newLarge(g, source, k.Bytes, size)
	if err != nil {
		return nil, err
	}
	next := &c.next
	next.large, next.reserved, next.words[0] = block, 0, uint64(block)
	if shm.WordSize+len(k.Bytes) <= maxSmall {
		next.extent = isLarge | extent(len(k.Bytes)<<8|shm.WordSize)
	} else {
		next.extent, next.words[1] = isLarge|keyOutside|2*shm.WordSize, c.KeyOf(k.Bytes).Order
	}
	return room, nil
}

// StoredSize returns about how much of the heap an entry takes.
func StoredSize(keySize, valueSize int) shm.Size {
	const perEntry = 1 + extentSize
	size := shm.Size(keySize + valueSize)
	if size <= maxSmall {
		return perEntry + shm.Align(size, shm.WordSize)
	}
	inLeaf := min(shm.Align(shm.WordSize+shm.Size(keySize), shm.WordSize), maxSmall)
	return perEntry + inLeaf + heap.RoundUp(largeSize(shm.Size(keySize), shm.Size(valueSize)))
}

func (c *Cursor) source(grows bool) offptr.Source {
	switch {
	case c.outside.Outside != nil:
		return c.outside
	case grows:
		return Growth(c.Effort)
	}
	return offptr.Source{Effort: c.Effort}
}

// Put gives the cursor's key the new value, in one step. It tries again for as long as only the
// key's neighbours change. If its value does, Put reports false, and the cursor has the new one.
func (c *Cursor) Put(g *offptr.Guard) (done bool, err error) {
	for splits := 0; ; {
		if c.canOverwrite() {
			done, err = c.tryOverwrite(g)
		} else if kept, bytes := c.kept(); c.mustSplit(kept, bytes) {
			err = c.split(g, splits)
			splits++
		} else {
			done, err = c.tryPut(g, kept, bytes)
		}
		if done || err != nil || !c.searchAgain(g) {
			return done, err
		}
	}
}

// canOverwrite reports whether the new leaf would differ from the old only in the bytes of one value.
func (c *Cursor) canOverwrite() bool {
	return c.found && c.Entries == 1<<c.Leaf.count()-1 && c.Leaf.extent(c.entry).shape() == c.next.extent
}

// tryOverwrite is tryPut for that case, in which the leaf is copied in one piece.
func (c *Cursor) tryOverwrite(g *offptr.Guard) (done bool, err error) {
	size, e := c.Leaf.size(), c.Leaf.extent(c.entry)
	if shm.Size(e.end()) > size || size < shm.Size(tagsAt) {
		fault.Corrupt("the entries of the leaf at %#x are out of place", c.Word.Block())
	}
	block, err := c.allocWithNext(g, size, false)
	if err != nil {
		return false, err
	}
	leaf := c.blankLeaf(block, size)
	copy(leaf.bytes[kindAt:size], c.Leaf.bytes[kindAt:size])
	shm.Copy(leaf.value(e), c.next.value())
	return c.exchange(g, MakeWord(c.Word.Depth(), c.Entries, block), c.next.large, c.large), nil
}

// kept returns the entries that a change of the cursor's key keeps, and their size.
func (c *Cursor) kept() (Mask, shm.Size) {
	kept := c.Entries
	if c.found {
		kept &^= 1 << c.entry
	}
	return kept, c.With(kept).Bytes()
}

func (c *Cursor) mustSplit(kept Mask, bytes shm.Size) bool {
	return !c.found && c.Index.IsFull(kept.Count(), bytes)
}

func (c *Cursor) split(g *offptr.Guard, failures int) error {
	g.DiscardBlock(c.next.reserved)
	c.next.reserved = 0
	return c.Index.Split(g, c.key, c.Effort, failures)
}

// Reserve follows NewValue. It allocates what Put will need unless the leaf grows meanwhile, for
// a caller that would rather fail before it fills the value in. It moves the cursor to the key.
func (c *Cursor) Reserve(g *offptr.Guard, k Key) (err error) {
	for splits := 0; err == nil; splits++ {
		c.Find(g, k)
		kept, bytes := c.kept()
		if c.mustSplit(kept, bytes) {
			err = c.split(g, splits)
			continue
		}
		c.next.reservedSize = c.sizeWithNext(kept, bytes)
		c.next.reserved, err = c.allocWithNext(g, c.next.reservedSize, c.grows(c.next.reservedSize))
		break
	}
	return err
}

func (c *Cursor) sizeWithNext(kept Mask, bytes shm.Size) shm.Size {
	return headerSize(kept.Count()+1) + bytes + c.next.extent.size()
}

// grows reports whether a new leaf of this size makes the table larger. A large entry has paid for that already.
func (c *Cursor) grows(size shm.Size) bool {
	return c.next.large == 0 && (c.Entries == 0 || size > c.Leaf.size())
}

// allocWithNext returns a block for the leaf that has the new entry.
func (c *Cursor) allocWithNext(g *offptr.Guard, size shm.Size, grows bool) (offptr.Ptr[offptr.Block], error) {
	if reserved := c.next.reserved; reserved != 0 {
		c.next.reserved = 0
		if size <= c.next.reservedSize {
			return reserved, nil
		}
		g.DiscardBlock(reserved)
	}
	largest := max(2*size, Roomy)
	if c.outside.Outside != nil {
		largest = c.largestCopy(c.Leaf)
	}
	return c.AllocAtLeast(g.AllocFrom, c.source(grows), size, largest)
}

// tryPut fails if the cell has changed.
func (c *Cursor) tryPut(g *offptr.Guard, kept Mask, bytes shm.Size) (done bool, err error) {
	before, ok := c.entriesBefore(g, kept)
	if !ok {
		return false, nil
	}
	size := c.sizeWithNext(kept, bytes)
	block, err := c.allocWithNext(g, size, c.grows(size))
	if err != nil {
		return false, err
	}
	w := c.beginLeaf(block, kept.Count()+1, size)
	w.copyPart(c.With(before))
	w.add(c.tag, c.next.extent, c.next.value(), c.key.Bytes)
	w.copyPart(c.With(kept &^ before))
	if !c.exchange(g, w.word(c.Word.Depth(), block), c.next.large, c.large) {
		return false, nil
	}
	if !c.found {
		g.Tally.AddKeys(1)
		c.Index.Inserted(c, g)
	}
	return true, nil
}

// entriesBefore returns those of the kept entries that come before the new one. It fails if the cell has changed.
func (c *Cursor) entriesBefore(g *offptr.Guard, kept Mask) (_ Mask, ok bool) {
	switch {
	case c.found:
		return kept.Below(c.entry), true
	case c.IsOrdered:
		return c.EntriesBelow(g, c.SpareSlot, &c.Place, c.key.Bytes)
	}
	return kept, true
}

// backoff is how many pauses the loser of a CAS makes, about a microsecond's worth. The winner's next changes then find the cell in its own cache.
const backoff = 64 * shm.Normal

// exchange makes the CAS that gives the cell another word, and with it links and unlinks a large
// entry, unless those are zero. If it fails, it discards the word's new leaf.
func (c *Cursor) exchange(g *offptr.Guard, to Word, newLarge, oldLarge offptr.Ptr[offptr.Block]) bool {
	linked, unlinked := offptr.Blocks{1: newLarge}, offptr.Blocks{1: oldLarge}
	keepsLeaf := to.Live() != 0 && c.Entries != 0 && to.Block() == c.Word.Block()
	if !keepsLeaf && to.Live() != 0 {
		linked[0] = to.Block()
	}
	if !keepsLeaf && c.Entries != 0 {
		unlinked[0] = c.Word.Block()
	}
	cas := func() bool { return c.Cell.CompareAndSwap(c.Word, to) }
	if keepsLeaf && oldLarge == 0 {
		return cas()
	}
	c.Cell.PrefetchToWrite() // so that this miss overlaps the guard's own
	if g.Exchange(linked, unlinked, cas) {
		return true
	}
	g.DiscardBlock(linked[0])
	if backoff > 0 {
		shm.Pause(backoff)
	}
	return false
}
