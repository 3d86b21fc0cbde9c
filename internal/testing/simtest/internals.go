//go:build sim

package simtest

// This is the only file of the harness and the scenarios that looks inside the library.

import (
	"errors"
	"fmt"

	"github.com/casement/casement/internal/core"
	"github.com/casement/casement/internal/hazard"
	"github.com/casement/casement/internal/heap"
	"github.com/casement/casement/internal/names"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/testing/sim"
	"github.com/casement/casement/segment"
)

// Sizes, in bytes.
const (
	SegmentSize = core.MinSize  // of the segment in a trial
	PageSize    = heap.PageSize // of a page of the heap
	PageHeader  = shm.CacheLine // what a run of pages spends before its block
)

// SegmentPath returns the file of a named segment.
func SegmentPath(name string) (string, error) { return core.Path(name) }

func inside(s *segment.Segment) *core.Segment { return (*core.Segment)(s) }

// tick does one round of the background maintenance, which a simulated peer lacks.
func tick(s *segment.Segment) error { return inside(s).Tick() }

// Block is a block of the heap that is in use.
type Block struct {
	At, Size int
	state    heap.State
}

func (b Block) retired() bool { return b.state.Kind() == heap.Retired }

func blocksInUse(s *segment.Segment) (blocks []Block) {
	for b := range inside(s).Env().Heap.Blocks(0, heap.AllPages) {
		blocks = append(blocks, Block{int(b.At), int(b.Size), b.State})
	}
	return blocks
}

// allocBlock allocates a block without first recovering anything to make room.
func allocBlock(s *segment.Segment, size int) (Block, error) {
	at, err := inside(s).Env().Heap.Alloc(nil, heap.Request{Size: shm.Offset(size), State: heap.User})
	if err != nil {
		return Block{}, err
	}
	return Block{int(at), int(heap.Fit(shm.Offset(size))), heap.User}, nil
}

func freeBlock(s *segment.Segment, b Block) error { return inside(s).Free(shm.Offset(b.At)) }

// allocWholeHeap allocates the largest block that an empty heap has room for.
func allocWholeHeap(s *segment.Segment) error {
	_, err := inside(s).New(inside(s).Env().Heap.Largest(), false)
	return err
}

// checkPageOwners verifies that no dead peer owns a page. It recovers nothing.
func checkPageOwners(s *segment.Segment) error {
	for id := range inside(s).Env().Heap.Holders() {
		if !inside(s).Alive(id) {
			return fmt.Errorf("the dead peer %#x still owns a page", id)
		}
	}
	return nil
}

// checkGuardOwners verifies that no dead peer owns a guard. It recovers nothing.
func checkGuardOwners(s *segment.Segment) error {
	var found error
	err := inside(s).Each(func(e names.Entry, _ *hazard.Guard) {
		for at, guard := range e.Domain().Shared.Records(inside(s).Mem()) {
			if id := guard.Owner(); id != 0 && !inside(s).Alive(id) {
				found = fmt.Errorf("the dead peer %#x still owns the guard at %#x", id, at)
			}
		}
	})
	return errors.Join(found, err)
}

// heapView shows the scheduler which blocks are freed, so that it can poison them.
type heapView struct{ env *hazard.Env }

func viewHeap(s *segment.Segment) sim.Heap { return heapView{inside(s).Env()} }

func (v heapView) AppendFreeable(blocks []sim.Extent, word shm.Offset) []sim.Extent {
	if word%PageSize >= PageHeader { // it is not a block's state word
		return blocks
	}
	page := v.env.Heap.PageOf(word)
	for b := range v.env.Heap.Blocks(page, page) {
		blocks = append(blocks, sim.Extent{At: b.At, Size: b.Size})
	}
	return blocks
}

func (v heapView) IsFree(b sim.Extent) bool {
	state, _ := v.env.Heap.Lookup(b.At)
	return state == heap.Free
}

func (v heapView) Bytes(b sim.Extent) []byte { return v.env.Mem.Bytes(b.At, b.Size) }
