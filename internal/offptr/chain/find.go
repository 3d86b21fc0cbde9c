package chain

// A search protects two nodes, in slots 0 and 1 by turns: the node that it looks at, and the predecessor that
// holds the link to that node.
//
//	pred: [ prev ] ---> cur: [ next ] ---> succ
//
// It starts again whenever its predecessor is deleted, so it repeats only when
// another call has made progress.

import (
	"bytes"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/shm"
)

// Place is where a key is, or would be.
type Place struct {
	Node      // if Found
	Found     bool
	prev      *Link
	cur, succ Ref
}

// trustedTies is how many keys of one order a search passes before it verifies that
// their bytes rise. With the check on orders, that finds any cycle in a damaged chain.
const trustedTies = 1 << 8

// search is how far a Find has come.
type search struct {
	prev      *Link
	pred      offptr.Ptr[Header] // the node that holds prev; nil if prev is a start
	predOrder uint64
	slot      int // whichever of slots 0 and 1 does not protect pred
}

// skipLower passes the unmarked nodes whose orders rise and are below order, which is
// nearly all of a search. It returns the next ref, and protects the node there, if any.
func (s *search) skipLower(mem shm.Memory, g *offptr.Record, order uint64) Ref {
	prev, pred, predOrder, slot := s.prev, s.pred, s.predOrder, s.slot // in registers
	cur := prev.Load()
	for cur.isNode() {
		g.SetHazard(slot&1, offptr.Ptr[offptr.Block](cur))
		if now := prev.Load(); now != cur {
			cur = now
			continue
		}
		n := shm.At[Header](mem, shm.Offset(cur))
		succ, curOrder := n.next.Load(), n.order.Load()
		if succ.marked() || curOrder >= order || curOrder <= predOrder {
			break
		}
		prev, pred, predOrder = &n.next, cur.node(), curOrder
		slot ^= 1
		cur = succ
	}
	s.prev, s.pred, s.predOrder, s.slot = prev, pred, predOrder, slot
	return cur
}

// Find returns the place of k, searching from a link that comes before it. It
// protects the place in slots 0 and 1, and unlinks the marked nodes on its way.
func (c *Chain) Find(g *offptr.Guard, start *Link, k Key) Place {
	s := search{prev: start}
	for ties := 0; ; {
		cur := s.skipLower(c.Mem, g.Record, k.Order)
		switch {
		case cur == 0:
			return Place{prev: s.prev}
		case cur.marked() && s.pred == 0:
			fault.Corrupt("the head of a chain is marked")
		case cur.marked():
			s = search{prev: start}
			continue
		}
		n := c.Node(cur.node())
		succ, order := n.next.Load(), n.order.Load()
		switch {
		case succ.marked():
			c.unlink(g, s.prev, cur, succ)
			continue
		case order > k.Order:
			return Place{prev: s.prev, cur: cur}
		case order == k.Order:
			if sign := bytes.Compare(c.Key(n).Bytes, k.Bytes); sign >= 0 {
				return Place{n, sign == 0, s.prev, cur, succ}
			}
		}
		ties++
		if order < s.predOrder {
			requireRising(Key{Order: s.predOrder}, Key{Order: order})
		} else if s.pred != 0 && ties > trustedTies {
			requireRising(c.Key(c.Node(s.pred)), c.Key(n))
		}
		s = search{&n.next, n.At, order, s.slot ^ 1}
	}
}
