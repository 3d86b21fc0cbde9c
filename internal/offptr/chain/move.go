package chain

// Moving a node is replacing it by a copy of itself. It takes effect at the same CAS as any
// replacement, and changes no key or value, so chain.go's argument covers it: a mover that
// dies leaves an allocated copy, or a marked original in TargetSlot.

import (
	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/segment/heap"
	"github.com/casement/casement/internal/shm"
)

// Evacuate moves the nodes that lie in the evacuation's pages, as far as there is room for them,
// and returns their number. It starts a stretch again only when another call has made progress.
func (c *Chain) Evacuate(g *offptr.Guard, from *heap.Evacuation) (moved int) {
	s := search{prev: c.Start(0)}
	for {
		cur := s.skipLower(c.Mem, g.Record, 0) // it skips no node, and protects the next node
		switch {
		case cur == 0:
			return moved
		case cur.marked() && s.pred == 0:
			fault.Corrupt("the head of a chain is marked")
		case cur.marked():
			s = search{prev: c.Start(s.predOrder)}
			continue
		}
		n := c.Node(cur.node())
		succ := n.next.Load()
		if succ.marked() {
			c.unlink(g, s.prev, cur, succ)
			g.ScanIfDue()
			continue
		}
		if from.Covers(n.At.Offset()) && c.replaceByCopy(g, n, from) {
			moved++
			continue // to unlink the original
		}
		c.requireAfter(&s, n)
		s = search{&n.next, n.At, n.order.Load(), s.slot ^ 1}
	}
}

func (c *Chain) requireAfter(s *search, n Node) {
	switch order := n.order.Load(); {
	case order < s.predOrder:
		requireRising(Key{Order: s.predOrder}, Key{Order: order})
	case order == s.predOrder && s.pred != 0:
		requireRising(c.Key(c.Node(s.pred)), c.Key(n))
	}
}

// replaceByCopy reports whether the protected node n is marked now, by this call or another.
func (c *Chain) replaceByCopy(g *offptr.Guard, n Node, from *heap.Evacuation) bool {
	moved, err := c.copyOf(g, n, from)
	if err != nil {
		return false
	}
	defer g.Discard()
	g.CopyHazard(TargetSlot, n.At.Block())
	for succ := n.next.Load(); !succ.marked(); succ = n.next.Load() {
		moved.next.StoreRelease(succ)
		g.Link(func() bool { return n.next.CompareAndSwap(succ, Ref(moved.At)|mark) })
	}
	return true
}

// copyOf allocates a node outside the evacuation's pages, with the key and value of the protected node n.
func (c *Chain) copyOf(g *offptr.Guard, n Node, from *heap.Evacuation) (Node, error) {
	size := c.Size(n)
	at, err := g.AllocFrom(offptr.Source{Outside: from}, size)
	if err != nil {
		return Node{}, err
	}
	shm.Copy(c.Mem.Bytes(at.Offset()+orderAt, size-orderAt), c.Mem.Bytes(n.At.Offset()+orderAt, size-orderAt))
	return c.Node(offptr.Ptr[Header](at)), nil
}
