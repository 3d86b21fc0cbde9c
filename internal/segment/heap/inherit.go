package heap

// What an upgrade needs in order to build a heap that replaces an old heap. Nobody else can see the new heap yet.

import (
	"slices"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/sys"
)

// AllocAt allocates a loose block at a given offset. The size must be that of a class or of a run. Calls must come in
// rising order of offsets, and before any other allocation. The pages that AllocAt passes over become hollow.
func (h *Heap) AllocAt(block shm.Offset, size shm.Size) error {
	p, n := h.PageOf(block), Page(1)
	if size > maxSmall {
		n = PagesFor(size)
	}
	if p >= h.committed() && p+n <= h.PageCount {
		if err := h.skipTo(p); err != nil {
			return err
		}
		if err := h.commit(p, n); err != nil {
			return err
		}
		h.header.committed.Store(p + n)
		h.describeInherited(p, n, size)
	}
	_, d, state := h.locate(block)
	if state == nil || p < reservePages || d.layout().size != size {
		return fault.Damage("a block lies where none of its size can")
	}
	state.StoreRelease(LooseState)
	return nil
}

// skipTo extends the heap up to a page. Only the low zone gets storage, since the low zone is never trimmed.
func (h *Heap) skipTo(end Page) error {
	if from, to := h.committed(), min(end, h.lowEnd()); from < to {
		if err := h.commit(from, to-from); err != nil {
			return err
		}
		h.setHints(freeHint, from, to-from)
		h.header.committed.Store(to)
	}
	from := h.committed()
	if err := h.commitDescriptors(from, end); err != nil {
		return err
	}
	for p := from; p < end; p++ {
		h.describe(p, hollow, 0)
	}
	h.setHints(hollowHint, from, end-from)
	h.header.committed.Store(end)
	return nil
}

func (h *Heap) describeInherited(first, n Page, size shm.Size) {
	if size <= maxSmall {
		h.describe(first, slab, uint64(classFor(size)))
		h.setHint(hint(classFor(size)), first)
		return
	}
	h.describe(first, run, uint64(n))
	for p := first + 1; p < first+n; p++ {
		h.describe(p, continuation, uint64(first))
	}
}

// Backed returns the parts of a heap at rest that must have storage.
func (h *Heap) Backed() []sys.Extent {
	return slices.Collect(h.partsWith(func(p Page) bool { return !h.isHollow(p) }))
}
