package queue

import (
	"cmp"
	"iter"
	"slices"
	"sort"

	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/segment/heap"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/chunklog"
)

// leaseTable precedes count leases, and takes the room of one. Its maker writes it all before
// linking it first in the root's list. Tables stay until the queue is removed.
type leaseTable struct {
	_     offptr.Block
	next  offptr.Link[leaseTable]
	kind  shm.Word[chunklog.BlockKind]
	count shm.Counter
}

const (
	// maxTable is about the most leases in one table.
	maxTable = 1 << 16
	// fewLeases is how many can be read in less time than it takes to avoid reading them.
	fewLeases = 256*shm.Normal + 2*shm.Tiny
)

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

// leasesAfter yields the leases that come after one, in the order of leases.
func (v *view) leasesAfter(first offptr.Ptr[lease]) iter.Seq2[offptr.Ptr[lease], *lease] {
	return func(yield func(offptr.Ptr[lease], *lease) bool) {
		isLater := false
		for at, t := range v.tables {
			leases, from := v.leasesOf(at, t), 0
			if !isLater {
				from = int(min((first-leaseIn(at, 0))/leaseSize, 2*maxTable)) + 1
				isLater = from <= len(leases)
			}
			for i := from; i < len(leases); i++ {
				if !yield(leaseIn(at, i), &leases[i]) {
					return
				}
			}
		}
	}
}

// leaseIndex numbers a queue's leases. It does not change once it is made.
type leaseIndex struct {
	newest  offptr.Ptr[leaseTable] // the root's link when it was made
	largest offptr.Ptr[leaseTable]
	spans   []leaseSpan // one for each table, by offset
	total   int
}

// leaseSpan is one table's leases.
type leaseSpan struct {
	first         offptr.Ptr[lease]
	count, number int // number is that of the first
}

// leaseIndex returns an index that has every table.
func (q *Queue) leaseIndex() *leaseIndex {
	if x := q.index.Load(); x != nil && x.newest == q.root.leases.Load() {
		return x
	}
	x, most := new(leaseIndex), 0
	for at, t := range q.tables {
		n := len(q.leasesOf(at, t))
		x.newest = cmp.Or(x.newest, at)
		if n >= most { // the oldest among equals, so that the choice seldom changes
			x.largest, most = at, n
		}
		x.spans = append(x.spans, leaseSpan{leaseIn(at, 0), n, x.total})
		x.total += n
	}
	slices.SortFunc(x.spans, func(a, b leaseSpan) int { return cmp.Compare(a.first, b.first) })
	q.index.Store(x)
	return x
}

// number returns a lease's number, or false if there is no lease at that place.
func (x *leaseIndex) number(at offptr.Ptr[lease]) (int, bool) {
	after := sort.Search(len(x.spans), func(i int) bool { return x.spans[i].first > at })
	if after == 0 {
		return 0, false
	}
	s := x.spans[after-1]
	i := int((at - s.first) / leaseSize)
	return s.number + i, i < s.count
}

// tableSize returns the size of the table to add to this many leases. The first tables come
// in only two sizes, since each size takes a page of the low zone. Later ones double the number.
func tableSize(have int) shm.Size {
	const (
		inSmallTables = 12*shm.Normal + 3*shm.Tiny
		mediumTable   = 4032*shm.Normal + 448*shm.Tiny
		inOnePage     = heap.PageSize/leaseSize - 2
	)
	switch {
	case have < inSmallTables:
		return heap.ReserveSize
	case have < inOnePage:
		return mediumTable
	}
	return heap.RoundUp(leaseSize * shm.Size(1+min(have, maxTable)))
}

// addTable adds to the leases, of which the queue has this many.
func (c *consumer) addTable(have int, effort offptr.Effort) error {
	at, size, err := chunklog.AllocUpTo[leaseTable](c.guard, heap.PreferLow, tableSize(have), heap.ReserveSize, effort)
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
func (v *view) heldBefore(front chunklog.Sequence) (n int) {
	for _, l := range v.leases {
		if l.state.Load().isHeldBefore(front) {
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
