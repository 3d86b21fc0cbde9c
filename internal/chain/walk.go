package chain

import (
	"math/bits"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/hazard"
	"github.com/casement/casement/internal/shm"
)

// Walking writes nothing, so it passes marked nodes instead of unlinking them.
// That is safe because a row of marked nodes is frozen: while the last unmarked
// link (the anchor) still points to the first of them, all of them are linked,
// and so is their successor. The anchor's node, that first node and the current
// one take turns in hazard slots 0 to 2.

// Walk calls visit, in order, for the nodes whose keys are at least from, until
// it returns false. It visits once each key that stays, and may change the chain
// through another guard. If passed is not nil, it is told of marked nodes.
func (c *Chain) Walk(g *hazard.Guard, start func(order uint64) *Link, from Key, visit func(Node) bool, passed func(Node)) {
	w := walk{Chain: c, g: g, slots: [3]int{0, 1, 2}, from: from}
	for {
		w.anchor, w.ordered = unmarked(start(w.from.Order)), false
		if w.run(visit, passed) {
			return
		}
	}
}

// unmarked verifies a link that lies in no node.
func unmarked(link *Link) *Link {
	if link.Load()&mark != 0 {
		fault.Corrupt("the head of a chain is marked")
	}
	return link
}

type walk struct {
	*Chain
	g       *hazard.Guard
	slots   [3]int // for the anchor, the first marked node and the current node
	anchor  *Link
	last    Key // the anchor's, if ordered
	ordered bool
	from    Key
	visited bool // from itself has been visited
	buffer  []byte
}

// run reports false if the anchor was deleted, and the walk must find its place again.
func (w *walk) run(visit func(Node) bool, passed func(Node)) (finished bool) {
	for {
		first := w.anchor.Load()
		if first&mark != 0 {
			return false
		}
		var loop shm.Loop
		for cur := first; ; {
			if cur == 0 {
				return true
			}
			if cur&stop != 0 {
				w.advance(unmarked(w.stop(cur)), Key{Order: bits.Reverse64(uint64(cur &^ stop))})
				break
			}
			if w.g.Set(w.slots[2], shm.Offset(cur)); w.anchor.Load() != first {
				break
			}
			n := w.Node(shm.Offset(cur))
			succ := n.next.Load()
			if succ&mark == 0 && w.wants(w.Key(n)) {
				if !visit(n) {
					return true
				}
				if n.Deleted() { // visit did that, most likely: stay on the old anchor
					break
				}
			}
			if succ&mark == 0 {
				w.advance(&n.next, w.Key(n))
				w.slots[0], w.slots[2] = w.slots[2], w.slots[0]
				break
			}
			if loop.Visit(n.At); passed != nil {
				passed(n)
			}
			if cur == first {
				w.slots[1], w.slots[2] = w.slots[2], w.slots[1]
			}
			cur = succ &^ mark
		}
	}
}

func (w *walk) advance(anchor *Link, k Key) {
	if w.ordered {
		rising(w.last, k)
	}
	w.anchor, w.last, w.ordered = anchor, k, true
}

// wants reports whether k is due a visit, and if so notes that it has had it.
func (w *walk) wants(k Key) bool {
	if sign := k.compare(w.from); sign < 0 || sign == 0 && w.visited {
		return false
	}
	w.buffer = append(w.buffer[:0], k.Bytes...)
	w.from, w.visited = Key{k.Order, w.buffer}, true
	return true
}

// Linked reports whether the chain leads to a node, marked or not, that the
// caller knows to be protected.
func (c *Chain) Linked(eye *hazard.Guard, at shm.Offset) (linked bool) {
	k := c.Key(c.Node(at))
	note := func(n Node) { linked = linked || n.At == at }
	c.Walk(eye, c.Start, k, func(n Node) bool {
		note(n)
		return false
	}, note)
	return linked
}
