//go:build sim

package heap_test

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"
	"testing"

	"github.com/casement/casement/internal/testing/simtest"
	"github.com/casement/casement/offptr"
	"github.com/casement/casement/segment"
)

// simModel is the model of the heap: the blocks in use.
type simModel struct {
	blocks [48]simBlock // sorted
	n      int
}

// simBlock is a block. at is zero if its maker died before learning where it is.
type simBlock struct{ at, size uint32 }

func (m simModel) list() []simBlock { return m.blocks[:m.n] }

func simModelOf(blocks []simBlock) (m simModel) {
	slices.SortFunc(blocks, func(a, b simBlock) int { return cmp.Or(cmp.Compare(a.at, b.at), cmp.Compare(a.size, b.size)) })
	m.n = copy(m.blocks[:], blocks)
	return m
}

type (
	simClient = simtest.Client[*segment.Segment, simModel]
	simOp     = simtest.Op[*segment.Segment, simModel]
)

// simAllocated returns ghost state: the blocks that any client may free, oldest first.
func simAllocated(c *simClient) *[]simBlock { return simtest.Ghost[[]simBlock](c) }

// canary is what b holds while it is in use.
func (b simBlock) canary() []byte {
	return binary.LittleEndian.AppendUint64(nil, uint64(b.at)<<32|uint64(b.size))
}

// canaryWords returns the words of b that an overlapping block or a page's state
// would overwrite: its first, its last, and the first of its second page.
func (b simBlock) canaryWords(memory []byte) (words [][]byte) {
	at, end := int(b.at), int(b.at+b.size)
	nextPage := (at + simtest.PageSize - 1) / simtest.PageSize * simtest.PageSize
	for _, off := range []int{at, end - 8, nextPage} {
		if off < end {
			words = append(words, memory[off:off+8])
		}
	}
	return words
}

func simAllocate(size int) simOp {
	return func(c *simClient) {
		r := c.Call(fmt.Sprint("MakeSlice ", size), func(s *segment.Segment) simtest.Result {
			v, err := offptr.MakeSlice[byte](s, size)
			if err != nil {
				return simtest.Result{Err: err}
			}
			p, err := offptr.Of(s, &v.Deref(s)[0])
			return simtest.Result{N: int(p.Offset()), Err: err}
		}, func(r simtest.Result) []simtest.Transition[simModel] {
			return simtest.AtomicUnlessFull(r, func(m simModel) (simModel, bool) {
				b := simBlock{uint32(r.N), uint32(size)}
				overlaps := slices.ContainsFunc(m.list(), func(o simBlock) bool { return o.at != 0 && o.at < b.at+b.size && b.at < o.at+o.size })
				return simModelOf(append(m.list(), b)), r.Err == nil && !overlaps
			})
		})
		if r.Err != nil {
			return
		}
		b := simBlock{uint32(r.N), uint32(size)}
		words := b.canaryWords(c.Memory())
		for _, word := range words {
			if !bytes.Equal(word, make([]byte, 8)) {
				c.Failf("the new block at %#x is not zeroed", b.at)
			}
		}
		for _, word := range words {
			copy(word, b.canary())
		}
		allocated := simAllocated(c)
		*allocated = append(*allocated, b)
	}
}

func simFreeAt(c *simClient, at int) {
	c.Call(fmt.Sprint("Free ", at), func(s *segment.Segment) simtest.Result {
		p, err := offptr.At[byte](s, uint64(at))
		if err == nil {
			err = offptr.Free(s, p)
		}
		return simtest.Result{Err: err}
	}, func(r simtest.Result) []simtest.Transition[simModel] {
		return simtest.Atomic(r, func(m simModel) (simModel, bool) {
			return simModelOf(slices.DeleteFunc(m.list(), func(b simBlock) bool { return int(b.at) == at })), r.Err == nil
		})
	})
}

func simFreeOldest(c *simClient) { simFreeNth(c, 0) }

func simFreeNewest(c *simClient) { simFreeNth(c, len(*simAllocated(c))-1) }

func simFreeNth(c *simClient, n int) {
	allocated := simAllocated(c)
	if len(*allocated) == 0 {
		return
	}
	b := (*allocated)[n]
	*allocated = slices.Delete(*allocated, n, n+1)
	for _, word := range b.canaryWords(c.Memory()) {
		if !bytes.Equal(word, b.canary()) {
			c.Failf("the block at %#x has been overwritten", b.at)
		}
	}
	simFreeAt(c, int(b.at))
}

