package skiplist

// These are the chain's changes, with the work on the towers around each.

import (
	"encoding/binary"
	"math/bits"

	"github.com/cespare/xxhash/v2"

	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/offptr/chain"
	"github.com/casement/casement/internal/shm"
)

// newNodeSlot keeps a new node while chain.TargetSlot has the one that it replaces. No adopter
// looks at it, so it does no harm if the node is discarded.
const newNodeSlot = chain.TargetSlot - 1

// heightFor draws a key's height from its hash, so that no order of insertions and deletions
// can spoil the levels. Under the scheduler, odd numbers have height 1, and multiples of four 3.
func (x *index) heightFor(k chain.Key) int {
	const bitsPerLevel = 2*shm.Normal + 1*shm.Tiny
	var d xxhash.Digest
	d.ResetWithSeed(x.seed)
	_, _ = d.Write(binary.LittleEndian.AppendUint64(make([]byte, 0, 8), k.Order))
	_, _ = d.Write(k.Bytes)
	return min(1+bits.TrailingZeros64(shm.Tuned(d.Sum64(), k.Order))/bitsPerLevel, maxHeight)
}

func (x *index) heightOf(n chain.Node) int {
	at, size := x.Chain.ValueExtent(n)
	return tower(at).heightWithin(x.Chain.Mem, size)
}

// New implements keyed.Nodes.
func (x *index) New(g *offptr.Guard, k chain.Key, valueSize shm.Size) (chain.Node, error) {
	height := x.heightFor(k)
	n, err := x.Chain.New(g, k, towerSize(height)+valueSize)
	if err == nil {
		x.initTower(towerOf(n), height)
	}
	return n, err
}

func (x *index) initTower(t tower, height int) {
	t.height(x.Chain.Mem).StoreRelease(uint64(height))
	for level := 1; level < height; level++ {
		t.link(x.Chain.Mem, level).StoreRelease(0)
	}
}

// Value implements keyed.Nodes.
func (x *index) Value(n chain.Node) []byte {
	at, size := x.Chain.ValueExtent(n)
	before := towerSize(tower(at).heightWithin(x.Chain.Mem, size))
	return x.Chain.Mem.Bytes(at.Plus(before), size-before)
}

// Put implements keyed.Nodes.
func (x *index) Put(g *offptr.Guard, p chain.Place, n chain.Node) bool {
	replacesTall := p.Found && x.markTower(p.Node)
	g.CopyHazard(newNodeSlot, n.At.Block())
	if !x.Chain.Put(g, p, n) {
		return false
	}
	if replacesTall {
		x.Chain.UnlinkTarget(g)
	}
	x.linkTower(g, n)
	return true
}

// Delete implements keyed.Nodes.
func (x *index) Delete(g *offptr.Guard, p chain.Place) bool {
	isTall := x.markTower(p.Node)
	if !x.Chain.Delete(g, p) {
		return false
	}
	if isTall {
		x.Chain.UnlinkTarget(g)
	}
	return true
}

// markTower marks a node's upper links, also on the levels that it has yet to join, and reports
// whether it has any.
func (x *index) markTower(n chain.Node) (isTall bool) {
	t, height := towerOf(n), x.heightOf(n)
	for level := height - 1; level > 0; level-- {
		t.link(x.Chain.Mem, level).SetBits(mark)
	}
	return height > 1
}

// linkTower puts the node that we have just linked on its upper levels, until it is marked.
func (x *index) linkTower(g *offptr.Guard, n chain.Node) {
	height := x.heightOf(n)
	if height == 1 {
		return
	}
	g.CopyHazard(chain.TargetSlot, n.At.Block())
	for level := 1; level < height; level++ {
		if !x.join(g, n, level) {
			break
		}
	}
	x.Chain.UnlinkTarget(g) // the deleter's search may have come before our last link
}

// join puts a node on a level, unless its link there has been marked.
//
// It sets that link after the search. A later node of the same key exists only once this one is
// marked, so the two are never on a level together, where one could hide the other from a search.
func (x *index) join(g *offptr.Guard, n chain.Node, level int) (joined bool) {
	k, next := x.Chain.Key(n), towerOf(n).link(x.Chain.Mem, level)
	for {
		p := x.search(g, k, level)
		succ := next.Load()
		if succ.marked() || !next.CompareAndSwap(succ, p.cur) {
			return false
		}
		if p.prev.CompareAndSwap(p.cur, ref(n.At)) {
			return true
		}
	}
}
