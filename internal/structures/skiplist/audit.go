package skiplist

import (
	"bytes"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/offptr/chain"
)

func (x *index) audit(a *object.Audit, reader *offptr.Guard) {
	x.AuditNodes(a, reader, func(n chain.Node) { x.heightOf(n) })
	for level := 1; level < maxHeight; level++ {
		x.auditLevel(a, reader, level)
	}
}

// auditLevel verifies that each node on a level is on the one below. It ends at a marked node,
// which is there only while a deletion is under way, and which a read-only search cannot pass.
func (x *index) auditLevel(a *object.Audit, reader *offptr.Guard, level int) {
	for p := x.search(reader, chain.Key{}, level); p.cur != 0; {
		n := x.Chain.Node(p.cur.node())
		reader.CopyHazard(chain.TargetSlot, n.At.Block())
		if !a.InUse(n.At.Block()) || x.heightOf(n) <= level {
			fault.Corrupt("level %d links %#x, which is not one of its nodes of that height", level, n.At)
		}
		isBelow := x.mayBeOn(reader, n, level-1)
		if x.isMarked(n, level) { // only now, since that precedes its leaving the level below
			return
		}
		if !isBelow {
			fault.Corrupt("the node at %#x is on level %d, and not on the one below", n.At, level)
		}
		k := chain.Key{Order: n.Order(), Bytes: bytes.Clone(x.Chain.Key(n).Bytes)}
		p = x.search(reader, k.After(), level)
	}
}

// mayBeOn reports whether a search of a level comes to a node, or ends early.
func (x *index) mayBeOn(reader *offptr.Guard, n chain.Node, level int) bool {
	if level == 0 {
		return x.Chain.Linked(reader, n.At) && !n.Deleted()
	}
	p := x.search(reader, x.Chain.Key(n), level)
	return p.cur.node() == n.At || p.cur != 0 && x.isMarked(x.Chain.Node(p.cur.node()), level)
}

func (x *index) isMarked(n chain.Node, level int) bool {
	return towerOf(n).link(x.Chain.Mem, level).Load().marked()
}
