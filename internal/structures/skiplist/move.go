package skiplist

// Moving a node is replacing it by a copy, which then gets a tower of its own as any new node does.

import (
	"bytes"

	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/offptr/chain"
	"github.com/casement/casement/internal/segment/heap"
)

// Evacuate implements object.Mover.
func (x *index) Evacuate(g *offptr.Guard, from *heap.Evacuation) (moved int) {
	k, found := x.nextToMove(g, chain.Key{}, from)
	for found {
		if x.move(g, k, from) {
			moved++
		}
		g.ScanIfDue()
		k, found = x.nextToMove(g, k.After(), from)
	}
	return moved
}

// nextToMove returns a copy of the first key, from least on, whose node lies in the evacuation's pages.
func (x *index) nextToMove(g *offptr.Guard, least chain.Key, from *heap.Evacuation) (k chain.Key, found bool) {
	x.Chain.Walk(g, x.Chain.Start, least, func(n chain.Node) bool {
		found = from.Covers(n.At.Offset())
		if found {
			k = chain.Key{Order: n.Order(), Bytes: bytes.Clone(x.Chain.Key(n).Bytes)}
		}
		return !found
	}, nil)
	return k, found
}

// move gives up if there is no room for the copy, or if another call replaces or deletes the node.
func (x *index) move(g *offptr.Guard, k chain.Key, from *heap.Evacuation) bool {
	p := x.Chain.Find(g, &x.root.head, k)
	if !p.Found || !from.Covers(p.At.Offset()) {
		return false
	}
	n, err := x.Chain.Copy(g, p.Node, from)
	if err != nil {
		return false
	}
	defer g.Discard()
	x.initTower(towerOf(n), x.heightOf(p.Node))
	original := p.At // Put keeps it in TargetSlot, so it cannot be reused
	for p.Found && p.At == original {
		if x.Put(g, p, n) {
			return true
		}
		p = x.Chain.Find(g, &x.root.head, k)
	}
	return false
}
