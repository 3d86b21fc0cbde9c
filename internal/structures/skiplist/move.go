package skiplist

import (
	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/segment/heap"
	"github.com/casement/casement/internal/structures/leaves"
)

// HasBlock implements leaves.Index. Only commits link and unlink nodes, and recovering a commit
// needs no search.
func (x *index) HasBlock(_ *offptr.Guard, block offptr.Ptr[offptr.Block]) bool {
	fault.Corrupt("an intent names the block at %#x, which is neither a leaf nor an entry", block)
	return true
}

// MoveBlock implements leaves.Index. A node's first fence leads to it.
func (x *index) MoveBlock(g *offptr.Guard, block offptr.Ptr[offptr.Block], from *heap.Evacuation) (moved bool) {
	var at leaves.Bound
	isNode := leaves.Peek(func() {
		fence := x.fence(x.nodeAt(block), 0)
		at.SetFence(leaves.Key{Bytes: fence[:min(len(fence), x.MaxKey())]}, leaves.Up)
	})
	for height := leafHeight + 1; isNode; height++ {
		var p path
		x.descend(g, &at, height, &p, nil)
		if p.word.Depth() < height {
			break
		}
		if p.word.Block() == block {
			r := reshaping{source: offptr.Source{Outside: from}, path: p, old: one(p.word), oldNodes: one(x.nodeAt(block))}
			moved, _ = x.replaceNodes(g, &r, false, 0)
			break
		}
	}
	return moved
}
