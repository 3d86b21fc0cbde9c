package offptr

import (
	"iter"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/segment/heap"
)

// GuardOf returns the guard that a block's state names. The result means nothing for a loose block.
func GuardOf(state heap.State) Ptr[Record] { return Ptr[Record](state.Guard()) }

// GuardSet returns the places of the domain's guards.
func (d *Domain) GuardSet() map[Ptr[Record]]bool {
	guards := map[Ptr[Record]]bool{}
	for at := range d.Guards.All(d.Mem) {
		guards[at] = true
	}
	return guards
}

// Hazards yields what the domain's guards protect just now, the blocks that they are filling in included.
func (d *Domain) Hazards() iter.Seq[Ptr[Block]] {
	return func(yield func(Ptr[Block]) bool) {
		for _, r := range d.Guards.All(d.Mem) {
			for _, block := range r.appendProtected(nil) {
				if !yield(block) {
					return
				}
			}
		}
	}
}

// Activity calls inFlight with each block that an intent or a commit names, and returns a number
// that changes whenever one of the domain's blocks is linked, unlinked or freed.
func (d *Domain) Activity(inFlight func(Ptr[Block])) (sum uint64) {
	note := func(value heap.Intent) {
		if value != 0 {
			sum += uint64(value) << 20 // shifted, so that a few counts cannot cancel it out
			inFlight(blockOf(value))
		}
	}
	for at, r := range d.Guards.All(d.Mem) {
		for _, i := range r.intents() {
			note(i.Load())
		}
		if !d.isPool {
			sum += uint64(d.peekAtCommit(at, func(block Ptr[Block]) { note(heap.Intent(block)) }))
		}
		sum += uint64(r.activity.Load())
	}
	return sum
}

// Retired yields each retired block with its guard. It is for an audit, and abandons
// the operation if it finds a guard that was released in the middle of a step.
func (d *Domain) Retired() iter.Seq2[Ptr[Block], Ptr[Record]] {
	return func(yield func(Ptr[Block], Ptr[Record]) bool) {
		for at, r := range d.Guards.All(d.Mem) {
			for _, i := range r.intents() {
				if i.Load() != 0 && r.owner.Load() == 0 {
					fault.Corrupt("the guard at %#x was released in the middle of a step", at)
				}
			}
			for block := range d.retiredFrom(r.retired.Load()) {
				if !yield(block, at) {
					return
				}
			}
		}
	}
}

// Live yields the domain's live blocks, each protected in slot 0 of reader. It leaves out the blocks that their makers
// are still filling in. It goes by the heap, so it needs no knowledge of how the blocks are linked.
func (d *Domain) Live(reader *Guard) iter.Seq[Ptr[Block]] {
	return func(yield func(Ptr[Block]) bool) {
		guards := d.GuardSet()
		for b := range d.Heap.AllBlocks() {
			block, maker := Ptr[Block](b.At), GuardOf(b.State)
			if b.State.Status() != heap.Live || !guards[maker] {
				continue
			}
			reader.SetHazard(0, block)
			state, _ := d.Heap.LookupUnprotected(b.At)
			if state != b.State || maker.Deref(d.Mem).isAllocating(block) {
				continue
			}
			if !yield(block) {
				return
			}
		}
	}
}
