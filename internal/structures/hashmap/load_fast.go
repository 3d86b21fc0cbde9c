package hashmap

// This is the fast path of Load, for keys whose memory is their encoding and values that no user's
// code decodes. It is safe because it takes the same steps as the slow path, and falls back to the
// slow path whenever something could go wrong. It touches the segment only while it has a per-call
// context, which keeps the segment mapped. It uses a cell only if the cell's depth proves that the
// key belongs there. From there on, the argument at leaves.TryFind applies. The value is copied
// before the hazards are cleared. Nothing panics, so nothing is deferred.
//
// The page of cells stays protected afterwards, until the context's next call or maintenance. That
// saves the next lookup a barrier, if it needs the same page.

import (
	"unsafe"

	"github.com/casement/casement/internal/layout"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/leaves"
)

// Load returns the value of a key.
func (t *Typed[K, V]) Load(k K) (v V, ok bool, err error) {
	if !t.hasFastPath {
		return t.Keyed.Load(k)
	}
	x, key := t.index, t.keys.View(&k)
	var hash uint64
	if leaves.IsShort(key) {
		hash = x.HashShort(leaves.Shorten(key)) // unlike Hash, this is inlined
	} else if len(key) <= layout.MaxKey {
		hash = x.Hash(key)
	} else {
		return t.Keyed.Load(k) // the slow path refuses the key
	}
	call := t.calls.TryAcquire()
	if call == nil {
		return t.Keyed.Load(k)
	}
	g := call.State.Guard.Record
	value, outcome := []byte(nil), leaves.Unknown
	if cell, w := x.tryCell(g, hash); cell != nil {
		value, outcome = x.Table.TryFind(g, cell, w, hash, key)
	}
	shm.RaceAcquire(t.root)
	if outcome == leaves.Found {
		shm.Step(shm.Plain)
		if t.isFlat && len(value) == int(unsafe.Sizeof(v)) {
			v, ok = *(*V)(unsafe.Pointer(unsafe.SliceData(value))), true
		} else {
			v, ok = t.decode(value)
		}
	}
	leaves.EndTryFind(g)
	call.Release()
	if ok || outcome == leaves.Absent {
		return v, ok, nil
	}
	return t.Keyed.Load(k)
}

// decode has a V of its own, so that Load's can stay in a register.
func (t *Typed[K, V]) decode(value []byte) (v V, ok bool) {
	err := t.Keyed.Values.Decode(value, &v)
	return v, err == nil
}

// TryFind is leaves.Table.TryFind, in the cell that the key is likely to have.
func (x *Index) TryFind(g *offptr.Record, hash uint64, key []byte) ([]byte, leaves.Outcome) {
	cell, w := x.tryCell(g, hash)
	if cell == nil {
		return nil, leaves.Unknown
	}
	return x.Table.TryFind(g, cell, w, hash, key)
}

// tryCell is cellOf for an order that is in its likely cell. It returns nil wherever cellOf would
// take a slow step.
func (x *Index) tryCell(g *offptr.Record, order uint64) (*leaves.Cell, leaves.Word) {
	number, depth := likelyCell(order, x.root.cells.Load())
	link := x.root.pages.Link(x.Mem, number/cellsPerPage)
	if link == nil {
		return nil, 0
	}
	page := link.Load()
	cell := shm.TryAt[leaves.Cell](x.Mem, cellOffset(page, number))
	if page.IsStaged() || page == 0 || cell == nil || !hasCell(page, number) {
		return nil, 0
	}
	if g.Hazard(pageSlot) != page.Block() {
		g.SetHazard(pageSlot, page.Block())
		if link.Load() != page {
			return nil, 0
		}
	}
	w := cell.Load()
	if w.Depth() != depth {
		return nil, 0
	}
	x.prefetchLeaf(w)
	return cell, w
}
