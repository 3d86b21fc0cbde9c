package leaves

// A walk visits the entries of one leaf in the order of their keys, and then seeks the bound at
// which the next cell begins. Its bound only moves on, so whatever is split or merged meanwhile, it
// visits once each key that stays. It rereads the cell before each visit, and if that has changed
// seeks again, from the last key. So it shows no value that was replaced before the last visit ended.

import (
	"bytes"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/shm"
)

// Direction is that of a walk. Only an ordered map can be walked down.
type Direction uint8

// The directions.
const (
	Up          Direction = iota // the keys that are at least the bound's
	Down                         // the keys that are less
	DownFromEnd                  // all keys
)

// Bound is the keys that a walk has yet to visit.
type Bound struct {
	Key
	Direction Direction
}

// set copies the key.
func (b *Bound) set(k Key, d Direction) {
	b.Order, b.Bytes, b.Direction = k.Order, reuse(b.Bytes, k.Bytes), d
}

// SetFence makes b the bound at which a walk in a direction goes on beyond a fence between two cells.
func (b *Bound) SetFence(fence Key, d Direction) { b.set(fence, min(d, Down)) }

// pass leaves a key behind.
func (b *Bound) pass(k Key) {
	b.SetFence(k, b.Direction)
	if b.Direction == Up {
		b.Bytes = append(b.Bytes, 0)
	}
}

// walk is a cursor's room for walking.
type walk struct {
	from, beyond Bound
	sorted       [liveBits]sortedEntry
}

// sortedEntry is a live entry of the cursor's leaf.
type sortedEntry struct {
	order uint64
	index int
}

// Visitor is shown a key and its value, in place, and reports whether to go on. If it does, it must
// not have used the walk's guard or cursor. If not, the walk touches neither again.
type Visitor = func(k Key, value []byte) bool

// Walk visits the keys within a bound, in its direction.
func (c *Cursor) Walk(g *offptr.Guard, from Bound, visit Visitor) {
	c.from.set(from.Key, from.Direction)
	for {
		more := c.Index.Seek(g, &c.from, &c.Place, &c.beyond)
		switch c.walkLeaf(g, visit) {
		case stopped:
			return
		case finished:
			if !more {
				return
			}
			c.from, c.beyond = c.beyond, c.from
		case changed:
		}
	}
}

// leafEnd is why the walk of one leaf has ended.
type leafEnd uint8

const (
	finished leafEnd = iota
	stopped
	changed
)

func (c *Cursor) walkLeaf(g *offptr.Guard, visit Visitor) leafEnd {
	due, ok := c.entriesWithin(g, &c.from)
	if !ok {
		return changed
	}
	isUp := c.from.Direction == Up
	var last Key // in the leaf, which stays protected
	for visited := range due {
		next := due[visited]
		if !isUp {
			next = due[len(due)-1-visited]
		}
		key, ok := c.moveTo(g, next.index)
		if !ok && visited > 0 {
			c.from.pass(last)
		}
		if !ok {
			return changed
		}
		c.key = Key{Order: next.order, Bytes: key}
		if c.IsOrdered && visited > 0 && (bytes.Compare(last.Bytes, key) < 0) != isUp {
			fault.Corrupt("the keys of the leaf at %#x are out of order", c.Word.Block())
		}
		if !visit(c.key, c.value) {
			return stopped
		}
		last = c.key
		if c.large != 0 { // whose slot is about to be used again
			c.keyCopy = reuse(c.keyCopy, key)
			last.Bytes = c.keyCopy
		}
		if c.hasChanged(g) {
			c.from.pass(last)
			return changed
		}
	}
	return finished
}

// entriesWithin returns the live entries that are within a bound, with their keys rising. It fails if the cell has changed.
func (c *Cursor) entriesWithin(g *offptr.Guard, b *Bound) (_ []sortedEntry, ok bool) {
	if !c.IsOrdered {
		return c.sortByOrder(g, b.Key)
	}
	entries := c.Entries
	if b.Direction != DownFromEnd {
		below, ok := c.EntriesBelow(g, c.SpareSlot, &c.Place, b.Bytes)
		if !ok {
			return nil, false
		}
		if b.Direction == Up {
			entries &^= below
		} else {
			entries = below
		}
	}
	sorted := c.sorted[:0]
	for ; entries != 0; entries = entries.Rest() {
		sorted = append(sorted, sortedEntry{index: entries.First()})
	}
	return sorted, true
}

// EntriesBelow returns the live entries of an ordered map's leaf whose keys are less than key. It
// may use a hazard slot, and fails if the cell has changed.
func (t *Table) EntriesBelow(g *offptr.Guard, slot int, p *Place, key []byte) (below Mask, ok bool) {
	for unknown := p.Entries; unknown != 0; {
		middle := (unknown &^ unknown.Below((unknown.First()+unknown.Last())/2)).First()
		other, ok := t.KeyAt(g, slot, p, middle)
		if !ok {
			return 0, false
		}
		if bytes.Compare(other, key) < 0 {
			below |= unknown.Below(middle + 1)
			unknown &^= below
		} else {
			unknown = unknown.Below(middle)
		}
	}
	return below, true
}

// sortByOrder is entriesWithin for a hash map, whose leaves are in no order.
func (c *Cursor) sortByOrder(g *offptr.Guard, from Key) (_ []sortedEntry, ok bool) {
	sorted := c.sorted[:0]
	for rest := c.Entries; rest != 0; rest = rest.Rest() {
		e := sortedEntry{c.OrderOf(c.Leaf, rest.First()), rest.First()}
		if e.order == from.Order {
			key, ok := c.KeyAt(g, c.SpareSlot, &c.Place, e.index)
			if !ok {
				return nil, false
			}
			if bytes.Compare(key, from.Bytes) < 0 {
				continue
			}
		} else if e.order < from.Order {
			continue
		}
		at := len(sorted)
		sorted = sorted[:at+1]
		for ; at > 0 && sorted[at-1].order >= e.order; at-- {
			if sorted[at-1].order == e.order {
				isLess, ok := c.hasLesserBytes(g, sorted[at-1].index, e.index)
				if !ok {
					return nil, false
				}
				if isLess {
					break
				}
			}
			sorted[at] = sorted[at-1]
		}
		sorted[at] = e
	}
	return sorted, true
}

// hasLesserBytes compares the keys of two entries. It fails if the cell has changed.
func (c *Cursor) hasLesserBytes(g *offptr.Guard, i, j int) (isLess, ok bool) {
	first, firstOK := c.KeyAt(g, c.SpareSlot, &c.Place, i)
	second, secondOK := c.KeyAt(g, EntrySlot, &c.Place, j)
	shm.Step(shm.Plain)
	return bytes.Compare(first, second) < 0, firstOK && secondOK
}

// CountFrom returns how many of the live entries at the cursor's place are at least a key. It fails if the cell has changed.
func (c *Cursor) CountFrom(g *offptr.Guard, from Key) (n int, ok bool) {
	entries, ok := c.entriesWithin(g, &Bound{Key: from})
	return len(entries), ok
}

// Count returns the number of keys.
func (c *Cursor) Count(g *offptr.Guard) int { return c.Index.Count(c, g) }
