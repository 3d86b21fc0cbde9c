package offptr

// Guards are hazard pointers (Michael) that survive their owner.
//
// Each structure is a Domain with a list of guard records. A guard has one owner
// at a time, and only that owner writes it, or moves a block into a state that
// names it. So no state needs a generation: a stopped owner finds its own as it
// left them, and a dead one never acts again.
//
//	        Alloc             Link            Unlink            Scan
//	Free ---------> Live ----------> Live ----------> Retired --------> Free
//	              (private)        (linked)
//	intent: |<----- allocating ----->|   |<- unlinking ->|   |<- freeing ->|
//
// Invariant: each block of a domain is linked into the structure, or on the
// retired list of the guard that its state names, or named by an intent word of
// some guard. An intent is written before the step that it announces, and cleared
// after the last. Survivors adopt a dead owner's guard by CAS, and read the intents:
//
//	allocating  If the block is not Live in this guard's name, it was never allocated
//	            or has been dealt with. Without the linking flag it was never linked,
//	            and is freed. With the flag, ask the structure.
//	unlinking   Ask the structure whether the unlinking CAS happened.
//	any         If the block is Retired in this guard's name, put it on the retired
//	            list unless it is there.
//
// A block that the structure does not lead to is retired, never freed, since others
// may have seen it. Each of these steps can be repeated by the next adopter. Hazards
// are cleared last, so the blocks in question cannot be reused meanwhile.

import (
	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/segment/heap"
	"github.com/casement/casement/internal/segment/peer"
	"github.com/casement/casement/internal/shm"
)

// Slots is the number of blocks that a guard can protect. Scans read them in
// rising order, so a protected block may be copied to a higher slot, not a lower.
const Slots = 4

// Record is a guard in the segment. Its maker writes next and object before listing
// it. Anyone may take owner by CAS, from zero or from a peer that is gone, and only
// the owner writes the rest.
type Record struct {
	_          Block
	next       Link[Record]       // in the domain's list
	object     Link[Block]        // the directory entry of its object; zero in a pool's guard
	owner      shm.Word[peer.ID]  // zero if nobody has it
	retired    Link[Block]        // the first of the blocks that it has unlinked and not yet freed
	span       shm.Word[pageSpan] // the pages in which it has ever allocated
	hasOrphans shm.Counter        // 1 if it was released with retired blocks, which others must now free
	// CountDelta is for the structure: its insertions less its deletions through this
	// guard, by any of its owners.
	CountDelta shm.Counter

	hazards    [Slots]Link[Block]
	allocating intent      // a block being filled in and linked; it protects that block too
	unlinking  intent      // a block being unlinked and retired
	freeing    intent      // a block being taken off the retired list and freed
	activity   shm.Counter // gains one before the intent of a completed step is cleared, so that an audit can tell that nothing moved
}

// intent names the block on which a guard's owner is in the middle of a step, or is zero.
type intent = shm.Word[heap.Intent]

// linking, in the allocating intent, says that the block is filled in and may have been linked.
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

// Owner returns the peer that has the guard, or zero.
func (r *Record) Owner() peer.ID { return r.owner.Load() }

// Object returns the directory entry of the guard's object.
func (r *Record) Object() Ptr[Block] { return r.object.Load() }

// AddCount adds to CountDelta. It is for the owner.
func (r *Record) AddCount(delta int64) {
	r.CountDelta.StoreRelease(r.CountDelta.Load() + uint64(delta))
}

// Allocated returns the block that Alloc gave, until it is linked or discarded.
func (r *Record) Allocated() Ptr[Block] { return blockOf(r.allocating.Load()) }

// Guard is a Record that we own. One goroutine uses it at a time.
type Guard struct {
	*Record
	Tally        *Tally // nil unless the domain is tallied
	at           Ptr[Record]
	domain       *Domain
	retiredBytes shm.Size     // since the last scan, counting each block as at least minRetiredSize
	scanAfter    shm.Size     // how many retired bytes make a scan due, if that is over scanBytes
	keptLarge    bool         // the last scan had to keep a block of over a page, or there has been none
	hazardous    []Ptr[Block] // what the last scan found protected, in order
}

// IsReadOnly reports whether the guard is one of Env.ReadOnly's.
func (g *Guard) IsReadOnly() bool { return g.domain == &g.domain.ReadOnly.Domain }

// Env returns the segment's memory, heap and peers.
func (g *Guard) Env() *Env { return g.domain.Env }

func (g *Guard) state(status heap.Status) heap.State { return heap.GuardedState(status, g.at.Offset()) }

// SetHazard protects block in a slot. The caller must then make sure that the
// block was still linked.
func (r *Record) SetHazard(slot int, block Ptr[Block]) { r.hazards[slot].Store(block) }

// CopyHazard protects, in a higher slot, a block that is protected already.
func (g *Guard) CopyHazard(slot int, block Ptr[Block]) { g.hazards[slot].StoreRelease(block) }

// ClearHazard clears a slot.
func (r *Record) ClearHazard(slot int) { r.hazards[slot].StoreRelease(0) }

// Hazard returns what a slot protects.
func (g *Guard) Hazard(slot int) Ptr[Block] { return g.hazards[slot].Load() }

// Protects reports whether a slot holds block, which is not zero.
func (g *Guard) Protects(block Ptr[Block]) bool {
	for slot := range g.hazards {
		if block != 0 && g.Hazard(slot) == block {
			return true
		}
	}
	return false
}

// Protect returns the block that link points to, protected in a slot. The link
// must lie in a root, and point only to linked blocks.
func Protect[T any](g *Guard, slot int, link *Link[T]) Ptr[T] {
	for {
		p := link.Load()
		g.SetHazard(slot, p.Block())
		if link.Load() == p {
			return p
		}
	}
}

