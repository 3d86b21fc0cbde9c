package skiplist

// A search protects two nodes, in slots 0 and 1 by turns, as one in the chain does. On each level
// it goes on while the keys are below its own, and then steps down from the same predecessor.
// It starts again from the top if the predecessor's link there is marked.

import (
	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/offptr/chain"
	"github.com/casement/casement/internal/shm"
)

// position is where a key is, or would be, on an upper level. Both nodes are protected.
type position struct {
	pred     offptr.Ptr[chain.Header] // nil at the head
	predSlot int
	reached  int   // the level on which the search came to pred
	prev     *link // pred's link on this level
	cur      ref   // what that held
}

// coldLevels is how many of the upper levels are too large to stay in the processor's caches.
const coldLevels = 3 * shm.Normal

// search returns the position of k on a level. It takes the marked nodes that are in its way off that
// level and those above. A read-only guard steps down before such a node instead, and so may end early.
func (x *index) search(g *offptr.Guard, k chain.Key, lowest int) position {
	for {
		if p, ok := x.trySearch(g, k, lowest); ok {
			return p
		}
	}
}

func (x *index) trySearch(g *offptr.Guard, k chain.Key, lowest int) (p position, ok bool) {
	mem, record := x.Chain.Mem, g.Record
	predTower, predOrder := x.heads, uint64(0)
	slot, ties := 0, 0
	for level := maxHeight - 1; level >= lowest; level-- {
		prev := predTower.link(mem, level)
		cur := prev.Load()
		for cur != 0 {
			if cur.marked() {
				x.requireLeaving(p)
				return p, false
			}
			if level <= coldLevels && p.pred != 0 {
				prefetchBelow(mem, p.pred, predTower, level)
			}
			record.SetHazard(slot&1, cur.node().Block())
			if now := prev.Load(); now != cur {
				cur = now
				continue
			}
			n := chain.Node{At: cur.node(), Header: cur.node().Deref(mem)}
			order := n.Order()
			if order > k.Order {
				break
			}
			curTower := towerOf(n)
			next := curTower.link(mem, level)
			succ := next.Load()
			if succ.marked() {
				if g.IsReadOnly() {
					break
				}
				unlink(prev, cur, next, succ)
				cur = prev.Load()
				continue
			}
			if order == k.Order && x.Chain.Key(n).Compare(k) >= 0 {
				break
			}
			if order <= predOrder {
				ties++
				x.requireAfter(p.pred, n, ties)
			}
			p.pred, p.reached = n.At, level
			predTower, predOrder = curTower, order
			prev, cur = next, succ
			slot ^= 1
		}
		p.prev, p.cur = prev, cur
	}
	p.predSlot = slot ^ 1
	return p, true
}

// prefetchBelow asks for the node that comes next if the search steps down here, so that the two
// cache misses overlap.
func prefetchBelow(mem shm.Memory, pred offptr.Ptr[chain.Header], t tower, level int) {
	if level == 1 {
		chain.Prefetch(mem, pred.Deref(mem).Successor())
		return
	}
	chain.Prefetch(mem, t.link(mem, level-1).Load().node())
}

// unlink tries to take the protected node cur off a level. next is its link there, which held the marked succ.
func unlink(prev *link, cur ref, next *link, succ ref) {
	if succ == left {
		if prev.Load() == cur {
			fault.Corrupt("the node at %#x is on a level that it has left", uint64(cur))
		}
		return
	}
	if prev.CompareAndSwap(cur, succ&^mark) {
		next.StoreRelease(left)
	}
}

// descend is chain.Chain.Descend.
func (x *index) descend(g *offptr.Guard, k chain.Key) (pred chain.Node, slot int) {
	for {
		p := x.search(g, k, 1)
		if p.pred == 0 {
			return chain.Node{}, 0
		}
		pred = x.Chain.Node(p.pred)
		if !pred.Deleted() {
			return pred, p.predSlot
		}
		x.requireLeaving(p)
	}
}

// requireLeaving is for a predecessor that is marked on a lower level. It must then be marked on the
// one where it was reached, or the next search would take the same way.
func (x *index) requireLeaving(p position) {
	if p.pred == 0 {
		fault.Corrupt("the head of a level is marked")
	}
	if !towerOf(x.Chain.Node(p.pred)).link(x.Chain.Mem, p.reached).Load().marked() {
		fault.Corrupt("the node at %#x is marked below level %d, and not on it", p.pred, p.reached)
	}
}

// requireAfter is for a node whose order is not above its predecessor's. It finds any cycle.
func (x *index) requireAfter(pred offptr.Ptr[chain.Header], n chain.Node, ties int) {
	if pred == 0 {
		return
	}
	before := x.Chain.Node(pred)
	if n.Order() < before.Order() || ties > chain.TrustedTies {
		chain.RequireRising(x.Chain.Key(before), x.Chain.Key(n))
	}
}
