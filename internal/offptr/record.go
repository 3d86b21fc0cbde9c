package offptr

import (
	"github.com/casement/casement/internal/segment/heap"
	"github.com/casement/casement/internal/segment/peer"
	"github.com/casement/casement/internal/shm"
)

// Slots is the number of blocks that a guard can protect. Scans read them in
// rising order, so a protected block may be copied to a higher slot, but not to a lower slot.
const Slots = 4

// blocksPerStep is how many blocks one CAS can link, and how many it can unlink.
const blocksPerStep = 2

// Record is a guard in the segment. Its maker writes next and object before listing it. Anyone may take owner by CAS,
// from zero or from a peer that is gone, and only the owner writes the other fields.
type Record struct {
	// commitHazard protects a commit's record. It lies where other blocks have their Block, which a guard needs only
	// when its object has been removed.
	commitHazard Link[Block]

	next     Link[Record]      // in the domain's list
	object   Link[Block]       // the directory entry of its object; zero in a pool's guard
	owner    shm.Word[peer.ID] // zero if nobody has it
	retired  Link[Block]       // the first of the blocks that it has unlinked and not yet freed
	_        uint64
	freeing  intent             // a block being taken off the retired list, or an orphan being put on it
	activity shm.Word[activity] // see step.go

	hazards    [Slots]Link[Block]
	allocating [blocksPerStep]intent // blocks being filled in and linked; these intents also protect their blocks
	unlinking  [blocksPerStep]intent // blocks being unlinked and retired
}

// objectRecord is a guard of an object. A pool's guard is only the Record.
type objectRecord struct {
	Record
	span   shm.Word[pageSpan] // the pages in which the guard has ever allocated
	commit Link[commitRecord] // the commit that its owner is making, if any
	tally  Tally
	_      [5]uint64
}

// ObjectGuardSize is the size of a guard of an object.
const ObjectGuardSize = heap.ReserveSize

// intent names the block on which a guard's owner is in the middle of a step, or is zero.
type intent = shm.Word[heap.Intent]

// linking, in an allocating intent, says that the block is filled in and may have been linked.
const linking heap.Intent = 1

func blockOf(i heap.Intent) Ptr[Block] { return Ptr[Block](i &^ linking) }

// pageSpan is a range of pages: the first in the high half, and one past the last in
// the low half. Zero is empty.
type pageSpan uint64

func (s pageSpan) first() heap.Page { return heap.Page(s >> 32) }
func (s pageSpan) end() heap.Page   { return heap.Page(uint32(s)) }

// with returns the least span that has s and p.
func (s pageSpan) with(p heap.Page) pageSpan {
	if s == 0 {
		return pageSpan(p<<32 | (p + 1))
	}
	return pageSpan(min(s.first(), p)<<32 | max(s.end(), p+1))
}

// visiting, in a guard's owner word, says that the owner is only recovering the object, and does not have it open.
const visiting peer.ID = 1 << 62

// Owner returns the peer that has the guard, or zero.
func (r *Record) Owner() peer.ID { return r.owner.Load() &^ visiting }

// Opener is Owner, but zero for a peer that does not have the object open.
func (r *Record) Opener() peer.ID {
	if owner := r.owner.Load(); owner&visiting == 0 {
		return owner
	}
	return 0
}

// Object returns the directory entry of the guard's object.
func (r *Record) Object() Ptr[Block] { return r.object.Load() }

// SetHazard protects block in a slot. The caller must then make sure that the
// block was still linked.
func (r *Record) SetHazard(slot int, block Ptr[Block]) { r.hazards[slot].Store(block) }

// Hazard returns what a slot protects.
func (r *Record) Hazard(slot int) Ptr[Block] { return r.hazards[slot].Load() }

// ClearHazard clears a slot.
func (r *Record) ClearHazard(slot int) { r.hazards[slot].StoreRelease(0) }

// Allocated returns the block of the first allocating intent, until the block is linked or discarded.
func (r *Record) Allocated() Ptr[Block] { return blockOf(r.allocating[0].Load()) }

func (r *Record) isAllocating(block Ptr[Block]) bool {
	return blockOf(r.allocating[0].Load()) == block || blockOf(r.allocating[1].Load()) == block
}

// appendProtected appends the blocks that the guard keeps from being freed. It reads the
// allocating intents first, since their owner may go on to protect such a block in a slot.
func (r *Record) appendProtected(blocks []Ptr[Block]) []Ptr[Block] {
	for i := range r.allocating {
		if block := blockOf(r.allocating[i].Load()); block != 0 {
			blocks = append(blocks, block)
		}
	}
	for slot := range r.hazards {
		if block := r.hazards[slot].Load(); block != 0 {
			blocks = append(blocks, block)
		}
	}
	if block := r.commitHazard.Load(); block != 0 {
		blocks = append(blocks, block)
	}
	return blocks
}

func (r *Record) intents() [2*blocksPerStep + 1]*intent {
	return [...]*intent{&r.allocating[0], &r.allocating[1], &r.unlinking[0], &r.unlinking[1], &r.freeing}
}
