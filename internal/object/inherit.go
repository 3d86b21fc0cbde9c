package object

// What is needed to fill a segment that takes another's place. Nobody else can see such a segment yet.

import (
	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/segment/heap"
	"github.com/casement/casement/internal/shm"
)

// InheritedObject is an object whose users know its offsets. Its blocks are in their places already, and are loose.
type InheritedObject struct {
	Kind Kind
	// Entry holds the name, the types, the body and their sizes. The body lies at Body.
	Entry, Body shm.Offset
	// Linked and InDoubt are its other blocks. Whether the structure leads to one that is in doubt
	// is asked when the object is first opened.
	Linked, InDoubt []shm.Offset
}

// Inherit adds such an object to the directory.
func (d *Directory) Inherit(h InheritedObject) error {
	return d.guards.With(func(g *offptr.Guard) error {
		e := d.entry(entryPtr(h.Entry))
		e.header.state.StoreRelease(0)
		e.header.tag.StoreRelease(TagOf(h.Kind))
		e.header.guards = offptr.GuardList{}
		g.Inherit(e.At.Block())
		place := d.place(g, keyOf(e.Name()))
		if e.Body(0) != h.Body || place.Found || !d.chain.Put(g, place, e.node()) {
			fault.Corrupt("the entry at %#x cannot be taken over", e.At)
		}
		return e.inheritBlocks(g, h)
	})
}

func (e Entry) inheritBlocks(directoryGuard *offptr.Guard, h InheritedObject) error {
	// tally gives some blocks to a guard, which it returns.
	tally := func(blocks ...shm.Offset) (*offptr.Guard, error) {
		g, err := e.takeGuard(e.Domain(), directoryGuard, heap.PreferLow, offptr.Gather)
		if err != nil {
			return nil, err
		}
		for _, block := range blocks {
			g.Inherit(blockPtr(block))
			g.Link(func() bool { return true })
		}
		return g, nil
	}
	if len(h.Linked) > 0 {
		g, err := tally(h.Linked...)
		if err != nil {
			return err
		}
		g.Release()
	}
	for _, block := range h.InDoubt {
		g, err := tally(block)
		if err != nil {
			return err
		}
		g.LeaveInDoubt(blockPtr(block))
	}
	return nil
}
