//go:build sim

package simtest

// This is the only file of the harness and the scenarios that looks inside the library.

import (
	"errors"
	"fmt"
	"unsafe"

	"github.com/casement/casement/internal/object"
	ioffptr "github.com/casement/casement/internal/offptr"
	isegment "github.com/casement/casement/internal/segment"
	"github.com/casement/casement/internal/segment/heap"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/testing/sim"
	"github.com/casement/casement/segment"
)

// Sizes, in bytes.
const (
	SegmentSize = isegment.MinSize // of the segment in a trial
	PageSize    = heap.PageSize    // of a page of the heap
	PageHeader  = shm.CacheLine    // what a run of pages spends before its block
)

// SegmentPath returns the file of a named segment.
func SegmentPath(name string) (string, error) { return isegment.Path(name) }

func inside(s *segment.Segment) *isegment.Segment { return object.Of(s).Segment }

// tick does one round of the background maintenance, which a simulated peer lacks.
func tick(s *segment.Segment) error { return object.Of(s).Maintenance.Tick() }

// Block is a block of the heap that is in use.
type Block struct {
	At, Size int
	state    heap.State
}

func (b Block) retired() bool { return b.state.Status() >= heap.Retired }

func blocksInUse(s *segment.Segment) (blocks []Block) {
	for b := range inside(s).Heap.AllBlocks() {
		blocks = append(blocks, Block{int(b.At), int(b.Size), b.State})
	}
	return blocks
}

// awaitsItsPage reports whether a block is an orphan in a slab that some call is allocating from.
func (b Block) awaitsItsPage(s *segment.Segment) bool {
	h := inside(s).Heap
	return b.state.Status() == heap.Orphaned && h.ExtentAt(h.PageOf(shm.Offset(b.At))).IsOwned
}

// allocBlock allocates a block without first recovering anything to make room.
func allocBlock(s *segment.Segment, size int) (Block, error) {
	at, err := inside(s).Heap.Alloc(nil, heap.Request{Size: shm.Size(size), State: heap.LooseState})
	if err != nil {
		return Block{}, err
	}
	return Block{int(at), int(heap.RoundUp(shm.Size(size))), heap.LooseState}, nil
}

func freeBlock(s *segment.Segment, b Block) error {
	return object.Of(s).Allocator.FreeLoose(shm.Offset(b.At))
}

// allocWholeHeap allocates the largest block that an empty heap has room for.
func allocWholeHeap(s *segment.Segment) error {
	return inside(s).Do(func() error {
		new(heap.HintRebuilder).Step(inside(s).Heap) // as a failing allocation would; that would also zero the block, slowly
		_, err := inside(s).Heap.Alloc(nil, heap.Request{Size: inside(s).Heap.Largest(), State: heap.LooseState})
		return err
	})
}

func hollowBytes(s *segment.Segment) int { return int(inside(s).Heap.HollowPages()) * PageSize }

// checkPageOwners verifies that no dead peer owns a page. It recovers nothing.
func checkPageOwners(s *segment.Segment) error {
	for id := range inside(s).Heap.Owners() {
		if !inside(s).Peers.Alive(id) {
			return fmt.Errorf("the dead peer %#x still owns a page", id)
		}
	}
	return nil
}

// checkGuardOwners verifies that no dead peer owns a guard. It recovers nothing.
func checkGuardOwners(s *segment.Segment) error {
	var found error
	err := object.Of(s).Directory.Each(func(e object.Entry, _ *ioffptr.Guard) {
		for at, guard := range e.Domain().Guards.All(inside(s).Mem) {
			if id := guard.Owner(); id != 0 && !inside(s).Peers.Alive(id) {
				found = fmt.Errorf("the dead peer %#x still owns the guard at %#x", id, at)
			}
		}
	})
	return errors.Join(found, err)
}

// The low bits of a shared status, which are zero if it is free.
const (
	statusPhase     = 3
	statusUndecided = 1
)

// IsUndecidedStatus reports whether a word is the shared status of a transaction, and undecided.
func (c *Client[H, S]) IsUndecidedStatus(word *uint64) bool {
	if c.Segment == nil {
		return false
	}
	at := inside(c.Segment).Mem.OffsetOf(unsafe.Pointer(word))
	return at-isegment.StatusesAt < isegment.Statuses*shm.CacheLine && *word&statusPhase == statusUndecided
}

func checkStatusesFree(memory []byte) error {
	for i := range isegment.Statuses {
		if memory[int(isegment.StatusesAt)+i*shm.CacheLine]&statusPhase != 0 {
			return fmt.Errorf("the shared status %d has leaked", i)
		}
	}
	return nil
}

// heapView shows the scheduler which blocks are freed, so that it can poison them.
type heapView struct{ segment *isegment.Segment }

func viewHeap(s *segment.Segment) sim.Heap { return heapView{inside(s)} }

func (v heapView) AppendFreeable(blocks []sim.Extent, word shm.Offset) []sim.Extent {
	if word%PageSize >= PageHeader { // it is not a block's state word
		return blocks
	}
	page := v.segment.Heap.PageOf(word)
	for b := range v.segment.Heap.Blocks(page, page) {
		blocks = append(blocks, sim.Extent{At: b.At, Size: b.Size})
	}
	return blocks
}

func (v heapView) IsFree(b sim.Extent) bool {
	state, _ := v.segment.Heap.Lookup(b.At)
	return state == heap.Free
}

func (v heapView) Bytes(b sim.Extent) []byte { return v.segment.Mem.Bytes(b.At, b.Size) }
