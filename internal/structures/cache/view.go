package cache

import (
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/segment/heap"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/hashmap"
	"github.com/casement/casement/internal/structures/keyed"
)

// view is a cache as any process can read it, without having it open.
type view struct {
	*keyed.View
	index    *hashmap.Index
	domain   *offptr.Domain
	root     *root
	ownBytes int64 // of the directory's entry, which holds the root
}

func viewOf(e object.Entry) view {
	index, r := hashmap.NewIndex(e, Kind), object.BodyOf[root](e).Deref(e.Env().Mem)
	_, ownBytes := e.Env().Heap.Lookup(e.At.Offset())
	index.LeavesNoDead, index.UsualLeaf = true, 6*shm.CacheLine
	return view{index.View, index, index.Domain, r, int64(ownBytes)}
}

func (v *view) countsWith(entries int) object.Counts {
	bound := v.maxBytes()
	return object.Counts{
		Len: entries, Limit: int(bound), MaxBytes: bound,
		Hits: v.total(hit), Misses: v.total(miss), Evictions: v.total(eviction), Expirations: v.total(expiration),
	}
}

// total returns how often an event has happened, through any guard.
func (v *view) total(e event) (n int64) {
	for tally := range v.domain.Tallies {
		n += int64(tally.Events[e].Load())
	}
	return n
}

// CanMove implements object.Mover.
func (v *view) CanMove(b heap.Block) bool { return v.index.CanMove(b) }

// Evacuate implements object.Mover.
func (v *view) Evacuate(g *offptr.Guard, from *heap.Evacuation, blocks []offptr.Ptr[offptr.Block]) (moved int) {
	for _, block := range blocks {
		if v.movePage(g, block, from) {
			moved++
		}
	}
	return moved + v.index.Evacuate(g, from, blocks)
}

// IsUntidy implements object.Tidier.
func (v *view) IsUntidy() bool { return v.index.IsUntidy() }

// Tidy implements object.Tidier.
func (v *view) Tidy(g *offptr.Guard) (more bool) { return v.index.Tidy(g) }
