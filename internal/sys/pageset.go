package sys

import "github.com/casement/casement/internal/shm"

// pageSet is a set of the system's pages. Its memory grows with the pages in the set, and not with the file. The zero
// value is empty. Its methods take extents of whole pages.
type pageSet struct {
	masks map[uint64]uint64 // by group of 64 pages
	count int64
}

// pagesAround returns the whole pages that an extent lies on.
func pagesAround(e Extent) Extent {
	unit := shm.Offset(pageSize)
	return Between(e.At-e.At%unit, shm.Align(e.End(), unit))
}

// pagesWithin returns the whole pages that lie in an extent.
func pagesWithin(e Extent) Extent {
	unit := shm.Offset(pageSize)
	first := shm.Align(e.At, unit)
	return Between(first, max(first, e.End()-e.End()%unit))
}

func placeOf(page shm.Offset) (group, bit uint64) {
	number := uint64(page) / uint64(pageSize)
	return number / 64, 1 << (number % 64)
}

// runs returns, in order, the longest parts of e whose pages are all in the set, or all outside it.
func (s *pageSet) runs(e Extent, inSet bool) (runs []Extent) {
	for page := e.At; page < e.End(); {
		group, bit := placeOf(page)
		mask, step := s.masks[group], pageSize
		if bit == 1 && (mask == 0 || ^mask == 0) { // the whole group is alike
			step = min(64*pageSize, e.End().Minus(page))
		}
		switch last := len(runs) - 1; {
		case (mask&bit != 0) != inSet:
		case last >= 0 && runs[last].End() == page:
			runs[last].Size += step
		default:
			runs = append(runs, Extent{page, step})
		}
		page = page.Plus(step)
	}
	return runs
}

// set adds a run of pages that are all outside the set, or removes a run of pages that are all in it.
func (s *pageSet) set(run Extent, inSet bool) {
	if s.masks == nil {
		s.masks = map[uint64]uint64{}
	}
	for page := run.At; page < run.End(); page = page.Plus(pageSize) {
		group, bit := placeOf(page)
		s.masks[group] ^= bit
	}
	if pages := int64(run.Size / pageSize); inSet {
		s.count += pages
	} else {
		s.count -= pages
	}
}
