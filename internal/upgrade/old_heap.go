package upgrade

import (
	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/sys"
)

const (
	pageSize    = 16384
	groupPages  = 64
	regionPages = 4096
	groupSize   = 1536
	ownersAt    = 512 // in a group
	summarySize = 512

	reservePages = 2
	reserveClass = 30
	runHeader    = 64

	maxHollowPages = 64
	hollowHeader   = 4096 // the part of a hollow run that has storage
	hollowMagic    = 0x40110e7a6c0de5a1
)

// descriptor says what a page is.
type descriptor uint64

// The roles of a page.
const (
	freePage = iota
	buildingPage
	slabPage
	runPage
	continuationPage
)

func (d descriptor) role() uint64     { return uint64(d) & 7 }
func (d descriptor) argument() uint64 { return uint64(d) >> 3 & (1<<26 - 1) }

// pageLayout is how blocks lie in a slab or a run. A state word for each begins the page.
type pageLayout struct {
	count       uint64
	first, size shm.Size
}

var slabLayouts = func() (layouts []pageLayout) {
	for _, size := range []shm.Size{
		16, 32, 48, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 384, 448, 512, 640, 768, 896, 1024,
		1152, 1344, 1600, 1984, 2304, 2688, 3264, 4032, 5440, 8128, 256,
	} {
		n := pageSize / size
		for shm.Align(n*shm.WordSize, 64)+n*size > pageSize {
			n--
		}
		layouts = append(layouts, pageLayout{uint64(n), shm.Align(n*shm.WordSize, 64), size})
	}
	return layouts
}()

// blockState says who has a block: a status, and above it the offset of a guard.
type blockState uint64

const (
	looseState blockState = 0xb10cca5e7a3e0001

	liveStatus    = 2
	retiredStatus = 3
)

func (s blockState) isLive() bool      { return s&3 == liveStatus }
func (s blockState) isRetired() bool   { return s&3 == retiredStatus }
func (s blockState) guard() shm.Offset { return shm.Offset(s &^ 3) }

// block is a block of the heap. The state of a block that is free, or does not exist, is zero.
type block struct {
	sys.Extent
	state blockState
}

// committed returns the number of pages that have ever had storage.
func (f *oldFile) committed() uint64 { return min(f.word(committedAt), f.pages) }

func (f *oldFile) pageAt(page uint64) shm.Offset { return f.pagesAt + shm.Offset(page*pageSize) }

func (f *oldFile) descriptorAt(page uint64) shm.Offset {
	return f.groupsAt + shm.Offset(page/groupPages*groupSize+page%groupPages*shm.WordSize)
}

func (f *oldFile) descriptor(page uint64) descriptor { return descriptor(f.word(f.descriptorAt(page))) }

// describedPages yields each page that has ever had a role, with its descriptor.
func (f *oldFile) describedPages(yield func(uint64, descriptor) bool) {
	for first := uint64(0); first < f.pages; first += groupPages {
		at := f.descriptorAt(first)
		data := f.dataFrom(at)
		if len(data) == 0 || data[0].At >= f.pagesAt || first > f.committed()+groupPages {
			return
		}
		if data[0].At >= at+ownersAt {
			continue
		}
		descriptors := f.bytes(at, ownersAt)
		for i := range min(groupPages, f.pages-first) {
			d := descriptor(wordIn(descriptors, int(i)*shm.WordSize))
			if d != 0 && !yield(first+i, d) {
				return
			}
		}
	}
}

func (f *oldFile) isHollow(page uint64, d descriptor) bool {
	start := f.pageAt(page)
	return d.role() == runPage && d.argument() <= maxHollowPages &&
		blockState(f.word(start)) == looseState && f.word(start+shm.WordSize) == uint64(d)^hollowMagic
}

// layoutOf returns how blocks lie in a page. A page that has no blocks gives a count of zero.
func (f *oldFile) layoutOf(page uint64, d descriptor) pageLayout {
	switch {
	case d.role() == slabPage && d.argument() < uint64(len(slabLayouts)):
		return slabLayouts[d.argument()]
	case d.role() == runPage && d.argument() > 0 && !f.isHollow(page, d):
		return pageLayout{1, runHeader, shm.Size(d.argument()*pageSize - runHeader)}
	}
	return pageLayout{}
}

