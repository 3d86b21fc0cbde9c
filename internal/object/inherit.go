package object

// What an upgrade needs in order to fill a segment that replaces an old segment. Nobody else
// can see the new segment yet.

import (
	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/segment/heap"
	"github.com/casement/casement/internal/shm"
)

// InheritedObject is an object whose users know its offsets, so that an upgrade must keep them. Its blocks are in their
// places already, and are loose.
type InheritedObject struct {
	Kind Kind
	// Entry holds the name, the types, the body and their sizes. The body lies at Body.
	Entry, Body shm.Offset
	// Linked and InDoubt are the object's other blocks. When the object is first opened, the structure is asked whether
	// it leads to each block that is in doubt.
	Linked, InDoubt []shm.Offset
}

// Inherit adds an inherited object to the directory.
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