// Alloc allocates a block of size bytes, not zeroed, for a T and whatever follows
// it. The block must be linked or discarded before the guard allocates another.
func Alloc[T any](g *Guard, size shm.Size, effort Effort) (Ptr[T], error) {
	return AllocIn[T](g, heap.PreferHigh, size, effort)
}

// AllocIn is Alloc with a choice of zone.
func AllocIn[T any](g *Guard, zone heap.Zone, size shm.Size, effort Effort) (Ptr[T], error) {
	block, err := g.alloc(zone, size, effort)
	return Ptr[T](block), err
}

func (g *Guard) alloc(zone heap.Zone, size shm.Size, effort Effort) (shm.Offset, error) {
	d := g.domain
	r := heap.Request{Size: size, State: g.state(heap.Live), Zone: zone, Intent: &g.allocating}
	block, err := d.Alloc(r, Try)
	if err != nil && effort != Try {
		g.Scan()
		block, err = d.Alloc(r, effort)
	}
	if err != nil && effort != Try && g.retired.Load() != 0 {
		g.Scan() // the dead and the idle have just lost their hazards
		block, err = d.Alloc(r, Try)
	}
	if err != nil {
		return 0, err
	}
	g.widenSpan(block)
	return block, nil
}

// AllocOutside is Alloc for the copy of a block that is being moved. It only tries.
func AllocOutside[T any](g *Guard, e *heap.Evacuation, size shm.Size) (Ptr[T], error) {
	block, err := e.Alloc(heap.Request{Size: size, State: g.state(heap.Live), Intent: &g.allocating})
	if err != nil {
		return 0, err
	}
	g.widenSpan(block)
	return Ptr[T](block), nil
}

func (g *Guard) widenSpan(block shm.Offset) {
	span := g.span.Load()
	if wider := span.with(g.domain.Heap.PageOf(block)); wider != span {
		g.span.StoreRelease(wider)
	}
}

// Discard frees the allocated block, if there is one.
func (g *Guard) Discard() {
	if block := g.Allocated(); block != 0 {
		g.domain.Heap.Free(block.Offset(), g.state(heap.Live))
		g.complete(&g.allocating)
	}
}

// complete clears an intent whose step has been taken.
func (g *Guard) complete(i *intent) {
	g.activity.StoreRelease(g.activity.Load() + 1)
	i.StoreRelease(0)
}

// Link makes the CAS by which the allocated block joins the structure.
func (g *Guard) Link(cas func() bool) bool {
	block := heap.Intent(g.Allocated())
	if g.Tally != nil {
		g.Tally.beginStep()
	}
	g.allocating.StoreRelease(block | linking)
	if !cas() {
		g.allocating.StoreRelease(block)
		return false
	}
	if g.Tally != nil {
		g.endStep(blockOf(block), added)
	}
	g.complete(&g.allocating)
	return true
}

// Unlink makes the CAS by which a protected block leaves the structure for
// good, and retires the block.
func (g *Guard) Unlink(block Ptr[Block], cas func() bool) bool {
	state, size := g.domain.Heap.Lookup(block.Offset())
	if g.Tally != nil {
		g.Tally.beginStep()
	}
	g.unlinking.StoreRelease(heap.Intent(block))
	if !cas() {
		g.unlinking.StoreRelease(0)
		return false
	}
	if state.Status() != heap.Live {
		g.unlinking.StoreRelease(0)
		fault.Corrupt("the block at %#x was linked but not in use", block)
	}
	if g.retire(block, state) && g.Tally != nil {
		g.endStep(block, removed)
	}
	g.retiredBytes += max(size, minRetiredSize)
	g.complete(&g.unlinking)
	return true
}

// retire may lose to an adopter who has also found the block unlinked.
func (g *Guard) retire(block Ptr[Block], live heap.State) (won bool) {
	won = g.domain.Heap.ChangeState(block.Offset(), live, g.state(heap.Retired))
	if won {
		g.pushRetired(block)
	}
	return won
}

func (g *Guard) pushRetired(block Ptr[Block]) {
	block.Deref(g.domain.Mem).nextRetired.StoreRelease(g.retired.Load())
	g.retired.StoreRelease(block)
}

// Finish ends an operation: it clears the hazards, discards a block that was not
// linked, and frees retired blocks if enough have gathered.
func (g *Guard) Finish() {
	if g.allocating.Load() != 0 {
		g.Discard()
	}
	g.ClearHazard(0)
	g.ClearHazard(1)
	g.ClearHazard(2)
	g.ClearHazard(Slots - 1)
	g.ScanIfDue()
}

// KeepOnly prepares for a long callback. It protects just one block, in the last slot, and frees what
// is due or large, since maintenance cannot meanwhile. The block is zero, or is protected already.
func (g *Guard) KeepOnly(block Ptr[Block]) {
	g.CopyHazard(Slots-1, block)
	for slot := range Slots - 1 {
		g.ClearHazard(slot)
	}
	if g.keptLarge {
		g.Scan()
	}
	g.ScanIfDue()
}

// KeepsLarge reports, after KeepOnly, whether a large block is left on the retired list.
func (g *Guard) KeepsLarge() bool { return g.keptLarge }

// Release gives the guard up. It is the caller's last access to the domain.
func (g *Guard) Release() {
	g.Finish()
	g.Scan()
	if g.retired.Load() != 0 {
		g.hasOrphans.Store(1)
		g.domain.Guards.hasOrphans.Store(1)
	}
	g.owner.Store(0)
}
