//go:build sim

package sim

import (
	"bytes"

	"github.com/casement/casement/internal/shm"
)

// garbage is no valid offset, and has no mark bit that would make it look deleted.
var garbage = bytes.Repeat([]byte{0x2a}, 1024)

const garbageWord = 0x2a2a2a2a2a2a2a2a

// Extent is a range of the segment's bytes.
type Extent struct {
	At   shm.Offset
	Size shm.Size
}

func (e Extent) contains(off shm.Offset) bool { return off.Minus(e.At) < e.Size }

// Heap is what the scheduler must know of the allocator to see a block being freed.
type Heap interface {
	// AppendFreeable appends the blocks in use that a write to word could free.
	AppendFreeable(blocks []Extent, word shm.Offset) []Extent
	IsFree(block Extent) bool
	Bytes(block Extent) []byte
}

type poisoner struct {
	heap     Heap
	freeable []Extent           // by the write in progress
	frees    map[shm.Offset]int // how often each block has been freed
}

// Poison makes each block be overwritten as it is freed, as its next owner might
// do at once. The heap must stay usable for the rest of the run.
func (w *World) Poison(h Heap) { w.heap, w.frees = h, map[shm.Offset]int{} }

// CountReuse returns a function that says how often the most used block has been
// freed since this call.
func (w *World) CountReuse() func() (most int) {
	clear(w.frees)
	return func() (most int) {
		for _, n := range w.frees {
			most = max(most, n)
		}
		return most
	}
}

// noteFreeable lists, before a write, the blocks that it could free.
func (w *World) noteFreeable(word shm.Offset) {
	w.freeable = w.freeable[:0]
	if w.heap == nil || w.written == clockWord || w.before == 0 { // a state word that is zero has no block in use
		return
	}
	p := w.current
	w.current = nil // the heap's reads are not steps
	w.freeable = w.heap.AppendFreeable(w.freeable, word)
	w.current = p
}

// poisonFreed overwrites, after a write, the block that it has freed, if any.
func (w *World) poisonFreed() (freed Extent) {
	p := w.current
	w.current = nil
	for _, b := range w.freeable {
		if w.heap.IsFree(b) {
			copy(w.heap.Bytes(b), garbage)
			freed = b
			w.frees[b.At]++
		}
	}
	w.current = p
	return freed
}
