package heap

import "github.com/casement/casement/internal/shm"

// InUse is a block that cannot be freed for the time being, so its state word cannot turn into payload.
type InUse struct {
	State *shm.Word[State]
	Size  shm.Size
}

// Find returns the block at off, which the caller keeps from being freed. The size is zero if no
// guard looks after a block there.
func (h *Heap) Find(off shm.Offset) InUse {
	_, d, state := h.locate(off)
	if state == nil {
		return InUse{}
	}
	state.PrefetchToWrite() // a load alone would get the cache line only in the shared state
	if state.Load().Status() < Live {
		return InUse{}
	}
	return InUse{state, d.layout().size}
}

// IsNearCeiling reports whether the heap has ever been seven eighths full.
func (h *Heap) IsNearCeiling() bool { return h.committed() >= h.PageCount-h.PageCount/8 }
