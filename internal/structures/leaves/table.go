package leaves

import (
	"math/rand/v2"
	"sync/atomic"

	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/offptr/chain"
	"github.com/casement/casement/internal/segment/heap"
	"github.com/casement/casement/internal/shm"
)

// Key orders entries. In a hash map its Order is the hash of its Bytes, and in an ordered map zero.
type Key = chain.Key

// Root begins the body of an object that is made of leaves.
type Root struct {
	seed     shm.Counter // of the hash; the object's creator chooses it
	tidiness shm.Word[tidiness]
	// noMergeBefore is a hint: zero, or a time until which a batch needs the empty cells that it has made.
	noMergeBefore shm.Word[shm.Instant]
}

// Init prepares a zeroed root that nobody else can see yet.
func (r *Root) Init() { r.seed.StoreRelease(shm.Tuned(rand.Uint64(), 0)) }

// Index leads from a key to its cell, and keeps the cells in proportion to the keys.
type Index interface {
	// Locate finds the cell of a key. It leaves EntrySlot alone.
	Locate(g *offptr.Guard, k Key, p *Place)
	// Seek is Locate for the cell in which the keys within a bound begin. It reports whether
	// further cells lie in that direction, and if so sets beyond to the bound at which the next
	// cell begins.
	Seek(g *offptr.Guard, from *Bound, p *Place, beyond *Bound) (more bool)
	// Count returns the number of keys.
	Count(c *Cursor, g *offptr.Guard) int

	// IsFull reports whether a leaf with so many entries, of so many bytes, must be split before it takes another.
	IsFull(entries int, bytes shm.Size) bool
	// Split makes an attempt to split the leaf of a key. failures is the number of attempts before
	// this attempt. Only a lack of memory is an error.
	Split(g *offptr.Guard, k Key, effort offptr.Effort, failures int) error
	// SplitBefore is Split for a leaf that need not be full. The leaf is to take a lesser key too,
	// and the split should fall between the two keys.
	SplitBefore(g *offptr.Guard, k Key, lesser []byte, effort offptr.Effort, failures int) error
	// Inserted follows the insertion of the cursor's key.
	Inserted(c *Cursor, g *offptr.Guard)
	// Deleted follows the deletion of some keys from the cell of k. left is the number of keys that
	// the cell still has.
	Deleted(c *Cursor, g *offptr.Guard, k Key, deleted, left int)
	// Shrink looks at about so many cells, and merges the sparse cells among them as far as there
	// is memory. It begins at a bound, moves that bound on, and reports whether any cell follows.
	Shrink(g *offptr.Guard, from *Bound, cells int) (more bool)

	// HasBlock is offptr.Hooks.Linked, and MoveBlock moves a block off the evacuation's pages if it
	// can. Both are for the index's own blocks. The block that MoveBlock is given is not protected.
	HasBlock(reader *offptr.Guard, block offptr.Ptr[offptr.Block]) bool
	MoveBlock(g *offptr.Guard, block offptr.Ptr[offptr.Block], from *heap.Evacuation) (moved bool)
}

// Table is an object of leaves as any process can read it, without having it open.
type Table struct {
	Mem    shm.Memory
	Heap   *heap.Heap
	Domain *offptr.Domain
	Index  Index
	// Ordered is nil unless IsOrdered.
	Ordered OrderedIndex
	// IsOrdered says that the keys are in the order of their bytes, and not of their hashes.
	IsOrdered bool
	// LeavesNoDead says that the deletion of a small entry copies the leaf if it can, so that its room is free at once.
	LeavesNoDead bool

	root            *Root
	seed, otherSeed uint64
	hasMetShortage  atomic.Bool
	tidying         tidyPass
}

// Init makes t a view of the table with this root.
func (t *Table) Init(domain *offptr.Domain, root *Root, index Index) {
	t.Mem, t.Heap, t.Domain, t.Index = domain.Mem, domain.Heap, domain, index
	t.root = root
	t.SetSeed(root.seed.Load())
}

// KeyOf returns the Key with these bytes and their order.
func (t *Table) KeyOf(key []byte) Key {
	if t.IsOrdered {
		return Key{Bytes: key}
	}
	return Key{Order: t.Hash(key), Bytes: key}
}

// MayMerge reports false while a batch has asked for sparse cells to be left alone. The merging is
// then left to Tidy.
func (t *Table) MayMerge() bool {
	until := t.root.noMergeBefore.Load()
	if until == 0 {
		return true
	}
	if left := until.Sub(shm.Now()); left > 0 && left <= keepSplitsFor { // a time further ahead means that the clock has been set back
		t.MarkUntidy()
		return false
	}
	t.root.noMergeBefore.CompareAndSwap(until, 0)
	return true
}

// HasMetShortage reports whether an allocation through this view has ever found no room.
func (t *Table) HasMetShortage() bool { return t.hasMetShortage.Load() }

// Growth is the source of the blocks that make a table larger. It keeps out of the heap's low zone.
// That zone is thus left for copies of leaves, by which a full segment gets back the room of
// deleted entries.
func Growth(effort offptr.Effort) offptr.Source {
	return offptr.Source{Zone: heap.OnlyHigh, Effort: effort}
}

// ForRecord takes the source of a commit's blocks, and returns the source for the commit's record.
// A record is soon freed, so it may lie anywhere.
func ForRecord(source offptr.Source) offptr.Source {
	source.Zone = heap.PreferHigh
	return source
}

// Recycles is offptr.Hooks.Recycles for a table. The simulator notices the use of a freed block,
// but not the use of a block that a guard keeps as a spare. So under the simulator only the
// scenarios about spares set Recycles.
var Recycles = !shm.Simulated

// EntrySlot is the hazard slot for the large entry that a cursor is at. The other slots are the
// index's.
const EntrySlot = offptr.Slots - 1

// OrderOf returns the order of the key of entry i.
func (t *Table) OrderOf(l Leaf, i int) uint64 {
	switch e := l.extent(i); {
	case t.IsOrdered:
		return 0
	case e&keyOutside != 0:
		return l.outsideOrder(e)
	default:
		return t.Hash(l.key(e))
	}
}

// KeyAt returns the bytes of the key of a live entry, in place. If the bytes lie in a large entry,
// KeyAt protects that entry in a slot, and fails if the cell has changed.
func (t *Table) KeyAt(g *offptr.Guard, slot int, p *Place, i int) (key []byte, ok bool) {
	e := p.Leaf.extent(i)
	if e&keyOutside == 0 {
		return p.Leaf.key(e), true
	}
	key, _, ok = t.open(g, slot, p, e)
	return key, ok
}

// OrderedIndex is what the Index of an ordered map offers in addition.
type OrderedIndex interface {
	// FindEnd finds the first cell in a direction that has entries, or an empty cell if no cell has
	// any. At some instant of the call, that cell had the word in p and all cells before it were
	// empty. FindEnd returns the number of those empty cells.
	FindEnd(g *offptr.Guard, d Direction, p *Place) (passed int)
}
