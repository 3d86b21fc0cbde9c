// Package delayed is an ordered map of byte strings by the times at which they are due. Entries come and go only by commits,
// in which the structure can change words of its own. Package offptr has the argument for commits.
//
// Invariant: the root's counts differ by the number of entries, and no entry is due before the root's earliest time.
//
// Each commit stages the count of the entries that have entered, before it reads the earliest time. So commits take effect
// one after another, and each can keep the root true. A commit that finds nothing due corrects an earliest time that is too
// low.
package delayed

import (
	"encoding/binary"
	"math"
	"sync/atomic"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/segment/heap"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/leaves"
	"github.com/casement/casement/internal/structures/skiplist"
)

// Root lies in a structure's root.
type Root struct {
	// Earliest is Never if the map is known to be empty. Commits write it, and the next two fields.
	Earliest      shm.Word[shm.Instant]
	entered, left shm.Counter // the entries ever put into the map, and taken out
	serial        shm.Counter // makes the keys distinct; each key's maker increments it
	tree          skiplist.Root
}

// Never is later than every entry.
const Never shm.Instant = math.MaxInt64

// A key is the time at which its entry is due and then a serial number, both big-endian.
const keySize = 2 * shm.WordSize

func dueOf(key []byte) shm.Instant {
	if len(key) != keySize || key[0] > math.MaxInt8 {
		fault.Corrupt("a delayed message has the impossible key %.32x", key)
	}
	return shm.Instant(binary.BigEndian.Uint64(key))
}

// Init makes an empty map in zeroed memory.
func (r *Root) Init() {
	r.Earliest.StoreRelease(Never)
	r.tree.Init()
}

// Entered returns how many entries there have ever been.
func (r *Root) Entered(g *offptr.Guard) int { return int(offptr.Read(g, &r.entered)) }

// Left returns how many entries have been taken.
func (r *Root) Left(g *offptr.Guard) int { return int(offptr.Read(g, &r.left)) }

// Settle returns when each commit that had staged a batch has been decided.
func (r *Root) Settle(g *offptr.Guard) { offptr.Settle(g, &r.entered) }

// Map is a map as any process can use it. Its methods, and those of its batches and cursors, need all of a guard's hazard slots.
type Map struct {
	Root   *Root
	Domain *offptr.Domain
	table  atomic.Pointer[leaves.Table] // made when first needed
}

// Table returns the map's leaves.
func (m *Map) Table() *leaves.Table {
	if m.table.Load() == nil {
		m.table.CompareAndSwap(nil, skiplist.NewTable(m.Domain, &m.Root.tree))
	}
	return m.table.Load()
}

// IsBlock reports whether a block is a map's. Where a leaf has its kind, the queue's other blocks have an aligned offset or
// zero.
func IsBlock(mem shm.Memory, block offptr.Ptr[offptr.Block]) bool {
	return leaves.KindOf(mem, block)%16 != 0
}

// Mover moves the map's blocks, and none of the structure's other blocks.
func (m *Map) Mover() object.Mover { return mover{m.Table()} }

type mover struct{ *leaves.Table }

func (m mover) CanMove(b heap.Block) bool { return IsBlock(m.Mem, offptr.Ptr[offptr.Block](b.At)) }

// Walk visits the entries in a direction, until visit returns false.
func (m *Map) Walk(g *offptr.Guard, d leaves.Direction, visit func(due shm.Instant, value []byte) bool) {
	defer clearHazards(g, offptr.Slots)
	m.Table().NewCursor().Walk(g, leaves.Bound{Direction: d}, func(k leaves.Key, value []byte) bool { return visit(dueOf(k.Bytes), value) })
}

func clearHazards(g *offptr.Guard, below int) {
	for slot := range below {
		g.ClearHazard(slot)
	}
}

// CountNotDue returns how many of a map's entries are not due. It counts from each end in turn, and gives up if it finds
// effort entries at both ends.
func (m *Map) CountNotDue(g *offptr.Guard, entries int, now shm.Instant, effort int) int {
	if entries == 0 {
		return 0
	}
	countWhile := func(d leaves.Direction, isDue bool) (n int) {
		m.Walk(g, d, func(due shm.Instant, _ []byte) bool {
			if due <= now != isDue {
				return false
			}
			n++
			return n < min(effort, entries)
		})
		return n
	}
	if due := countWhile(leaves.Up, true); due < effort {
		return entries - due
	}
	if notDue := countWhile(leaves.DownFromEnd, false); notDue < effort {
		return notDue
	}
	return object.Unknown
}

// Audit claims the map's blocks, shows each value to verify, and compares the entries with what the root says of them.
func (m *Map) Audit(a *object.Audit, g *offptr.Guard, verify func(value []byte)) {
	skiplist.AuditTable(m.Table(), a, g)
	left, entered, earliest := m.Root.Left(g), m.Root.Entered(g), offptr.Read(g, &m.Root.Earliest)
	entries, first := 0, Never
	m.Walk(g, leaves.Up, func(due shm.Instant, value []byte) bool {
		verify(value)
		entries, first = entries+1, min(first, due)
		return true
	})
	if m.Root.Left(g) == left && m.Root.Entered(g) == entered && (entries != entered-left || first < earliest) {
		fault.Corrupt("it has %d delayed messages from the time %d on, and says %d from %d on", entries, first, entered-left, earliest)
	}
}
