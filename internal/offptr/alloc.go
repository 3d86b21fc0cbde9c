package offptr

import (
	"errors"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/segment/heap"
	"github.com/casement/casement/internal/shm"
)

// Effort says how hard an allocation tries.
type Effort uint8

// The efforts.
const (
	Try     Effort = iota
	Gather         // reap the dead and free what has been retired, before giving up
	Reclaim        // Gather, and then compact
	Compact        // Reclaim, however lately a compaction has failed, and then evict the object's own blocks
	Reserve        // Gather, and then use the reserve: for what opening and draining need
)

// Source says where a block is to come from. The zero value only tries, in heap.PreferHigh.
type Source struct {
	Zone   heap.Zone
	Effort Effort
	// Outside, if not nil, has pages that are being emptied. The allocation then only tries.
	Outside *heap.Evacuation

	// IsFixed is as in a heap.Request.
	IsFixed bool

	isBrief bool // as in a heap.Request
}

// Spending is what one call has spent on compaction, over all of its allocations. Package object sets the budget.
type Spending struct {
	Compactions int
	Work        int64
	Linked      shm.Size // the bytes that the call's commit links, which earn the call a larger budget
}

// allocation is a block that a guard has allocated, and has yet to link or discard.
type allocation struct {
	block Ptr[Block]
	size  shm.Size // as the heap rounds it
}

// Alloc allocates a block of size bytes, not zeroed, for a T and whatever follows
// it. A guard can have two blocks that it has neither linked nor discarded.
func Alloc[T any](g *Guard, size shm.Size, effort Effort) (Ptr[T], error) {
	return AllocIn[T](g, heap.PreferHigh, size, effort)
}

// AllocIn is Alloc with a choice of zone.
func AllocIn[T any](g *Guard, zone heap.Zone, size shm.Size, effort Effort) (Ptr[T], error) {
	block, err := g.AllocFrom(Source{Zone: zone, Effort: effort}, size)
	return Ptr[T](block), err
}

// AllocFrom is Alloc with a choice of source.
func (g *Guard) AllocFrom(source Source, size shm.Size) (Ptr[Block], error) {
	i := g.indexOf(0)
	if g.spares.listed != 0 && size <= largestSpare && source.Outside == nil && !source.Zone.IsLow() && !source.IsFixed {
		if spare := g.takeSpare(size, &g.allocating[i]); spare.block != 0 {
			g.allocated[i] = spare
			return spare.block, nil
		}
	}
	r := heap.Request{Size: size, State: g.state(heap.Live), Zone: source.Zone, IsFixed: source.IsFixed, IsBrief: source.isBrief, Intent: &g.allocating[i]}
	block, err := g.request(r, source)
	if err != nil {
		return 0, err
	}
	g.allocated[i] = allocation{Ptr[Block](block), heap.RoundUp(size)}
	g.widenSpan(block)
	return Ptr[Block](block), nil
}

// AllocAtLeast is AllocFrom that takes a larger block, of up to largest bytes, before it makes any effort.
func (g *Guard) AllocAtLeast(source Source, size, largest shm.Size) (Ptr[Block], error) {
	try := source
	try.Effort = Try
	block, err := g.AllocFrom(try, size)
	if err == nil || !errors.Is(err, fault.ErrNoSpace) {
		return block, err
	}
	return g.AllocInShortage(source, size, largest, err)
}

// AllocInShortage is the rest of AllocAtLeast, once an attempt with no effort has failed with an error.
func (g *Guard) AllocInShortage(source Source, size, largest shm.Size, err error) (Ptr[Block], error) {
	if block := g.allocLarger(source, size, largest); block != 0 {
		return block, nil
	}
	if source.Effort == Try {
		return 0, err
	}
	block, err := g.AllocFrom(source, size)
	if err == nil || !errors.Is(err, fault.ErrNoSpace) {
		return block, err
	}
	if block := g.allocLarger(source, size, largest); block != 0 { // the effort may have freed a larger block
		return block, nil
	}
	return 0, err
}

// allocLarger returns a block of the next larger size class that has a free block, up to largest, or else zero.
func (g *Guard) allocLarger(source Source, size, largest shm.Size) Ptr[Block] {
	source.Effort = Try
	for size = heap.RoundUp(size) + 1; size <= largest; size = heap.RoundUp(size) + 1 {
		if block, err := g.AllocFrom(source, size); err == nil {
			return block
		}
	}
	return 0
}

func (g *Guard) request(r heap.Request, source Source) (shm.Offset, error) {
	if source.Outside != nil {
		return source.Outside.Alloc(r)
	}
	d := g.domain
	block, err := d.Alloc(r, Try, nil)
	if err == nil || source.Effort == Try {
		return block, err
	}
	g.Scan()
	g.spending.Linked = shm.Size(max(g.commit.effect.Bytes, 0))
	block, err = d.Alloc(r, source.Effort, &g.spending)
	if err != nil && g.retired.Load() != 0 {
		g.Scan() // the guards of dead peers and idle contexts have just lost their hazards
		block, err = d.Alloc(r, Try, nil)
	}
	return block, err
}

// RenewBudget begins a call that may compact. Finish renews the budget for the next call.
func (g *Guard) RenewBudget() { g.spending = Spending{} }

// indexOf returns the index of the allocating intent that names a block. For zero it returns
// the index of a free intent. Damage can leave no intent free, by making a step fail or pass without linking its blocks.
func (g *Guard) indexOf(block Ptr[Block]) int {
	if g.allocated[0].block == block {
		return 0
	}
	if g.allocated[1].block != block {
		panic(fault.Damage("an earlier step has lost track of its new blocks")) // fault.Corrupt would prevent inlining
	}
	return 1
}

func (g *Guard) widenSpan(block shm.Offset) {
	if g.ofObject == nil {
		return
	}
	span := g.ofObject.span.Load()
	if wider := span.with(g.domain.Heap.PageOf(block)); wider != span {
		g.ofObject.span.StoreRelease(wider)
	}
}

// Discard frees the blocks that the guard has allocated and not linked.
func (g *Guard) Discard() {
	g.DiscardBlock(g.allocated[0].block)
	g.DiscardBlock(g.allocated[1].block)
}

// DiscardBlock frees one block that the guard has allocated and not linked. It ignores zero.
func (g *Guard) DiscardBlock(block Ptr[Block]) {
	if block == 0 {
		return
	}
	i := g.indexOf(block)
	g.domain.Heap.Free(block.Offset(), g.state(heap.Live))
	g.noteActivity()
	g.forgetAllocated(i)
}

func (g *Guard) forgetAllocated(i int) {
	g.allocated[i] = allocation{}
	g.allocating[i].StoreRelease(0)
}
