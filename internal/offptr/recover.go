package offptr

import (
	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/segment/heap"
)

// AdoptDead takes over the guards of peers that are gone, finishes what those were
// doing, and releases the guards. It allocates nothing and waits for nobody.
func (d *Domain) AdoptDead() {
	if d.Linked == nil { // read-only guards have no intents to ask about
		d.adoptDead(nil)
		return
	}
	if !d.hasDeadOwner() {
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

func (d *Domain) hasDeadOwner() bool {
	for _, r := range d.Guards.All(d.Mem) {
		if owner := r.owner.Load(); owner != 0 && d.Peers.Gone(owner) {
			return true
		}
	}
	return false
}

func (d *Domain) adoptDead(reader *Guard) {
	for at, r := range d.Guards.All(d.Mem) {
		owner := r.owner.Load()
		if owner == 0 || !d.Peers.Gone(owner) {
			continue
		}
		g := d.take(at, r, owner)
		if g == nil {
			continue
		}
		for _, i := range g.intents() {
			g.resolve(i, reader)
		}
		if d.Adopted != nil {
			d.Adopted(g)
		}
		g.Release()
	}
}

func (r *Record) intents() [3]*intent { return [...]*intent{&r.allocating, &r.unlinking, &r.freeing} }

// resolve does what guard.go says of one intent of an adopted guard, and clears it.
func (g *Guard) resolve(i *intent, reader *Guard) {
	value := i.Load()
	if value == 0 {
		return
	}
	d, block := g.domain, blockOf(value)
	state, _ := d.Heap.LookupUnprotected(block.Offset())
	switch {
	case reader == nil: // a read-only guard has an intent only through damage
	case state == g.state(heap.Retired):
		if !g.hasRetired(block) {
			g.pushRetired(block)
		}
	case i == &g.allocating && state == g.state(heap.Live):
		if value&linking == 0 {
			g.Discard()
		} else if !d.Linked(reader, block, true) {
			g.retire(block, state)
		}
	case i == &g.unlinking && state.Status() == heap.Live:
		if !d.Linked(reader, block, false) {
			g.retire(block, state)
		}
	}
	if g.Tally != nil {
		g.endAdoptedStep(i, value)
	}
	g.complete(i)
}

func (g *Guard) hasRetired(block Ptr[Block]) bool {
	for listed := range g.domain.retiredFrom(g.retired.Load()) {
		if listed == block {
			return true
		}
	}
	return false
}

// Teardown frees the blocks of a domain that nobody can reach any more. Then it
// unlinks the domain's guards through by, one of the directory's, which retires them.
// After a death it can be begun again.
func (d *Domain) Teardown(by *Guard) {
	guards := map[Ptr[Record]]bool{}
	var pages pageSpan
	for at, r := range d.Guards.All(d.Mem) {
		guards[at] = true
		if span := r.span.Load(); span != 0 {
			pages = pages.with(span.first()).with(span.end() - 1)
		}
		if block := r.Allocated(); block != 0 { // its owner may have died before widening the span
			pages = pages.with(d.Heap.PageOf(block.Offset()))
		}
	}
	if pages != 0 {
		d.freeBlocksOf(guards, pages)
	}
	for at, r := range d.Guards.All(d.Mem) {
		if !by.Unlink(at.Block(), func() bool { return d.Guards.first.CompareAndSwap(at, r.next.Load()) }) {
			fault.Corrupt("the guards of a removed object are still changing")
		}
	}
}

func (d *Domain) freeBlocksOf(guards map[Ptr[Record]]bool, pages pageSpan) {
	for b := range d.Heap.Blocks(pages.first(), pages.end()-1) {
		if b.State.Status() != heap.Loose && guards[GuardOf(b.State)] {
			d.Heap.Free(b.At, b.State)
		}
	}
}