// blocks yields the blocks in use, in order.
func (f *oldFile) blocks(yield func(block) bool) {
	for page, d := range f.describedPages {
		l, start := f.layoutOf(page, d), f.pageAt(page)
		states := f.bytes(start, shm.Size(l.count)*shm.WordSize)
		for i := range shm.Size(l.count) {
			state := blockState(wordIn(states, int(i)*shm.WordSize))
			if state != 0 && !yield(block{sys.Extent{At: start.Plus(l.first + i*l.size), Size: l.size}, state}) {
				return
			}
		}
	}
}

// blockAt returns the block that begins at an offset, which may be anything.
func (f *oldFile) blockAt(at shm.Offset) block {
	page := uint64(at-f.pagesAt) / pageSize
	if page >= f.committed() {
		return block{}
	}
	l, start := f.layoutOf(page, f.descriptor(page)), f.pageAt(page)
	within := at.Minus(start) - l.first // huge among the state words
	if l.count == 0 || within%l.size != 0 || uint64(within/l.size) >= l.count {
		return block{}
	}
	state := f.word(start.Plus(within / l.size * shm.WordSize))
	return block{sys.Extent{At: at, Size: l.size}, blockState(state)}
}

// read returns n bytes from an offset within a block.
func (f *oldFile) read(b block, within, n shm.Size) []byte {
	if within > b.Size || n > b.Size-within {
		fault.Corrupt("the block at %#x has %d bytes, and claims %d from %d on", b.At, b.Size, n, within)
	}
	return f.bytes(b.At.Plus(within), n)
}

// checkPages verifies the descriptors. Then no two blocks overlap, and all lie in committed pages.
func (f *oldFile) checkPages() {
	committed := f.word(committedAt)
	if committed < reservePages || committed > f.pages {
		fault.Corrupt("the heap claims to have committed %d of its %d pages", committed, f.pages)
	}
	for page := range uint64(reservePages) {
		if d := f.descriptor(page); d.role() != slabPage || d.argument() != reserveClass {
			fault.Corrupt("heap page %d is not part of the reserve", page)
		}
	}
	var rowEnd uint64 // the pages below this continue the last run seen, whole or half built
	for page, d := range f.describedPages {
		problem := ""
		switch role := d.role(); {
		case page < rowEnd:
		case page >= committed:
			problem = "is described, but not committed"
		case role == continuationPage:
			problem = "continues no run"
		case role > continuationPage || role == slabPage && d.argument() >= reserveClass && page >= reservePages:
			problem = "has an unknown descriptor"
		case role == buildingPage && f.word(f.descriptorAt(page)+ownersAt) == 0:
			problem = "is half built and has no owner"
		case role == buildingPage || role == runPage:
			rowEnd = f.endOfRow(page)
			if role == runPage && rowEnd != page+d.argument() {
				problem = "begins a run of the wrong length"
			}
		}
		if problem != "" {
			fault.Corrupt("heap page %d at %#x %s", page, f.pageAt(page), problem)
		}
	}
}

// endOfRow returns the page after the continuations of a page.
func (f *oldFile) endOfRow(first uint64) (end uint64) {
	for end = first + 1; end < f.committed(); end++ {
		if d := f.descriptor(end); d.role() != continuationPage || d.argument() != first {
			break
		}
	}
	return end
}

// bookkeeping returns the parts before the pages that may hold anything but zeros.
func (f *oldFile) bookkeeping() []sys.Extent {
	committed := f.committed()
	return []sys.Extent{
		{At: 0, Size: f.heapAt.Minus(0) + shm.Size(summarySize*ceil(committed, regionPages))},
		{At: f.groupsAt, Size: shm.Size(groupSize * ceil(committed, groupPages))},
	}
}

// unbacked returns the parts of the pages that need no storage.
func (f *oldFile) unbacked() (parts []sys.Extent) {
	for page, d := range f.describedPages {
		if f.isHollow(page, d) {
			parts = append(parts, sys.Between(f.pageAt(page)+hollowHeader, f.pageAt(page+d.argument())))
		}
	}
	return append(parts, sys.Between(f.pageAt(f.committed()), f.mem.End()))
}
