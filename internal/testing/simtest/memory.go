//go:build sim

package simtest

import (
	"bytes"
	"os"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/casement/casement/segment"
)

// trialFile is a segment that trials use in turn, which saves allocating its pages again.
type trialFile struct {
	file    *os.File
	memory  []byte // a mapping that belongs to no peer
	initial []byte // its contents when new, without the trailing zeros
}

var (
	smallFile = sync.OnceValues(func() (*trialFile, error) { return newTrialFile(SegmentSize) })
	largeFile = sync.OnceValues(func() (*trialFile, error) { return newTrialFile(2 * SegmentSize) })
)

func newTrialFile(size int) (*trialFile, error) {
	s, err := segment.Anonymous(int64(size))
	if err != nil {
		return nil, err
	}
	file, err := s.File()
	if err != nil {
		return nil, err
	}
	if err := s.Close(); err != nil {
		return nil, err
	}
	memory, err := unix.Mmap(int(file.Fd()), 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return nil, err
	}
	return &trialFile{file, memory, bytes.Clone(bytes.TrimRight(memory, "\x00"))}, nil
}

// useFile gives the trial a segment that is as new, but for having storage everywhere.
func (t *trial[H, S]) useFile(large bool) {
	get := smallFile
	if large {
		get = largeFile
	}
	f, err := get()
	t.check(err)
	n := copy(f.memory, f.initial)
	clear(f.memory[n:])
	t.trialFile = f
}

// checkStorage verifies that only hollow pages lack storage.
func (t *trial[H, S]) checkStorage() {
	var stat unix.Stat_t
	t.check(unix.Fstat(int(t.file.Fd()), &stat))
	missing, allowed := len(t.memory)-512*int(stat.Blocks), 0
	t.world.Untraced(func() { allowed = hollowBytes(t.verifier.Segment) })
	if missing > allowed {
		t.failf("%d bytes have no storage, and only %d lie in hollow pages", missing, allowed)
	}
}

// blocks returns the blocks in use, but for the filler.
func (t *trial[H, S]) blocks() (blocks []Block) {
	t.world.Untraced(func() { blocks = blocksInUse(t.verifier.Segment) })
	return slices.DeleteFunc(blocks, func(b Block) bool { return slices.Contains(t.filler, b) })
}

// freeableBlocks counts the blocks, but for those that must wait for their pages.
func (t *trial[H, S]) freeableBlocks() int {
	blocks := t.blocks()
	t.world.Untraced(func() {
		blocks = slices.DeleteFunc(blocks, func(b Block) bool { return b.awaitsItsPage(t.verifier.Segment) })
	})
	return len(blocks)
}

// canary is written into filler blocks, to show a write through a stale offset.
var canary = bytes.Repeat([]byte{0xc5}, 256)

// canaryPlaces returns the parts of a block where an earlier block or a page's state
// words may have been: its start, and the start of its second page.
func (f *trialFile) canaryPlaces(b Block) [][]byte {
	end := b.At + b.Size
	place := func(at int) []byte { return f.memory[at:min(at+len(canary), end)] }
	if nextPage := (b.At/PageSize + 1) * PageSize; nextPage < end {
		return [][]byte{place(b.At), place(nextPage)}
	}
	return [][]byte{place(b.At)}
}

// addFiller allocates a filler block, and reports whether there was room.
func (t *trial[H, S]) addFiller(size int) bool {
	b, err := allocBlock(t.verifier.Segment, size)
	if err != nil {
		return false
	}
	for _, place := range t.canaryPlaces(b) {
		copy(place, canary)
	}
	t.filler = append(t.filler, b)
	return true
}

// fillHeap leaves no room for a block of any size, outside the reserve.
func (t *trial[H, S]) fillHeap() {
	for _, c := range t.clients {
		if c.Segment != nil {
			c.peer.Do(c.Recover) // gives up the pages that it owns
		}
	}
	var sizes []int
	for pages := 32; pages > 0; pages /= 2 {
		sizes = append(sizes, pages*PageSize-PageHeader)
	}
	for _, b := range t.blocks() { // their slabs may have room
		sizes = append(sizes, b.Size)
	}
	for _, size := range sizes {
		for room := true; room; {
			room = t.addFiller(size)
		}
	}
	t.full = true
}

// Scattered is op, for a scenario's Before. It leaves room in another slab for the blocks of these
// sizes that op allocates, so that Trim moves them.
func Scattered[H any, S comparable](op Op[H, S], sizes ...int) Op[H, S] {
	const slab = 4 // blocks
	return func(c *Client[H, S]) {
		t := c.trial
		var gaps []Block
		t.world.Untraced(func() {
			for _, size := range sizes {
				for range slab {
					t.addFiller(size)
				}
				kept := len(t.filler) - slab + 1
				gaps, t.filler = append(gaps, t.filler[kept:]...), t.filler[:kept]
			}
		})
		op(c)
		t.world.Untraced(func() {
			for _, b := range gaps {
				t.check(freeBlock(t.verifier.Segment, b))
			}
		})
	}
}

// freeFiller frees the filler blocks, and checks that nobody else has touched them.
func (t *trial[H, S]) freeFiller() {
	for _, b := range t.filler {
		for _, place := range t.canaryPlaces(b) {
			if !bytes.HasPrefix(canary, place) {
				t.failf("somebody has written to the filler block at %#x", b.At)
			}
		}
		if err := freeBlock(t.verifier.Segment, b); err != nil {
			t.failf("somebody has freed the filler block at %#x: %v", b.At, err)
		}
	}
}
