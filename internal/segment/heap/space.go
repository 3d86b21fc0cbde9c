package heap

// How much of the heap is free. These functions read only hints, a word for each group of pages.

import (
	"math/bits"
)

// spareRowLength is the length of the row of free pages that a fragmented heap tries to keep. A block can move only to
// a gap that holds it whole, so with no such row compaction could not begin.
func (g *Geometry) spareRowLength() Page { return g.PageCount / 16 }

// MissingSpareRow returns the length of a spare row for which there are enough free pages, but too scattered. It
// returns zero if no row is missing. As the heap fills, a shorter row must do.
func (h *Heap) MissingSpareRow() Page {
	if h.PageCount-h.committed() >= h.spareRowLength() { // which is the usual case, and must be quick
		return 0
	}
	free, longest := h.FreePages()
	wanted := min(h.spareRowLength(), free/2)
	if longest >= wanted || wanted < h.spareRowLength()/4 {
		return 0
	}
	return wanted
}

// IsNearCeiling reports whether the heap has ever been seven eighths full.
func (h *Heap) IsNearCeiling() bool { return h.committed() >= h.PageCount-h.PageCount/8 }

// FreePages returns how many pages are free, hollow or uncommitted, and the most in a row.
func (h *Heap) FreePages() (all, longest Page) { return h.FreePagesBefore(h.PageCount) }

// FreePagesBefore is FreePages, but the row must lie before end.
func (h *Heap) FreePagesBefore(end Page) (all, longest Page) {
	for row := range h.vacantRows {
		all += row.End - row.First
		longest = max(longest, min(row.End, end)-min(row.First, end))
	}
	return all, longest
}

// vacantRows yields the rows of free, hollow or uncommitted pages, the lowest first.
func (h *Heap) vacantRows(yield func(Row) bool) {
	end, row := h.committed(), Row{}
	lowest := min(h.nextHint(freeHint, 0, end, 1), h.nextHint(hollowHint, 0, end, 1))
	for first := lowest - lowest%groupPages; first < end; first += groupPages {
		mask, _ := pageMask(first, end-first)
		hints := &h.groups[first/groupPages].hints
		for vacant := (hints[freeHint].Load() | hints[hollowHint].Load()) & mask; vacant != 0; {
			start := bits.TrailingZeros64(vacant)
			stop := start + bits.TrailingZeros64(^(vacant >> start))
			if first+Page(start) != row.End {
				if row.End > row.First && !yield(row) {
					return
				}
				row.First = first + Page(start)
			}
			row.End = first + Page(stop)
			vacant &= ^uint64(0) << stop
		}
	}
	if row.End != end {
		if row.End > row.First && !yield(row) {
			return
		}
		row.First = end
	}
	if row.First < h.PageCount {
		yield(Row{row.First, h.PageCount})
	}
}

// VacantPages returns how many pages of a row are free, hollow or uncommitted.
func (h *Heap) VacantPages(r Row) Page {
	end := max(min(r.End, h.committed()), r.First)
	return h.countHints(freeHint, r.First, end) + h.countHints(hollowHint, r.First, end) + r.End - end
}

// Slack returns how many pages are free, or are slabs with a free block.
func (h *Heap) Slack() (n Page) {
	for i := range h.committed().groups() {
		hints := &h.groups[i].hints
		pages := hints[freeHint].Load()
		for k := range reserveClass {
			pages |= hints[k].Load()
		}
		n += Page(bits.OnesCount64(pages))
	}
	return n
}

// UsedPages returns how many pages hold blocks, or did when they were last looked at.
func (h *Heap) UsedPages() Page {
	end := h.committed()
	return end - min(reservePages+h.VacantPages(Row{0, end}), end)
}

// countHints counts the hinted pages from first to before end.
func (h *Heap) countHints(k hint, first, end Page) (n Page) {
	for p := first; p < end; {
		mask, covered := pageMask(p, end-p)
		n += Page(bits.OnesCount64(h.groups[p/groupPages].hints[k].Load() & mask))
		p += covered
	}
	return n
}

// hasVacant reports whether at least n pages, from first to before end, are free or hollow. It reads only the groups that
// have such pages, and stops when it has enough. So it is quick both in a full heap and in a heap that has been drained.
func (h *Heap) hasVacant(first, end, n Page) bool {
	found := Page(0)
	for _, k := range [...]hint{freeHint, hollowHint} {
		for p := h.nextHint(k, first, end, 1); p < end && found < n; {
			groupEnd := min(p-p%groupPages+groupPages, end)
			found += h.countHints(k, p, groupEnd)
			p = h.nextHint(k, groupEnd, end, 1)
		}
	}
	return found >= n
}
