package offptr

// How an upgrade hands a domain the blocks that must keep their offsets, in a segment that nobody else can see yet.

import (
	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/segment/heap"
	"github.com/casement/casement/internal/segment/peer"
)

// Inherit makes a loose block the guard's newly allocated block, as if Alloc had returned it.
func (g *Guard) Inherit(block Ptr[Block]) {
	h := g.domain.Heap
	_, size := h.Lookup(block.Offset())
	if !h.ChangeState(block.Offset(), heap.LooseState, g.state(heap.Live)) {
		fault.Corrupt("the block at %#x is not loose", block)
	}
	g.allocating[0].StoreRelease(heap.Intent(block))
	g.allocated[0] = allocation{block, size}
	g.widenSpan(block.Offset())
}

// LeaveInDoubt leaves an object's guard as if its owner had died in the middle of unlinking a block. So the adopter
// asks the structure about the block, and retires the block unless it is linked.
func (g *Guard) LeaveInDoubt(block Ptr[Block]) {
	g.SetHazard(0, block)
	g.Tally.copyAside()
	g.activity.StoreRelease(g.activity.Load() + 1)
	g.announce(Blocks{}, Blocks{block})
	g.owner.Store(peer.Vacant) // which is no peer's ID, and so is gone
}
