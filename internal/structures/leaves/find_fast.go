package leaves

// TryFind is the fast path of a Find that only reads a value. It is safe for the same reasons as
// Find: it protects the leaf, and then a large entry, and reads the cell again before it looks at
// either. It takes effect as any lookup does.
//
// TryFind writes only those two hazards. It leaves everything harder to Find: a cell that has
// changed, a long key or value, and all damage. So it never panics, and its caller need defer
// nothing.

import (
	"math/bits"

	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/segment/heap"
	"github.com/casement/casement/internal/shm"
)

// Outcome is what TryFind has learnt.
type Outcome uint8

// The outcomes.
const (
	Unknown Outcome = iota
	Absent
	Found
)

// FastLeafSlot is the hazard slot in which TryFind protects the leaf.
const FastLeafSlot = 1

// TryFind looks for a key with this hash, in a cell that had the word w, which must not be staged.
// It returns the value, in place and protected until EndTryFind.
func (t *Table) TryFind(g *offptr.Record, cell *Cell, w Word, hash uint64, key []byte) ([]byte, Outcome) {
	if w.Live() == 0 {
		return nil, Absent
	}
	leaf := Leaf{shm.TryAt[leafBytes](t.Mem, w.Block().Offset())}
	g.SetHazard(FastLeafSlot, w.Block())
	if cell.Load() != w || leaf.bytes == nil {
		return nil, Unknown
	}
	shm.Step(shm.Plain)
	matches := equalBytes(leaf.word(tagsAt), byte(hash))
	if matches == 0 && w.Live()>>8 == 0 {
		return nil, Absent
	}
	i := bits.TrailingZeros64(matches|1<<63) / 8
	if w.Live()>>i&1 != 0 && IsShort(key) {
		e, k := leaf.extent(i), Shorten(key)
		if uint64(e.keySize()) == k.size && leaf.word(e.keyAt()) == k.first && leaf.word(e.keyAt()+shm.Offset(k.size)-8) == k.last {
			if e&isLarge != 0 {
				return t.tryOpen(g, cell, w, leaf.link(e))
			}
			return leaf.bytes[e.start():e.keyAt()], Found
		}
	}
	return t.tryCandidates(g, cell, w, leaf, byte(hash), key)
}

// tryCandidates is the rest of TryFind. It is needed unless the key is short, and belongs to the
// first entry that has its tag.
func (t *Table) tryCandidates(g *offptr.Record, cell *Cell, w Word, leaf Leaf, tag byte, key []byte) ([]byte, Outcome) {
	for candidates := leaf.tagged(w.Live(), tag); candidates != 0; candidates = candidates.Rest() {
		switch e := leaf.extent(candidates.First()); {
		case e&keyOutside != 0:
			return nil, Unknown
		case string(leaf.key(e)) != string(key):
		case e&isLarge != 0:
			return t.tryOpen(g, cell, w, leaf.link(e))
		default:
			return leaf.value(e), Found
		}
	}
	return nil, Absent
}

// tryOpen is open for an entry of up to a page. It need not ask the heap for the block's size,
// since Heap.RequireSize also accepts any size up to a page.
func (t *Table) tryOpen(g *offptr.Record, cell *Cell, w Word, block offptr.Ptr[offptr.Block]) ([]byte, Outcome) {
	if !t.Mem.HasWords(block.Offset(), heap.PageSize) {
		return nil, Unknown
	}
	t.Mem.Prefetch(block.Offset(), 4*shm.CacheLine)
	g.SetHazard(EntrySlot, block)
	if cell.Load() != w {
		return nil, Unknown
	}
	shm.Step(shm.Plain)
	entry := t.Mem.Part(block.Offset(), heap.PageSize)
	h := *shm.At[largeHeader](entry, 0)
	if h.kind != largeBlock || !entry.Contains(shm.Offset(h.beforeValue()), h.valueSize) {
		return nil, Unknown
	}
	return entry.Bytes(shm.Offset(h.beforeValue()), h.valueSize), Found
}

// EndTryFind clears the hazards.
func EndTryFind(g *offptr.Record) {
	g.ClearHazard(FastLeafSlot)
	g.ClearHazard(EntrySlot)
}
