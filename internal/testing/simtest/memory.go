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

// sharedFile is the segment that every trial uses, which saves allocating its pages again.
var sharedFile struct {
	file    *os.File
	memory  []byte // a mapping that belongs to no peer
	initial []byte // its contents when new, without the trailing zeros
}

var createSharedFile = sync.OnceValue(func() error {
	s, err := segment.Anonymous(SegmentSize)
	if err != nil {
		return err
	}
	file, err := s.File()
	if err != nil {
		return err
	}
	if err := s.Close(); err != nil {
		return err
	}
	memory, err := unix.Mmap(int(file.Fd()), 0, SegmentSize, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return err
	}
	sharedFile.file, sharedFile.memory = file, memory
	sharedFile.initial = bytes.Clone(bytes.TrimRight(memory, "\x00"))
	return nil
})

func resetSharedFile() {
	n := copy(sharedFile.memory, sharedFile.initial)
	clear(sharedFile.memory[n:])
}

// blocks returns the blocks in use, but for the filler.
func (t *trial[H, S]) blocks() (blocks []Block) {
	t.world.Untraced(func() { blocks = blocksInUse(t.verifier.Segment) })
	return slices.DeleteFunc(blocks, func(b Block) bool { return slices.Contains(t.filler, b) })
}

// canary is written into filler blocks, to show a write through a stale offset.
var canary = bytes.Repeat([]byte{0xc5}, 256)

// canaryPlaces returns the parts of a block where an earlier block or a page's state
// words may have been: its start, and the start of its second page.
func canaryPlaces(b Block) [][]byte {
	end := b.At + b.Size
	place := func(at int) []byte { return sharedFile.memory[at:min(at+len(canary), end)] }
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
	for _, place := range canaryPlaces(b) {
		copy(place, canary)
	}
	t.filler = append(t.filler, b)
	return true
}

// fillHeap leaves no room for a block of any size, outside the reserve.
func (t *trial[H, S]) fillHeap() {
	for _, c := range t.clients {
		if c.Segment != nil {
			c.peer.Do(c.recover) // gives up the pages that it owns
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

// freeFiller frees the filler blocks, and checks that nobody else has touched them.
func (t *trial[H, S]) freeFiller() {
	for _, b := range t.filler {
		for _, place := range canaryPlaces(b) {
			if !bytes.HasPrefix(canary, place) {
				t.failf("somebody has written to the filler block at %#x", b.At)
			}
		}
		if err := freeBlock(t.verifier.Segment, b); err != nil {
			t.failf("somebody has freed the filler block at %#x: %v", b.At, err)
		}
	}
}
