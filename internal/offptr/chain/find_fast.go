package chain

// TryFind is the fast path of a Find that is only to read a value. It is safe for Find's reasons:
// it protects each node, in slots 0 and 1 by turns, and reads the link to it again before looking at it.
// That link is unmarked, so its holder and the node are both in the chain then. It takes effect as
// any lookup does.
//
// It writes only those two hazards. Whatever would need more it leaves to Find: a link that has changed,
// a marked node, a tie of orders, a sentinel on the way, a large node, and all damage. So it never
// panics, and its caller need defer nothing. Orders must rise, so it ends.

import (
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/segment/heap"
	"github.com/casement/casement/internal/shm"
)

// SmallNode is the start of a node, and whatever follows that in the segment. One check of its place
// serves for all of a small node's parts. Like Heap.RequireSize, it believes sizes of up to a page.
type SmallNode struct {
	header Header
	rest   [heap.PageSize - headerSize]byte
}

// smallSizes has the bits that the sizes of a key and a value may have, for both to lie in a SmallNode.
const smallSizes sizes = (heap.PageSize/4-1)<<valueBits | (heap.PageSize/2 - 1)

// TryFind searches from a link that comes before the order. It returns the first node that has the
// order, protected until EndTryFind; or else nil, and whether there is surely no such node.
func TryFind(mem shm.Memory, g *offptr.Record, prev *Link, order uint64) (_ *SmallNode, isAbsent bool) {
	for slot, predOrder := 0, uint64(0); ; slot ^= 1 {
		cur := prev.Load()
		if cur == 0 {
			return nil, true
		}
		if !mem.HasWords(shm.Offset(cur), heap.PageSize) { // it is marked, a sentinel, damaged or near the end
			return nil, cur&(mark|sentinel) == sentinel && cur.sentinelOrder() > order
		}
		n := shm.At[SmallNode](mem, shm.Offset(cur))
		g.SetHazard(slot&1, offptr.Ptr[offptr.Block](cur))
		if prev.Load() != cur {
			return nil, false
		}
		curOrder := n.header.order.Load()
		if curOrder == order {
			if n.header.next.Load().marked() || n.header.sizes.Load()&^smallSizes != 0 {
				return nil, false
			}
			return n, false
		}
		if curOrder > order || curOrder <= predOrder {
			return nil, curOrder > order
		}
		prev, predOrder = &n.header.next, curOrder
	}
}

// Prefetch asks for the node's first few cache lines. The processor runs ahead to this
// while it waits for the header, so the value arrives with that.
func (n *SmallNode) Prefetch() { shm.MemoryOf(n.rest[:]).Prefetch(0, 3*shm.CacheLine) }

// sizes are small even if they have changed since TryFind, as they can if a damaged link led here.
func (n *SmallNode) sizes() sizes { return n.header.sizes.Load() & smallSizes }

// HasKey reports whether the node's key has these bytes.
func (n *SmallNode) HasKey(key []byte) bool {
	if n.sizes().key() != shm.Size(len(key)) {
		return false
	}
	if len(key) == 8 { // the commonest size is not worth a call
		return [8]byte(n.rest[:]) == [8]byte(key)
	}
	return string(n.rest[:len(key)]) == string(key)
}

// Value returns the value, in place, of a node whose key has this size.
func (n *SmallNode) Value(keySize int) []byte {
	return n.rest[shm.Align(shm.Size(keySize), shm.WordSize):][:n.sizes().value()]
}

// EndTryFind clears the hazards.
func EndTryFind(g *offptr.Record) {
	g.ClearHazard(0)
	g.ClearHazard(1)
}
