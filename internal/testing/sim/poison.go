//go:build sim

package sim

import (
	"bytes"

	"github.com/casement/casement/internal/hazard"
	"github.com/casement/casement/internal/heap"
	"github.com/casement/casement/internal/shm"
)

// garbage is no valid offset, and has no mark bit that would make it look deleted.
var garbage = bytes.Repeat([]byte{0x2a}, 1024)

type extent struct{ at, size shm.Offset }

func (e extent) holds(off shm.Offset) bool { return off-e.at < e.size }

type poisoner struct {
	env    *hazard.Env
	blocks []heap.Block // that the write in progress might free
	frees  map[shm.Offset]int
}

// Poison makes each block be overwritten as it is freed, as the next owner might
// do at once. env is an attachment that stays open for the rest of the run.
func (w *World) Poison(env *hazard.Env) { w.env, w.frees = env, map[shm.Offset]int{} }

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

// survey notes the blocks of a page, if the word to be written is among its states.
func (w *World) survey(word shm.Offset) {
	w.blocks = w.blocks[:0]
	if w.env == nil || w.before == 0 || word%heap.PageSize >= shm.CacheLine {
		return
	}
	p, page := w.current, w.env.Heap.PageOf(word)
	w.current = nil
	for b := range w.env.Heap.Blocks(page, page) {
		w.blocks = append(w.blocks, b)
	}
	w.current = p
}

func (w *World) poison() (freed extent) {
	p := w.current
	w.current = nil
	for _, b := range w.blocks {
		if state, _ := w.env.Heap.Lookup(b.At); state == heap.Free {
			copy(w.env.Mem.Bytes(b.At, b.Size), garbage)
			freed = extent{b.At, b.Size}
			w.frees[b.At]++
		}
	}
	w.current = p
	return freed
}
