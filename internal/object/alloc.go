package object

import (
	"errors"
	"fmt"
	"io/fs"
	"sync/atomic"
	"time"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/segment"
	"github.com/casement/casement/internal/segment/heap"
	"github.com/casement/casement/internal/shm"
	isync "github.com/casement/casement/internal/sync"
)

// Allocator is the heap as calls use it: through a cache, and with maintenance and
// compaction to fall back on when memory is short.
type Allocator struct {
	segment     *segment.Segment
	heap        *heap.Heap
	calls       *isync.Pool[heap.Cache]
	maintenance *Maintenance
	compactor   *Compactor

	shortTicks atomic.Int32 // for how many more ticks slabs are scarce
}

// noteShortage follows the failure of a small allocation. Only a slab's owner can allocate there. So where a size has
// one slab and no page is free, a cache that kept its slabs until the next tick would make all other processes fail.
// For about a second each allocation therefore gives its slab up at once.
func (a *Allocator) noteShortage() {
	if !shm.Simulated { // under the scheduler no time passes
		a.shortTicks.Store(int32(time.Second / isync.MaxSleep))
	}
}

// tick ends a shortage, if no allocation has failed for a while.
func (a *Allocator) tick() {
	if left := a.shortTicks.Load(); left > 0 {
		a.shortTicks.CompareAndSwap(left, left-1)
	}
}

// NewLoose allocates a zeroed block that belongs to no object.
func (a *Allocator) NewLoose(size shm.Size) (shm.Offset, error) {
	if call := a.calls.TryAcquire(); call != nil {
		block := a.heap.TryAllocLoose(&call.State, size)
		call.Release()
		if block != 0 {
			return block, nil
		}
	}
	return a.newLooseSlow(size)
}

func (a *Allocator) newLooseSlow(size shm.Size) (shm.Offset, error) {
	call, err := a.calls.Acquire()
	if err != nil {
		return 0, err
	}
	defer call.Release()
	r := heap.Request{Size: size, State: heap.LooseState}
	block, err := a.heap.Alloc(&call.State, r)
	if err != nil {
		a.heap.Flush(&call.State)
		block, err = a.alloc(r, offptr.Reclaim, new(offptr.Spending))
	}
	if err != nil {
		return 0, err
	}
	shm.Clear(a.segment.Mem.Bytes(block, size))
	return block, nil
}

// FreeLoose frees a block from NewLoose. It ignores zero.
func (a *Allocator) FreeLoose(block shm.Offset) error {
	if call := a.calls.TryAcquire(); call != nil {
		freed := a.heap.TryFreeLoose(&call.State, block)
		call.Release()
		if freed {
			return nil
		}
	}
	return a.freeLooseSlow(block)
}

func (a *Allocator) freeLooseSlow(block shm.Offset) error {
	call, err := a.calls.Acquire()
	if err != nil {
		return err
	}
	if block != 0 && !a.heap.Free(block, heap.LooseState) {
		err = fmt.Errorf("%w: offset %#x was not returned by New or MakeSlice, or is free already", fs.ErrInvalid, block)
	}
	call.Release()
	return err
}

// alloc returns a block that is not zeroed.
func (a *Allocator) alloc(r heap.Request, effort offptr.Effort, spent *offptr.Spending) (shm.Offset, error) {
	if call := a.calls.TryAcquire(); call != nil {
		block := call.State.TryAlloc(r)
		call.Release()
		if block != 0 {
			return block, nil
		}
	}
	if largest := a.heap.Largest(); r.Size > largest {
		return 0, fault.TooLarge(uint64(r.Size), uint64(largest))
	}
	if r.Size > heap.PageSize && !r.Zone.IsLow() {
		_ = a.segment.Do(func() error { // damage elsewhere is not this call's error
			a.compactor.keepSpareRow(r.Size)
			return nil
		})
	}
	block, err := a.try(r)
	if effort == offptr.Try || !errors.Is(err, fault.ErrNoSpace) {
		return block, err
	}
	err = a.segment.Do(func() (err error) {
		block, err = a.allocSlow(r, effort, spent)
		if errors.Is(err, fault.ErrNoSpace) {
			err = a.heap.ExplainShortage(r.Size, err)
		}
		return err
	})
	return block, err
}

// allocSlow tries again after each way of finding memory that the effort allows.
func (a *Allocator) allocSlow(r heap.Request, effort offptr.Effort, spent *offptr.Spending) (block shm.Offset, err error) {
	retry := func() (ended bool) {
		block, err = a.try(r)
		return !errors.Is(err, fault.ErrNoSpace)
	}
	if r.Size <= heap.PageSize/2 && !r.Zone.IsSparing() {
		a.noteShortage()
	}
	a.maintenance.report(a.maintenance.runForMemory()) // damage elsewhere is not this call's error
	if retry() {
		return block, err
	}
	if r.Zone.IsProducing() && a.isShareInSlabs() {
		r.Zone = heap.OnlyHigh
	}
	if effort == offptr.Reserve {
		return a.heap.AllocReserve(r)
	}
	a.heap.YieldToTrimmer(retry)
	if effort != offptr.Gather && errors.Is(err, fault.ErrNoSpace) {
		a.compactor.makeRoom(r, effort, spent, retry)
	}
	return block, err
}

// isShareInSlabs reports whether a large heap has ample room in sparse slabs. That room then stands in for the
// free pages that producers must leave, since compacting it into free pages would take too long.
func (a *Allocator) isShareInSlabs() bool {
	return a.heap.PageCount >= largeHeap && a.heap.RoomInSlabs() >= a.heap.PageCount/4
}

func (a *Allocator) try(r heap.Request) (shm.Offset, error) {
	call, err := a.calls.AcquireWithin()
	if err != nil {
		return 0, err
	}
	defer call.Release()
	if a.shortTicks.Load() > 0 {
		defer a.heap.Flush(&call.State)
	}
	return a.heap.Alloc(&call.State, r)
}
