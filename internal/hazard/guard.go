// Package hazard reclaims the blocks of a linked structure: hazard pointers that
// survive their owner.
//
// Each structure is a Domain with a list of guard records. A guard has one owner
// at a time, and only that owner writes it, or moves a block into a state that
// names it. So no state needs a generation: a stopped owner finds its own as it
// left them, and a dead one never acts again.
//
// Invariant: each block of a domain is linked into the structure, or on the
// retired list of the guard that its state names, or named by an intent word of
// some guard (fresh, leaving, freeing). An intent is written before the step
// that it announces and cleared after the last. Survivors adopt a dead owner's
// guard by CAS and read the intents:
//
//	fresh    not Live in this guard's name: never allocated, or dealt with.
//	         Not offered: never linked. Offered: ask the structure.
//	leaving  ask the structure whether the unlinking CAS happened.
//	any      Retired in this guard's name: put it on the list if it is not there.
//
// What is not linked is retired, never freed, since others may have seen it. Each
// of these steps can be repeated by the next adopter. Hazards are cleared last,
// so the blocks in question cannot be reused meanwhile.
//
// A block's first word belongs to this package: it links the retired list, which
// therefore needs no memory and has no limit.
package hazard

import (
	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/heap"
	"github.com/casement/casement/internal/peer"
	"github.com/casement/casement/internal/shm"
)

// Slots is the number of blocks that a guard can protect. Scans read them in
// rising order, so a protected block may be copied to a higher slot, not a lower.
const Slots = 4

// Link is a shared word that holds the offset of a block.
type Link = shm.Word[shm.Offset]

// Record is a guard in the segment.
type Record struct {
	_        Link
	next     Link // in the domain's list; fixed once linked
	object   Link // the directory entry that it belongs to; fixed
	owner    shm.Word[peer.ID]
	retired  Link
	span     shm.Counter // the pages it has allocated in: first<<32 | last+1
	leftover shm.Counter // 1: released with blocks that could not be freed yet
	Tally    shm.Counter // the structure's own; it outlasts owners

	hazards  [Slots]Link
	fresh    Link // a hazard too
	leaving  Link
	freeing  Link
	activity shm.Counter // bumped before an intent is cleared, so Check can tell rest
}

// The size of a Record, and where in it the entry's offset lies.
const (
	RecordSize = 128
	ObjectAt   = 16
)

// offered, in fresh, says that the block is initialised and may have been linked.
const offered shm.Offset = 1

// Guard is an owned Record. One goroutine uses it at a time.
type Guard struct {
	*Record
	at     shm.Offset
	domain *Domain
	debt   shm.Offset // what has been retired since the last scan, weighted by size
	held   []shm.Offset
}

// Set protects block in a slot. The caller must then make sure that the block
// was still linked.
func (r *Record) Set(slot int, block shm.Offset) { r.hazards[slot].Store(block) }

// Keep copies a protected block to a higher slot.
func (g *Guard) Keep(slot int, block shm.Offset) { g.hazards[slot].Publish(block) }

// Drop clears a slot.
func (g *Guard) Drop(slot int) { g.hazards[slot].Publish(0) }

// Held returns what a slot protects.
func (g *Guard) Held(slot int) shm.Offset { return g.hazards[slot].Load() }

// Protects reports whether a slot holds block, which is not zero.
func (g *Guard) Protects(block shm.Offset) bool {
	for slot := range g.hazards {
		if block != 0 && g.Held(slot) == block {
			return true
		}
	}
	return false
}

// Protect returns the block that link points to, protected in a slot. The link
// must lie in a root, and point only to linked blocks.
func (g *Guard) Protect(slot int, link *Link) shm.Offset {
	for {
		block := link.Load()
		if g.Set(slot, block); link.Load() == block {
			return block
		}
	}
}

// New allocates the guard's one fresh block, which is not zeroed. It must be
// linked or discarded before the next.
func (g *Guard) New(size shm.Offset, effort Effort) (shm.Offset, error) {
	d := g.domain
	r := heap.Request{Size: size, State: heap.Owned(heap.Live, g.at), Intent: &g.fresh}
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
	page := uint64(d.Heap.PageOf(block))
	if span := g.span.Load(); span == 0 {
		g.span.Publish(page<<32 | (page + 1))
	} else if first, end := span>>32, span&(1<<32-1); page < first || page >= end {
		g.span.Publish(min(first, page)<<32 | max(end, page+1))
	}
	return block, nil
}

// Fresh returns the block that New gave, until it is linked or discarded.
func (r *Record) Fresh() shm.Offset { return r.fresh.Load() &^ offered }

// Discard frees the fresh block, if there is one.
func (g *Guard) Discard() {
	if block := g.Fresh(); block != 0 {
		g.domain.Heap.Free(block, heap.Owned(heap.Live, g.at))
		g.done(&g.fresh)
	}
}

func (g *Guard) done(intent *Link) {
	g.activity.Publish(g.activity.Load() + 1)
	intent.Publish(0)
}

// Link makes the CAS by which the fresh block joins the structure.
func (g *Guard) Link(cas func() bool) bool {
	block := g.Fresh()
	g.fresh.Publish(block | offered)
	if !cas() {
		g.fresh.Publish(block)
		return false
	}
	g.done(&g.fresh)
	return true
}

// Unlink makes the CAS by which a protected block leaves the structure for
// good, and retires the block.
func (g *Guard) Unlink(block shm.Offset, cas func() bool) bool {
	state, size := g.domain.Heap.Lookup(block)
	g.leaving.Publish(block)
	if !cas() {
		g.leaving.Publish(0)
		return false
	}
	if state.Kind() != heap.Live {
		g.leaving.Publish(0)
		fault.Corrupt("the block at %#x was linked but not in use", block)
	}
	g.retire(block, state)
	g.debt += max(size, scanDebt/scanCount)
	g.done(&g.leaving)
	return true
}

// retire may lose to an adopter who has also found the block unlinked.
func (g *Guard) retire(block shm.Offset, live heap.State) {
	if g.domain.Heap.Change(block, live, heap.Owned(heap.Retired, g.at)) {
		g.push(block)
	}
}

func (g *Guard) push(block shm.Offset) {
	g.domain.retiredLink(block).Publish(g.retired.Load())
	g.retired.Publish(block)
}

// Finish ends an operation: it drops all protection and any fresh block, and
// frees retired blocks if enough have gathered.
func (g *Guard) Finish() {
	if g.fresh.Load() != 0 {
		g.Discard()
	}
	g.Drop(0)
	g.Drop(1)
	g.Drop(2)
	g.Drop(Slots - 1)
	g.ScanIfDue()
}

// Release gives the guard up. It is the caller's last access to the domain.
func (g *Guard) Release() {
	g.Finish()
	g.Scan()
	if g.retired.Load() != 0 {
		g.leftover.Store(1)
		g.domain.Shared.leftovers.Store(1)
	}
	g.owner.Store(0)
}
