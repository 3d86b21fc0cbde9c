package hashmap

import (
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/keyed"
	"github.com/casement/casement/internal/structures/leaves"
)

// PrefetchGroup is how many keys Prefetch takes: about as many cache misses as a core can have under way.
const PrefetchGroup = 16

// Prefetch fetches the cells of some keys into the processor's cache, and then their leaves. A
// single lookup waits for its cache misses one after another, so a batch of lookups in a large map
// is quicker if the misses overlap first. Prefetch is only a hint, and does nothing unless h is a
// large hash map's handle. In a smaller map it would cost more than the misses.
func Prefetch(h *keyed.Handle, keys [][]byte) {
	const largeCells = 1 << 16
	x := indexBehind(h)
	if x == nil {
		return
	}
	call := h.Calls().TryAcquireAny() // the context keeps the segment mapped
	if call == nil {
		return
	}
	defer call.Release()
	if x.Cells() < largeCells {
		return
	}
	var hashes [PrefetchGroup]uint64
	for i, key := range keys {
		hashes[i] = x.Hash(key)
		x.PrefetchCell(hashes[i])
	}
	for _, hash := range hashes[:len(keys)] {
		if cell, w := x.tryCell(call.State.Guard.Record, hash); cell != nil {
			x.Mem.Prefetch(w.Block().Offset(), 3*shm.CacheLine)
		}
	}
}

// prefetchLeaf fetches a leaf's first cache lines at once, in a map that is too large for the
// processor's own cache.
func (x *Index) prefetchLeaf(w leaves.Word) {
	const largeDepth = 12
	if w.Depth() > largeDepth {
		x.Mem.Prefetch(w.Block().Offset(), x.UsualLeaf)
	}
}

// PrefetchLeafOf fetches the leaf of an order, whose cell should be in the processor's cache
// already. It may change what the guard protects.
func (x *Index) PrefetchLeafOf(g *offptr.Guard, order uint64) { x.tryCell(g.Record, order) }

// PrefetchCell fetches the cell of an order.
func (x *Index) PrefetchCell(order uint64) {
	number, _ := likelyCell(order, x.Cells())
	if link := x.root.pages.Link(x.Mem, number/cellsPerPage); link != nil {
		x.Mem.Prefetch(cellOffset(link.Load(), number), shm.WordSize)
	}
}

// indexBehind returns the index of a hash map, and otherwise nil.
func indexBehind(h *keyed.Handle) *Index {
	if h.Table == nil {
		return nil
	}
	x, _ := h.Table.Index.(*Index)
	return x
}
