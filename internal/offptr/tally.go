package offptr

// A tallied domain knows how many bytes it has linked, exactly, whoever has died.
//
// Each guard has a Tally, which only its owner writes. A block is added by the guard that
// links it, and subtracted by the one that retires it.
//
// Invariant: while no guard is linking or unlinking, the tallies add up to the linked blocks.
//
// The owner copies its totals aside before it announces such a step, and sets them to that copy
// plus the step's effect before it clears the intent. An adopter that finds the intent reads the
// effect from the block's state, and does the same. Setting, unlike adding, can be repeated.

import (
	"github.com/casement/casement/internal/segment/heap"
	"github.com/casement/casement/internal/shm"
)

// Tallier is what a structure must supply for its domain to be tallied.
type Tallier interface {
	// IsElement reports whether a block, which is filled in and protected, counts as one of the
	// structure's elements. The answer for a block must never change.
	IsElement(env *Env, block Ptr[Block]) bool
}

// Tally follows the Record of each guard in a tallied domain. Its totals may be negative.
type Tally struct {
	bytes, elements             shm.Counter
	bytesBefore, elementsBefore shm.Counter // those, before the step that an intent names
	// Events are for the structure to count with.
	Events [4]shm.Counter
}

// Totals is the weight of some blocks.
type Totals struct {
	Bytes    int64 // as the heap rounds them
	Elements int64
}

// Plus returns the sum.
func (t Totals) Plus(u Totals) Totals { return Totals{t.Bytes + u.Bytes, t.Elements + u.Elements} }

// Totals returns what the guard has linked, less what it has retired.
func (t *Tally) Totals() Totals { return Totals{int64(t.bytes.Load()), int64(t.elements.Load())} }

// GuardSize returns the size of each of the domain's guards.
func (d *Domain) GuardSize() shm.Size {
	if d.Tallier == nil {
		return shm.SizeOf[Record]()
	}
	return shm.SizeOf[Record]() + shm.SizeOf[Tally]()
}

// TallyOf returns the tally of a guard, or nil if the domain keeps none.
func (d *Domain) TallyOf(guard Ptr[Record]) *Tally {
	if d.Tallier == nil {
		return nil
	}
	return shm.At[Tally](d.Mem, guard.Offset().Plus(shm.SizeOf[Record]()))
}

// Sum adds up the tallies, one after another, and counts the guards.
func (d *Domain) Sum() (sum Totals, guards int64) {
	for at := range d.Guards.All(d.Mem) {
		sum = sum.Plus(d.TallyOf(at).Totals())
		guards++
	}
	return sum, guards
}

// Weigh returns what a protected block adds to a tally.
func (d *Domain) Weigh(block Ptr[Block]) Totals {
	_, size := d.Heap.Lookup(block.Offset())
	if d.Tallier.IsElement(d.Env, block) {
		return Totals{int64(size), 1}
	}
	return Totals{int64(size), 0}
}

// beginStep precedes the intent to link or unlink.
func (t *Tally) beginStep() {
	t.bytesBefore.StoreRelease(t.bytes.Load())
	t.elementsBefore.StoreRelease(t.elements.Load())
}

// The effects of a step on a tally, in units of its block.
const (
	added   = 1
	removed = -1
)

// endStep precedes the clearing of that intent.
func (g *Guard) endStep(block Ptr[Block], effect int64) {
	t, weight := g.Tally, g.domain.Weigh(block)
	t.bytes.StoreRelease(t.bytesBefore.Load() + uint64(effect*weight.Bytes))
	t.elements.StoreRelease(t.elementsBefore.Load() + uint64(effect*weight.Elements))
}

// endAdoptedStep is endStep for an intent that has been resolved. A block with the linking flag
// counts as added even if it never was linked, since the adopter has then retired it.
func (g *Guard) endAdoptedStep(i *intent, value heap.Intent) {
	var effect int64
	switch {
	case i == &g.allocating && value&linking != 0:
		effect = added
	case i != &g.unlinking:
		return
	}
	block := blockOf(value)
	if state, _ := g.domain.Heap.Lookup(block.Offset()); state == g.state(heap.Retired) {
		effect += removed
	}
	g.endStep(block, effect)
}
