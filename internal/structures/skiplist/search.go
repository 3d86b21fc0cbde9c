package skiplist

import (
	"bytes"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/leaves"
)

// path is the end of a search. It protects the child, its parent and its grandparent, in slots 0 to 2 by turns.
type path struct {
	cell *leaves.Cell // links the child
	word leaves.Word
	slot int // the slot that protects the child

	parent     node // none if the cell is the root's
	childIndex int  // of the child in its parent
	parentCell *leaves.Cell
	parentWord leaves.Word
}

func nextSlot(slot int) int {
	if slot == leaves.EntrySlot-1 {
		return 0
	}
	return slot + 1
}

// fenceSearch notes, during a search, where a walk goes on beyond a node of some height.
type fenceSearch struct {
	beyond *leaves.Bound
	height int
	found  bool
}

// descend searches for the child of this height in which the keys within a bound begin, or stops at
// the root's cell if the tree is lower than that. It starts again only when another call has
// replaced a node.
func (x *index) descend(g *offptr.Guard, from *leaves.Bound, height int, p *path, fence *fenceSearch) {
	for !x.tryDescend(g, from, height, p, fence) {
		if p.parentCell == nil || p.parentCell.Load() == p.parentWord {
			fault.Corrupt("a cell of the tree is gone, and is still linked")
		}
	}
}

func (x *index) tryDescend(g *offptr.Guard, from *leaves.Bound, height int, p *path, fence *fenceSearch) (ok bool) {
	*p = path{cell: &x.root.top}
	p.word = leaves.Follow(g, p.slot, p.cell)
	if fence != nil {
		fence.found = false
	}
	for w := p.word; w != leaves.Gone && w.Depth() > height; w = p.word {
		if w.Live() == 0 {
			fault.Corrupt("a cell of height %d is empty", w.Depth())
		}
		if w.Depth() == leafHeight+1 && p.parentCell != nil { // the higher nodes are few, and stay in the processor's cache
			x.Mem.Prefetch(w.Block().Offset(), nodeHeaderSize+2*fanout*shm.WordSize)
		}
		n := x.nodeAt(w.Block())
		child := 0
		if from.Direction == leaves.DownFromEnd {
			child = n.count - 1
		} else if len(from.Bytes) > 0 {
			child = x.childFor(n, from.Bytes, from.Direction == leaves.Down)
		}
		if fence != nil && w.Depth() > fence.height {
			x.noteFence(fence, n, child, from)
		}
		p.parent, p.childIndex, p.parentCell, p.parentWord = n, child, p.cell, w
		p.cell, p.slot = x.cell(n, child), nextSlot(p.slot)
		p.word = leaves.Follow(g, p.slot, p.cell)
		if p.word != leaves.Gone && p.word.Depth() != w.Depth()-1 {
			fault.Corrupt("the node at %#x has a child of the wrong height", n.at)
		}
	}
	return p.word != leaves.Gone
}

// noteFence notes the fence that a walk meets when it leaves a child, unless the walk then leaves
// the whole node, whose parent has that fence.
func (x *index) noteFence(f *fenceSearch, n node, child int, from *leaves.Bound) {
	if from.Direction == leaves.Up {
		child++
	}
	if child == 0 || child == n.count {
		return
	}
	fence := x.fence(n, child)
	requireProgress(from, fence, n)
	f.beyond.SetFence(leaves.Key{Bytes: fence}, from.Direction)
	f.found = true
}

// requireProgress makes sure that damage cannot lead a walk round for ever.
func requireProgress(from *leaves.Bound, fence []byte, n node) {
	sign := bytes.Compare(fence, from.Bytes)
	if from.Direction == leaves.Up && sign <= 0 || from.Direction == leaves.Down && sign >= 0 {
		fault.Corrupt("the fences of the node at %#x are out of order", n.at)
	}
}

// placeOf makes p the place of the leaf at the end of a path. The grandparent's slot becomes the
// spare slot.
func (x *index) placeOf(path *path, p *leaves.Place) {
	if path.word.Depth() != leafHeight {
		fault.Corrupt("the tree has no height")
	}
	if path.word.Live() != 0 {
		x.Mem.Prefetch(path.word.Block().Offset(), 7*shm.CacheLine)
	}
	x.At(p, path.cell, path.word, nextSlot(path.slot))
}

// Locate implements leaves.Index.
func (x *index) Locate(g *offptr.Guard, k leaves.Key, p *leaves.Place) {
	var found path
	x.descend(g, &leaves.Bound{Key: k}, leafHeight, &found, nil)
	x.placeOf(&found, p)
}

// Seek implements leaves.Index.
func (x *index) Seek(g *offptr.Guard, from *leaves.Bound, p *leaves.Place, beyond *leaves.Bound) (more bool) {
	var found path
	fence := fenceSearch{beyond: beyond, height: leafHeight}
	x.descend(g, from, leafHeight, &found, &fence)
	x.placeOf(&found, p)
	x.prefetchSibling(&found, from.Direction)
	return fence.found
}

// prefetchSibling fetches the leaf that a walk visits next.
func (x *index) prefetchSibling(p *path, d leaves.Direction) {
	next := p.childIndex + 1
	if d != leaves.Up {
		next = p.childIndex - 1
	}
	if next >= 0 && next < p.parent.count && !shm.Simulated {
		x.Mem.Prefetch(x.cell(p.parent, next).Load().Block().Offset(), 7*shm.CacheLine)
	}
}
