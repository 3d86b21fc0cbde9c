package chain

// A walk writes nothing, so it passes marked nodes instead of unlinking them. That is safe because a row of marked
// nodes is frozen. While the last unmarked link, the anchor, still points to the first marked node, the whole row is
// linked, and so is its successor. So after protecting a node, the walk rereads the anchor.
//
//	[ anchor ] ---> [ first ] -*-> [     ] -*-> [ current ] ---> ...
//	anchorSlot      firstSlot                   currentSlot
//
// The first marked node stays protected so that it cannot be reused and linked at the
// anchor again, which would hide a change. The three roles move among hazard slots 0
// to 2, since a hazard cannot be copied to a lower slot.

import (
	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/shm"
)

// Walk calls visit, in order, for the nodes whose keys are at least from, until visit returns false. It visits once
// each key that stays in the chain, and visit may change the chain through another guard. If passed is not nil, it is
// called for each marked node.
func (c *Chain) Walk(g *offptr.Guard, start func(order uint64) *Link, from Key, visit func(Node) bool, passed func(Node)) {
	w := walk{Chain: c, guard: g, anchorSlot: 0, firstSlot: 1, currentSlot: 2, from: from}
	w.restart(start)
	for {
		first := w.anchor.Load()
		if first.marked() { // the anchor's node has been deleted
			w.restart(start)
			continue
		}
		next, node, ok := w.skipMarked(first, passed)
		switch {
		case !ok:
		case next == 0:
			return
		case !w.arrive(node, visit):
			return
		}
	}
}

// requireUnmarked verifies a link that lies in no node.
func requireUnmarked(link *Link) *Link {
	if link.Load().marked() {
		fault.Corrupt("the head of a chain is marked")
	}
	return link
}

type walk struct {
	*Chain
	guard                              *offptr.Guard
	anchorSlot, firstSlot, currentSlot int

	anchor       *Link
	anchorKey    Key  // of the node that holds the anchor
	hasAnchorKey bool // false at a start, which has no key

	from        Key    // keys below this are not due a visit
	visitedFrom bool   // nor is from itself, which has had its visit
	fromBytes   []byte // a copy of from's bytes, since its node may be freed
}

// restart finds an anchor before from.
func (w *walk) restart(start func(order uint64) *Link) {
	w.hasAnchorKey = false
	w.anchor = requireUnmarked(start(w.from.Order))
}

// skipMarked passes the marked nodes from first on, and returns what follows them:
// zero, or an unmarked node, which it protects and returns as n too. It
// fails if the anchor no longer points to first.
func (w *walk) skipMarked(first Ref, passed func(Node)) (next Ref, n Node, ok bool) {
	var cycle shm.CycleCheck
	for cur := first; ; {
		if !cur.isNode() {
			return cur, Node{}, true
		}
		w.guard.SetHazard(w.currentSlot, cur.node().Block())
		if w.anchor.Load() != first {
			return 0, Node{}, false
		}
		n := w.Node(cur.node())
		succ := n.next.Load()
		if !succ.marked() {
			return cur, n, true
		}
		cycle.Visit(n.At.Offset())
		if passed != nil {
			passed(n)
		}
		if cur == first {
			w.firstSlot, w.currentSlot = w.currentSlot, w.firstSlot
		}
		cur = succ &^ mark
	}
}

// arrive visits an unmarked node if a visit is due, and makes the node's link the anchor. It reports
// whether the walk goes on.
func (w *walk) arrive(n Node, visit func(Node) bool) bool {
	k := w.Key(n)
	if w.isDue(k) {
		w.noteVisit(k)
		if !visit(n) {
			return false
		}
		if n.Deleted() { // by visit, most likely: the old anchor saves a search from the start
			return true
		}
	}
	w.moveAnchor(&n.next, k)
	w.anchorSlot, w.currentSlot = w.currentSlot, w.anchorSlot
	return true
}

func (w *walk) moveAnchor(anchor *Link, k Key) {
	if w.hasAnchorKey {
		requireRising(w.anchorKey, k)
	}
	w.anchor, w.anchorKey, w.hasAnchorKey = anchor, k, true
}

func (w *walk) isDue(k Key) bool {
	sign := k.Compare(w.from)
	return sign > 0 || sign == 0 && !w.visitedFrom
}

func (w *walk) noteVisit(k Key) {
	w.fromBytes = append(w.fromBytes[:0], k.Bytes...)
	w.from, w.visitedFrom = Key{k.Order, w.fromBytes}, true
}

// Linked reports whether the chain leads to a node, marked or not, that the
// caller knows to be protected.
func (c *Chain) Linked(reader *offptr.Guard, node offptr.Ptr[Header]) (linked bool) {
	note := func(n Node) { linked = linked || n.At == node }
	c.Walk(reader, c.Start, c.Key(c.Node(node)), func(n Node) bool {
		note(n)
		return false
	}, note)
	return linked
}
