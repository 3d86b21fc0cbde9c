package queue

import (
	"cmp"
	"slices"

	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/segment/heap"
	"github.com/casement/casement/internal/shm"
)

// leaseTable precedes count leases, and takes the room of one. Its maker writes it all before
// linking it first in the root's list. Tables stay until the queue is removed.
type leaseTable struct {
	_     offptr.Block
	next  offptr.Link[leaseTable]
	kind  shm.Word[blockKind]
	count shm.Counter
}

// maxTable is about the most leases in one table.
const maxTable = 1 << 16

func (v *view) tables(yield func(offptr.Ptr[leaseTable], *leaseTable) bool) {
	var cycle shm.CycleCheck
	for at := v.root.leases.Load(); at != 0; {
		cycle.Visit(at.Offset())
		t := at.Deref(v.mem)
		if !yield(at, t) {
			return
		}
		at = t.next.Load()
	}
}

func leaseIn(table offptr.Ptr[leaseTable], i int) offptr.Ptr[lease] {
	return offptr.Ptr[lease](table) + offptr.Ptr[lease](leaseSize*(1+i))
}

func (v *view) leasesOf(at offptr.Ptr[leaseTable], t *leaseTable) []lease {
	return shm.Array[lease](v.mem, leaseIn(at, 0).Offset(), int(min(t.count.Load(), 2*maxTable)))
}

func (v *view) leases(yield func(offptr.Ptr[lease], *lease) bool) {
	for at, t := range v.tables {
		leases := v.leasesOf(at, t)
		for i := range leases {
			if !yield(leaseIn(at, i), &leases[i]) {
				return
			}
		}
	}
}

// addTable doubles the number of leases, of which the queue has this many.
func (c *consumer) addTable(have int) error {
	const fromReserve = 96 // draining a full segment may take some of the reserve, but not all
	effort := offptr.Reclaim
	if have < fromReserve {
		effort = offptr.Reserve
	}
	wanted := heap.RoundUp(leaseSize * shm.Size(1+min(have, maxTable)))
	at, size, err := allocUpTo[leaseTable](c.guard, wanted, heap.ReserveSize, effort)
	if err != nil {
		return err
	}
	shm.Clear(c.mem.Bytes(at.Offset(), size))
	t := at.Deref(c.mem)
	t.kind.StoreRelease(leaseBlock)
	t.count.StoreRelease(uint64(size/leaseSize - 1))
	for {
		first := c.root.leases.Load()
		t.next.StoreRelease(first)
		if c.guard.Link(func() bool { return c.root.leases.CompareAndSwap(first, at) }) {
			return nil
		}
	}
}

// heldBefore counts the unacknowledged messages that come before front.
func (v *view) heldBefore(front sequence) (n int) {
	for _, l := range v.leases {
		if state := l.state.Load(); state.phase() == held && state.sequence() < front {
			n++
		}
	}
	return n
}

// leaseSnapshot is a lease with the state in which it was seen.
type leaseSnapshot struct {
	at    offptr.Ptr[lease]
	state leaseState
}

// heldOldestFirst returns the held leases that are wanted, in the order of their messages.
func (v *view) heldOldestFirst(wanted func(*lease) bool) (found []leaseSnapshot) {
	for at, l := range v.leases {
		if state := l.state.Load(); state.phase() == held && wanted(l) {
			found = append(found, leaseSnapshot{at, state})
		}
	}
	slices.SortFunc(found, func(a, b leaseSnapshot) int { return cmp.Compare(a.state, b.state) })
	return found
}

// pinnedChunks is offptr.Hooks.Pinned.
func (v *view) pinnedChunks(blocks []offptr.Ptr[offptr.Block]) []offptr.Ptr[offptr.Block] {
	for _, l := range v.leases {
		if l.state.Load() == 0 {
			continue
		}
		if block := l.chunk.Load().Block(); len(blocks) == 0 || blocks[len(blocks)-1] != block {
			blocks = append(blocks, block)
		}
	}
	return blocks
}
