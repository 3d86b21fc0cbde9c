package offptr

import (
	"github.com/casement/casement/internal/segment/heap"
)

// AdoptDead takes over the guards of peers that are gone, finishes what those peers were doing, and releases the
// guards. It needs no memory, and waits only as Settle does.
func (d *Domain) AdoptDead() {
	if d.Linked == nil { // read-only guards have no intents to ask about
		d.adoptDead(nil)
		return
	}
	if !d.HasDeadOwner() {
		return
	}
	reader := d.ReadOnly.tryTake()
	if reader == nil {
		d.Peers.RequestRecovery() // every read-only guard is lent: try again at the next tick
		return
	}
	defer reader.Release()
	d.adoptDead(reader)
}

// HasDeadOwner reports whether AdoptDead has work.
func (d *Domain) HasDeadOwner() bool {
	for _, r := range d.Guards.All(d.Mem) {
		if owner := r.Owner(); owner != 0 && d.Peers.Gone(owner) {
			return true
		}
	}
	return false
}

func (d *Domain) adoptDead(reader *Guard) {
	for at, r := range d.Guards.All(d.Mem) {
		owner := r.owner.Load()
		if owner == 0 || !d.Peers.Gone(owner&^visiting) {
			continue
		}
		g := d.take(at, r, owner)
		if g == nil {
			continue
		}
		g.resolveIntents(reader)
		g.adoptCommit()
		if d.Adopted != nil {
			d.Adopted(g)
		}
		g.Release()
	}
}

// resolveIntents does what guard.go and step.go say of an adopted guard's intents, and clears them.
func (g *Guard) resolveIntents(reader *Guard) {
	found := g.activity.Load()
	if reader != nil { // a read-only guard has an intent only through damage
		if found.isInStep() {
			g.finishStep(reader)
		}
		for _, i := range g.intents() {
			g.freeOrRelist(i)
		}
	}
	for _, i := range g.intents() {
		if i.Load() != 0 {
			g.noteActivity()
			i.StoreRelease(0)
		}
	}
}

// finishStep closes a step whose CAS may or may not have happened. A block with the linking flag counts as added even
// if it never was linked, since such a block is retired, and so subtracted again.
func (g *Guard) finishStep(reader *Guard) {
	var effect Totals
	for i := range blocksPerStep {
		if value := g.allocating[i].Load(); value&linking != 0 {
			block := blockOf(value)
			effect = effect.Plus(g.domain.Weigh(block))
			effect = effect.minus(g.retireIfUnlinked(reader, block, true))
		}
		if block := blockOf(g.unlinking[i].Load()); block != 0 {
			effect = effect.minus(g.retireIfUnlinked(reader, block, false))
		}
	}
	if g.Tally != nil {
		g.Tally.set(g.Tally.before().Plus(effect))
	}
	g.activity.StoreRelease(g.activity.Load() + 1)
}

// retireIfUnlinked retires a block that the structure does not lead to. It returns the block's weight if this guard has
// retired it, now or before.
func (g *Guard) retireIfUnlinked(reader *Guard, block Ptr[Block], isNew bool) Totals {
	d := g.domain
	state, _ := d.Heap.LookupUnprotected(block.Offset())
	if state.Status() == heap.Live && !d.Linked(reader, block, isNew) && !d.isLeftToCommit(reader, block) {
		g.retire(block, g.findLinked(block))
	}
	if state, _ := d.Heap.LookupUnprotected(block.Offset()); state != g.state(heap.Retired) {
		return Totals{}
	}
	return d.Weigh(block)
}

// freeOrRelist frees an intent's block if the block was never linked. If the block is retired and on no
// list, it lists the block.
func (g *Guard) freeOrRelist(i *intent) {
	value := i.Load()
	if value == 0 {
		return
	}
	block := blockOf(value)
	state, _ := g.domain.Heap.LookupUnprotected(block.Offset())
	isAllocating := i == &g.allocating[0] || i == &g.allocating[1]
	switch {
	case state == g.state(heap.Retired):
		g.relist(block)
	case state.Status() == heap.Orphaned:
		g.domain.Heap.HintOrphan(block.Offset())
	case state == g.state(heap.Live) && isAllocating && value&linking == 0 && !g.isCommitRecord(block):
		g.domain.Heap.Free(block.Offset(), state)
	}
}

// relist puts a block that this guard has retired on the guard's retired list, unless the block is there.
func (g *Guard) relist(block Ptr[Block]) {
	if !g.hasRetired(block) {
		g.spares.forget()
		g.pushRetired(block)
	}
}

func (g *Guard) hasRetired(block Ptr[Block]) bool {
	for listed := range g.domain.retiredFrom(g.retired.Load()) {
		if listed == block {
			return true
		}
	}
	return false
}
