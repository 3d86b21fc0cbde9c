package leaves

import (
	"bytes"

	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/shm"
)

// Cursor is one call's place in a table: a key, and the key's entry if there is one. The hazards of
// the call's guard protect that entry until the cursor is moved. A per-call context keeps its
// cursor between calls, to reuse the buffers.
type Cursor struct {
	*Table
	Place
	// Effort is how hard a store tries to get the memory that it cannot do without.
	Effort offptr.Effort
	// IsDraining says that the leaf's other keys are next to go, so that copying or merging it would be wasted.
	IsDraining bool
	// Countdown is for the index, which counts in it the changes or calls until some periodic work
	// is due.
	Countdown int

	key   Key
	tag   byte
	found bool
	entry int                      // in the leaf, if found
	value []byte                   // in place
	large offptr.Ptr[offptr.Block] // the block of a large entry, or zero

	next     newEntry
	outside  offptr.Source // names the pages to keep off, while the cursor moves an entry
	keyCopy  []byte
	oldValue []byte // a copy of a small value that a change is to replace
	walk
}

// NewCursor returns a cursor that is nowhere yet.
func (t *Table) NewCursor() *Cursor { return &Cursor{Table: t, Effort: offptr.Reclaim} }

// Find moves to a key, and returns its value, in place. It ignores k.Order, and keeps k.Bytes
// without copying them.
func (c *Cursor) Find(g *offptr.Guard, k Key) (value []byte, found bool) {
	hash := c.Hash(k.Bytes)
	c.key, c.tag = Key{Bytes: k.Bytes}, byte(hash)
	if !c.IsOrdered {
		c.key.Order = hash
	}
	c.search(g)
	c.keepEntry(g)
	return c.value, c.found
}

// Key returns the key that the cursor is at.
func (c *Cursor) Key() Key { return c.key }

// Current returns the value that the key had when the cursor last looked, in place.
func (c *Cursor) Current() (value []byte, found bool) { return c.value, c.found }

// Block returns the block in which the current value lies.
func (c *Cursor) Block() offptr.Ptr[offptr.Block] {
	if c.large != 0 {
		return c.large
	}
	return c.Word.Block()
}

// search finds the cursor's key. It protects a large entry in the spare slot.
func (c *Cursor) search(g *offptr.Guard) {
	for {
		c.Index.Locate(g, c.key, &c.Place)
		if c.searchLeaf(g) {
			return
		}
	}
}

// searchLeaf looks for the cursor's key in the leaf at the cursor's place. It fails if the cell has
// changed.
func (c *Cursor) searchLeaf(g *offptr.Guard) (ok bool) {
	for candidates := c.Leaf.tagged(c.Entries, c.tag); candidates != 0; candidates = candidates.Rest() {
		i := candidates.First()
		if e := c.Leaf.extent(i); e&keyOutside == 0 && !bytes.Equal(c.Leaf.key(e), c.key.Bytes) {
			continue
		}
		key, ok := c.moveTo(g, i)
		if !ok || c.large == 0 || bytes.Equal(key, c.key.Bytes) {
			return ok
		}
	}
	c.found, c.value, c.large = false, nil, 0
	return true
}

// moveTo moves to a live entry of the leaf and returns its key, in place. It fails if the cell has changed.
func (c *Cursor) moveTo(g *offptr.Guard, i int) (key []byte, ok bool) {
	e := c.Leaf.extent(i)
	c.found, c.entry = true, i
	if e&isLarge == 0 {
		c.value, c.large = c.Leaf.value(e), 0
		return c.Leaf.key(e), true
	}
	key, c.value, ok = c.open(g, c.SpareSlot, &c.Place, e)
	c.large = c.Leaf.link(e)
	return key, ok
}

// keepEntry protects the current large entry, if any, from the searches that follow.
func (c *Cursor) keepEntry(g *offptr.Guard) {
	if c.large != 0 {
		g.CopyHazard(EntrySlot, c.large)
	}
}

// searchAgain follows a failed CAS. It reports whether the key still has the same value, in which
// case only its neighbours have changed.
func (c *Cursor) searchAgain(g *offptr.Guard) (isSame bool) {
	wasFound, oldValue, oldLarge := c.found, c.value, c.large
	if wasFound && oldLarge == 0 {
		shm.Step(shm.Plain)
		c.oldValue = append(c.oldValue[:0], oldValue...)
		oldValue = c.oldValue
	}
	c.search(g)
	isSame = c.found == wasFound && (oldLarge != 0 && c.large == oldLarge || bytes.Equal(c.value, oldValue))
	c.keepEntry(g)
	return isSame
}

// FindOrder moves to a key of a hash map that has this order, if there is one.
func (c *Cursor) FindOrder(g *offptr.Guard, order uint64) (value []byte, found bool) {
search:
	for {
		c.Index.Locate(g, Key{Order: order}, &c.Place)
		for candidates := c.Leaf.tagged(c.Entries, byte(order)); candidates != 0; candidates = candidates.Rest() {
			if c.OrderOf(c.Leaf, candidates.First()) != order {
				continue
			}
			key, ok := c.moveTo(g, candidates.First())
			if !ok {
				continue search
			}
			c.key = Key{Order: order, Bytes: key}
			c.Hold(g)
			return c.value, true
		}
		return nil, false
	}
}

// Hold prepares a cursor that a walk has stopped at an entry for deleting that entry. It
// copies the key, and protects a large entry.
func (c *Cursor) Hold(g *offptr.Guard) {
	c.keyCopy = reuse(c.keyCopy, c.key.Bytes)
	c.key.Bytes, c.tag = c.keyCopy, c.Leaf.tag(c.entry)
	c.keepEntry(g)
}

// reuse copies b into a buffer. It drops the buffer first if an earlier use has made it very large.
func reuse(buffer, b []byte) []byte {
	const kept = 64 << 10
	if cap(buffer) > kept && len(b) <= kept {
		buffer = nil
	}
	return append(buffer[:0], b...)
}

// NextKeyInLeaf returns, in place, the short key that follows the cursor's key in its leaf, or nil.
func (c *Cursor) NextKeyInLeaf() []byte {
	later := c.Entries &^ c.Entries.Below(c.entry+1)
	if later == 0 {
		return nil
	}
	return c.Leaf.key(c.Leaf.extent(later.First()))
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
