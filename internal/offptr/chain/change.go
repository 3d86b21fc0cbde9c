package chain

import (
	"github.com/casement/casement/internal/offptr"
)

// Put links a new node at its place, in place of the node found there, if any.
// It fails if the place has changed.
func (c *Chain) Put(g *offptr.Guard, p Place, n Node) bool {
	if !p.Found {
		n.next.StoreRelease(p.cur)
		return g.Link(func() bool { return p.prev.CompareAndSwap(p.cur, Ref(n.At)) })
	}
	n.next.StoreRelease(p.succ)
	g.CopyHazard(TargetSlot, p.At.Block())
	if !g.Link(func() bool { return p.next.CompareAndSwap(p.succ, Ref(n.At)|mark) }) {
		return false
	}
	c.unlinkMarked(g, p, Ref(n.At))
	return true
}

// Delete deletes the node that was found. It fails if the place has changed.
func (c *Chain) Delete(g *offptr.Guard, p Place) bool {
	g.CopyHazard(TargetSlot, p.At.Block())
	if !p.next.CompareAndSwap(p.succ, p.succ|mark) {
		return false
	}
	c.unlinkMarked(g, p, p.succ)
	return true
}

// unlinkMarked sees to it that the node which we have just marked leaves the chain.
func (c *Chain) unlinkMarked(g *offptr.Guard, p Place, succ Ref) {
	if !c.unlink(g, p.prev, p.cur, succ) {
		c.UnlinkTarget(g)
	}
}

func (c *Chain) unlink(g *offptr.Guard, prev *Link, cur, succ Ref) bool {
	return g.Unlink(cur.node().Block(), func() bool { return prev.CompareAndSwap(cur, succ&^mark) })
}

// UnlinkTarget unlinks the node in TargetSlot, if it is marked, by searching for its key.
func (c *Chain) UnlinkTarget(g *offptr.Guard) {
	target := offptr.Ptr[Header](g.Hazard(TargetSlot))
	if target != 0 && c.Node(target).Deleted() {
		k := c.Key(c.Node(target))
		c.Find(g, c.Start(k.Order), k)
	}
}
