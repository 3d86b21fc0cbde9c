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

// MaxKey returns the most bytes that a key may have. An ordered map's keys may have one more word,
// for the end marks of its strings.
func (t *Table) MaxKey() int {
	if t.IsOrdered {
		return chain.MaxKey + shm.WordSize
	}
	return chain.MaxKey
}

// NewValue returns room for the value that Put will give a key. It is aligned to a word, and not zeroed.
func (c *Cursor) NewValue(g *offptr.Guard, k Key, size shm.Size) ([]byte, error) {
	if shm.Size(len(k.Bytes))+size > maxSmall {
		return c.NewLargeValue(g, k, size)
	}
	c.next.extent, c.next.large, c.next.reserved = smallShape(k.Bytes, size), 0, 0
	return c.next.value(), nil
}

// NewLargeValue is NewValue for an entry that is to have a block of its own, whatever its size.
func (c *Cursor) NewLargeValue(g *offptr.Guard, k Key, size shm.Size) ([]byte, error) {
	if err := c.requireKeyFits(k.Bytes); err != nil {
		return nil, err
	}
	block, room, err := c.newLarge(g, c.sourceOfLarge(size), k.Bytes, size)
	if err != nil {
		return nil, err
	}
	c.setNextLarge(block, k.Bytes)
	return room, nil
}

func (t *Table) requireKeyFits(key []byte) error {
	if len(key) > t.MaxKey() {
		return fmt.Errorf("%w: a key of %d bytes is over the limit of %d", fs.ErrInvalid, len(key), chain.MaxKey)
	}
	return nil
}

func (c *Cursor) sourceOfLarge(size shm.Size) offptr.Source {
	source := c.source(true)
	if size > c.Mem.Size()/4 { // such a value may need all of the heap
		source.Zone = heap.PreferHigh
	}
	return source
}

// setNextLarge makes a large entry the cursor's next entry.
func (c *Cursor) setNextLarge(block offptr.Ptr[offptr.Block], key []byte) {
	next := &c.next
	next.extent, next.large, next.reserved, next.words[0] = largeShape(key), block, 0, uint64(block)
	if next.extent&keyOutside != 0 {
		next.words[1] = c.KeyOf(key).Order
	}
}

// smallShape and largeShape return the extent of an entry, without its start.
func smallShape(key []byte, valueSize shm.Size) extent {
	return extent(len(key)<<8) | extent(valueSize)
}

func largeShape(key []byte) extent {
	if shm.WordSize+len(key) > maxSmall {
		return isLarge | keyOutside | 2*shm.WordSize
	}
	return isLarge | smallShape(key, shm.WordSize)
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
// key's neighbours change. If the key's own value changes, Put reports false, and Current then
// returns the changed value.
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

// canOverwrite reports whether the new leaf would differ from the old leaf only in the bytes of one
// value.
func (c *Cursor) canOverwrite() bool {
	return c.found && c.Entries == 1<<c.Leaf.count()-1 && c.Leaf.extent(c.entry).shape() == c.next.extent
}

// tryOverwrite is tryPut for when canOverwrite is true.
func (c *Cursor) tryOverwrite(g *offptr.Guard) (done bool, err error) {
	w, err := c.overwrittenLeaf(g)
	return err == nil && c.exchange(g, w, c.next.large, c.large), err
}

// overwrittenLeaf copies the leaf in one piece, replaces the one value, and returns the word that
// links the copy. canOverwrite must be true.
func (c *Cursor) overwrittenLeaf(g *offptr.Guard) (Word, error) {
	size, e := c.Leaf.size(), c.Leaf.extent(c.entry)
	if shm.Size(e.end()) > size || size < shm.Size(tagsAt) {
		fault.Corrupt("the entries of the leaf at %#x are out of place", c.Word.Block())
	}
	block, err := c.allocWithNext(g, size, false)
	if err != nil {
		return 0, err
	}
	leaf := c.blankLeaf(block, size)
	copy(leaf.bytes[kindAt:size], c.Leaf.bytes[kindAt:size])
	shm.Copy(leaf.value(e), c.next.value())
	return MakeWord(c.Word.Depth(), c.Entries, block), nil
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
	c.requireSplitsEnd(failures)
	g.DiscardBlock(c.next.reserved)
	c.next.reserved = 0
	return c.Index.Split(g, c.key, c.Effort, failures)
}

// requireSplitsEnd keeps a damaged index from declining a split for ever. Other calls cannot make
// nearly so many attempts fail, since each attempt makes them wait longer for it.
func (c *Cursor) requireSplitsEnd(failures int) {
	const most = 1 << 20
	if failures > most {
		fault.Corrupt("the leaf at %#x cannot be split", c.Word.Block())
	}
}

// Reserve follows NewValue, for a caller that would rather fail before it fills the value in. It
// allocates the leaf that Put will need, which is enough unless the leaf grows meanwhile. It moves
// the cursor to the key.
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

// grows reports whether a new leaf of this size makes the table larger. For a large entry it
// reports false, since the entry's own block has counted as the growth.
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
	return c.AllocAtLeast(g, c.source(grows), size, largest)
}

// tryPut makes one attempt to link a leaf with the kept entries and the new entry. It fails if the
// cell has changed.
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
	w.copySubset(c.With(before))
	w.add(c.tag, c.next.extent, c.next.value(), c.key.Bytes)
	w.copySubset(c.With(kept &^ before))
	if !c.exchange(g, w.word(c.Word.Depth(), block), c.next.large, c.large) {
		return false, nil
	}
	if !c.found {
		g.Tally.AddKeys(1)
		c.Index.Inserted(c, g)
	}
	return true, nil
}

// entriesBefore returns the kept entries that come before the new entry. It fails if the cell has
// changed.
func (c *Cursor) entriesBefore(g *offptr.Guard, kept Mask) (_ Mask, ok bool) {
	switch {
	case c.found:
		return kept.Below(c.entry), true
	case c.IsOrdered:
		return c.EntriesBelow(g, c.SpareSlot, &c.Place, c.key.Bytes)
	}
	return kept, true
}

// backoff is for how many units of shm.Spin the loser of a CAS stays away: about a microsecond. The
// winner's next changes then find the cell in its own processor's cache.
const backoff = 64 * shm.Normal

// exchange makes the CAS that gives the cell another word. The same CAS links newLarge and unlinks
// oldLarge, unless they are zero. If the CAS fails, exchange discards the word's new leaf, and
// settles the cell.
func (c *Cursor) exchange(g *offptr.Guard, to Word, newLarge, oldLarge offptr.Ptr[offptr.Block]) (done bool) {
	newLeaf, oldLeaf := c.leafChange(to)
	cas := func() bool { return c.Cell.CompareAndSwap(c.Word, to) }
	if newLeaf|oldLeaf|oldLarge == 0 {
		done = cas()
	} else {
		c.Cell.PrefetchToWrite() // so that this cache miss overlaps the misses on the guard
		done = g.Exchange(offptr.Blocks{newLeaf, newLarge}, offptr.Blocks{oldLeaf, oldLarge}, cas)
	}
	if done {
		return true
	}
	g.DiscardBlock(newLeaf)
	if backoff > 0 {
		shm.Spin(backoff)
	}
	offptr.Settle(g, c.Cell)
	return false
}
