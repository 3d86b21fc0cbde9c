//go:build sim

package fuzz_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/casement/casement/internal/heap"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/offptr"
	"github.com/casement/casement/segment"
)

// ledger is the model of the heap: the blocks in use. Any client may free any
// of them, so the trial's notes list them, each as at<<32 | size.
type ledger struct {
	blocks [48]span // in order
	n      int
}

// span is a block. One whose maker died before learning where it is has only a size.
type span struct{ at, size uint32 }

func (l ledger) list() []span { return l.blocks[:l.n] }

func ledgerOf(blocks []span) (l ledger) {
	slices.SortFunc(blocks, func(a, b span) int { return (int(a.at)-int(b.at))<<32 + int(a.size) - int(b.size) })
	l.n = copy(l.blocks[:], blocks)
	return l
}

type (
	allocator = client[*segment.Segment, ledger]
	heapOp    = op[*segment.Segment, ledger]
)

// The sizes: from a slab that its maker keeps, from one that it does not, and runs.
const cached, uncached, onePage, twoPages = 16, 8128, heap.PageSize - 64, 2*heap.PageSize - 64

func stamp(at, size int) []byte { return binary.LittleEndian.AppendUint64(nil, uint64(at<<32|size)) }

// stamped returns the words of a block at which another block or its state could begin.
func stamped(at, size int) (words [][]byte) {
	for _, off := range []int{at, at + size - 8, int(shm.Align(shm.Offset(at), heap.PageSize))} {
		if off < at+size {
			words = append(words, blank.memory[off:off+8])
		}
	}
	return words
}

func allocate(size int) heapOp {
	return func(c *allocator) {
		r := c.call(fmt.Sprint("MakeSlice ", size), func(s *segment.Segment) result {
			v, err := offptr.MakeSlice[byte](s, size)
			if err != nil {
				return result{err: err}
			}
			p, err := offptr.Of(s, &v.Deref(s)[0])
			return result{n: int(p.Offset()), err: err}
		}, func(r result) []part[ledger] {
			return unlessFull(r, func(l ledger) (ledger, bool) {
				b := span{uint32(r.n), uint32(size)}
				overlaps := slices.ContainsFunc(l.list(), func(o span) bool { return o.at != 0 && o.at < b.at+b.size && b.at < o.at+o.size })
				return ledgerOf(append(l.list(), b)), r.err == nil && !overlaps
			})
		})
		if r.err != nil {
			return
		}
		for _, word := range stamped(r.n, size) {
			if !bytes.Equal(word, make([]byte, 8)) {
				c.failf("%s: the new block at %#x is not zeroed", c.Name, r.n)
			}
		}
		for _, word := range stamped(r.n, size) {
			copy(word, stamp(r.n, size))
		}
		c.notes = append(c.notes, r.n<<32|size)
	}
}

func freeAt(c *allocator, at int) {
	c.call(fmt.Sprint("Free ", at), func(s *segment.Segment) result {
		p, err := offptr.At[byte](s, uint64(at))
		if err == nil {
			err = offptr.Free(s, p)
		}
		return result{err: err}
	}, func(r result) []part[ledger] {
		return atomic(r, func(l ledger) (ledger, bool) {
			return ledgerOf(slices.DeleteFunc(l.list(), func(b span) bool { return int(b.at) == at })), r.err == nil
		})
	})
}

// free frees the oldest block that anybody has made.
func free(c *allocator) { freeNth(c, 0) }

func freeNewest(c *allocator) { freeNth(c, len(c.notes)-1) }

func freeNth(c *allocator, n int) {
	if len(c.notes) == 0 {
		return
	}
	at, size := c.notes[n]>>32, c.notes[n]%(1<<32)
	c.notes = slices.Delete(c.notes, n, n+1)
	for _, word := range stamped(at, size) {
		if !bytes.Equal(word, stamp(at, size)) {
			c.failf("%s: the block at %#x has been overwritten", c.Name, at)
		}
	}
	freeAt(c, at)
}

// census compares the blocks in use with the ledger.
func census(c *allocator) {
	found := c.blocks()
	c.call(fmt.Sprint("finds ", found), func(*segment.Segment) result { return result{} }, func(r result) []part[ledger] {
		return atomic(r, func(l ledger) (ledger, bool) {
			var seen []span
			for _, b := range found {
				s := span{uint32(b.At), uint32(b.Size)}
				if !slices.Contains(l.list(), s) {
					s.at = 0
				}
				seen = append(seen, s)
			}
			return l, ledgerOf(seen) == l
		})
	})
}

type heapOps = []heapOp

var _ = join(subject[*segment.Segment, ledger]{
	name:    "heap",
	open:    func(s *segment.Segment) (*segment.Segment, error) { return s, nil },
	inspect: census,
	drain: func(c *allocator) {
		times(len(c.notes), free)(c)
		for _, b := range c.blocks() { // those of the dead
			freeAt(c, int(b.At))
		}
	},
	churn:  seq(allocate(cached), allocate(twoPages), freeNewest, allocate(uncached), freeNewest, freeNewest),
	random: heapOps{allocate(cached), times(3, allocate(cached)), allocate(uncached), allocate(onePage), allocate(twoPages), free, free, times(3, free)},
	scenarios: []scenario[*segment.Segment, ledger]{
		{name: "small", small: true, race: heapOps{seq(allocate(cached), free), allocate(cached)}},
		{name: "slab", small: true, before: heapOps{times(4, allocate(cached))}, race: heapOps{allocate(cached), seq(times(4, free), allocate(cached))}},
		{name: "shared-slab", small: true, before: heapOps{allocate(uncached)}, race: heapOps{allocate(uncached), seq(free, allocate(uncached))}},
		{name: "runs", small: true, before: heapOps{seq(allocate(twoPages), allocate(onePage), free, free)}, race: heapOps{allocate(twoPages), allocate(twoPages)}},
		{name: "reshape", small: true, before: heapOps{seq(allocate(uncached), allocate(twoPages))}, race: heapOps{free, seq(free, allocate(twoPages))}},
		{name: "run-to-slab", small: true, before: heapOps{allocate(twoPages)}, race: heapOps{free, seq(allocate(uncached), allocate(onePage))}},
		{name: "detach", before: heapOps{seq(allocate(cached), free)}, race: heapOps{(*allocator).detach, allocate(cached)}},
		{name: "crowded", cold: true, dead: 7, before: append(heapOps{nil}, slices.Repeat(heapOps{seq(allocate(cached), free)}, 7)...), race: heapOps{allocate(cached)}},
		{name: "full", full: true, before: heapOps{seq(allocate(twoPages), allocate(uncached))}, race: heapOps{seq(free, allocate(cached)), seq(allocate(onePage), free)}},
	},
})