// simCompareBlocks compares the heap's blocks in use with the model's.
func simCompareBlocks(c *simClient) {
	found := c.Blocks()
	c.Call(fmt.Sprint("finds ", found), func(*segment.Segment) simtest.Result {
		return simtest.Result{}
	}, func(r simtest.Result) []simtest.Transition[simModel] {
		return simtest.Atomic(r, func(m simModel) (simModel, bool) {
			var seen []simBlock
			for _, f := range found {
				b := simBlock{uint32(f.At), uint32(f.Size)}
				if !slices.Contains(m.list(), b) {
					b.at = 0
				}
				seen = append(seen, b)
			}
			return m, simModelOf(seen) == m
		})
	})
}

func TestSim(t *testing.T) {
	const (
		cached   = 16   // from a slab that the allocating peer goes on owning
		uncached = 8128 // from a slab that it gives up at once
		onePage  = simtest.PageSize - simtest.PageHeader
		twoPages = 2*simtest.PageSize - simtest.PageHeader
		toBorder = 58*simtest.PageSize - simtest.PageHeader // leaves one page of the first group
	)
	type ops = []simOp
	seq, times := simtest.Seq[*segment.Segment, simModel], simtest.Times[*segment.Segment, simModel]
	allocate, free, freeNewest, trim := simAllocate, simFreeOldest, simFreeNewest, (*simClient).Trim
	simtest.Run(t, simtest.Subject[*segment.Segment, simModel]{
		Name:    "heap",
		Open:    func(s *segment.Segment) (*segment.Segment, error) { return s, nil },
		Inspect: simCompareBlocks,
		Drain: func(c *simClient) {
			times(len(*simAllocated(c)), free)(c)
			for _, b := range c.Blocks() { // those that the dead were allocating or freeing
				simFreeAt(c, b.At)
			}
		},
		Churn:  seq(allocate(cached), allocate(twoPages), freeNewest, allocate(uncached), freeNewest, freeNewest),
		Random: ops{allocate(cached), times(3, allocate(cached)), allocate(uncached), allocate(onePage), allocate(twoPages), free, free, times(3, free)},
		Scenarios: []simtest.Scenario[*segment.Segment, simModel]{
			{Name: "small", Small: true, Race: ops{seq(allocate(cached), free), allocate(cached)}},
			{Name: "slab", Small: true, Before: ops{times(4, allocate(cached))}, Race: ops{allocate(cached), seq(times(4, free), allocate(cached))}},
			{Name: "released", Before: ops{allocate(cached)}, Race: ops{seq(trim, allocate(cached)), allocate(cached)}},
			{Name: "reuse", Before: ops{seq(times(4, allocate(cached)), free, free)}, Race: ops{times(2, allocate(cached)), free}},
			{Name: "shared-slab", Small: true, Before: ops{allocate(uncached)}, Race: ops{allocate(uncached), seq(free, allocate(uncached))}},
			{Name: "runs", Small: true, Before: ops{seq(allocate(twoPages), allocate(onePage), free, free)}, Race: ops{allocate(twoPages), allocate(twoPages)}},
			{Name: "reshape", Small: true, Before: ops{seq(allocate(uncached), allocate(twoPages))}, Race: ops{free, seq(free, allocate(twoPages))}},
			{Name: "run-to-slab", Small: true, Before: ops{allocate(twoPages)}, Race: ops{free, seq(allocate(uncached), allocate(onePage))}},
			{Name: "detach", Before: ops{seq(allocate(cached), free)}, Race: ops{(*simClient).Detach, allocate(cached)}},
			{Name: "crowded", Cold: true, Dead: 7, Before: append(ops{nil}, slices.Repeat(ops{seq(allocate(cached), free)}, 7)...), Race: ops{allocate(cached)}},
			{Name: "trim", Before: ops{seq(allocate(twoPages), free)}, Race: ops{trim, seq(allocate(onePage), allocate(uncached))}},
			{Name: "refill", Before: ops{seq(allocate(twoPages), allocate(onePage), free, free, trim)}, Race: ops{allocate(onePage), seq(allocate(twoPages), free, trim)}},
			{Name: "refill-twice", Before: ops{seq(allocate(twoPages), free, trim)}, Race: ops{allocate(onePage), seq(allocate(onePage), freeNewest, trim)}},
			{Name: "two-groups", Large: true, Before: ops{allocate(toBorder)}, Race: ops{seq(allocate(twoPages), allocate(onePage), freeNewest, freeNewest), allocate(uncached)}},
			{Name: "full", Full: true, Before: ops{seq(allocate(twoPages), allocate(uncached))}, Race: ops{seq(free, allocate(cached)), seq(allocate(onePage), free)}},
		},
	})
}
