package heap

// What a backup holds of the heap. A restored heap may have a higher ceiling, and so may keep its
// descriptors in another place.

import (
	"iter"

	"github.com/casement/casement/internal/sys"
)

// Contents yields the summaries and groups of the committed pages, and then the rows of pages that are in use. Where a
// part lies follows from the heap's header and the earlier parts, so a restore can fill in each part as it is yielded.
func (h *Heap) Contents() iter.Seq[sys.Extent] { return h.partsWith(h.hasContents) }

// partsWith yields the summaries and groups of the committed pages, and then the rows of pages that are wanted.
func (h *Heap) partsWith(isWanted func(Page) bool) iter.Seq[sys.Extent] {
	return func(yield func(sys.Extent) bool) {
		end := h.committed()
		if !yield(sys.Extent{At: h.SummariesAt, Size: end.summariesSize()}) || !yield(sys.Extent{At: h.GroupsAt, Size: end.groupsSize()}) {
			return
		}
		for p := Page(0); p < end; p++ {
			first := p
			for p < end && isWanted(p) {
				p++
			}
			if p > first && !yield(sys.Between(h.start(first), h.start(p))) {
				return
			}
		}
	}
}

// hasContents reports false for a page that is vacant, or in a row that is being made hollow.
func (h *Heap) hasContents(p Page) bool {
	d := h.descriptorOf(p).Load()
	if d.role() == continuation && Page(d.arg()) < p {
		return h.descriptorOf(Page(d.arg())).Load().role() != punching
	}
	return !d.isVacant() && d.role() != punching
}

// FinishRestore runs after the Contents have been filled in, which leaves the free pages without storage. It makes the
// free pages hollow, except in the low zone, where a trim would leave their storage too.
func (h *Heap) FinishRestore() error {
	for p := range h.committed() {
		d := h.descriptorOf(p).Load()
		switch {
		case d.role() != free:
		case p < h.lowEnd():
			if err := h.file.Commit(h.start(p), PageSize); err != nil {
				return err
			}
		default:
			h.descriptorOf(p).Store(d.next(hollow, 0))
			h.clearHints(freeHint, p, 1)
			h.setHint(hollowHint, p)
		}
	}
	return nil
}
