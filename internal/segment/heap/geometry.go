package heap

import (
	"sort"

	"github.com/casement/casement/internal/segment/peer"
	"github.com/casement/casement/internal/shm"
)

// PageSize is a constant of the format, whatever the kernel's page size.
const PageSize = 16 << 10

// Page is the index of a page, or a number of pages.
type Page uint64

const (
	groupPages  = 64 // so that one word has a hint bit for each page of a group
	regionPages = 64 * groupPages

	reservePages Page = 2
	fewestPages  Page = 8 // the reserve, the low zone, and some pages above both

	runHeader = shm.CacheLine // holds the run's one state word
)

func (n Page) groups() int  { return int((n + groupPages - 1) / groupPages) }
func (n Page) regions() int { return int((n + regionPages - 1) / regionPages) }

// group describes 64 pages. Descriptors are read on every free, so they lie apart
// from the owners, which change more often.
type group struct {
	descriptors [groupPages]shm.Word[descriptor] // a vacant page's descriptor is changed by CAS, and any other by the page's owner
	owners      [groupPages]shm.Word[peer.ID]    // taken by CAS from zero, or from a peer that is gone
	hints       [64]shm.Counter                  // for each hint, a bit for each page; anyone writes them
}

// summary has, for each hint, a bit for each of a region's groups in which that hint may be set. Anyone writes it.
type summary [64]shm.Counter

// Geometry says where the parts of a heap lie. The summaries and groups may lie before the pages or after them.
type Geometry struct {
	SummariesAt, GroupsAt, PagesAt shm.Offset
	PageCount                      Page
}

func (n Page) summariesSize() shm.Size { return shm.Size(n.regions()) * shm.SizeOf[summary]() }
func (n Page) groupsSize() shm.Size    { return shm.Size(n.groups()) * shm.SizeOf[group]() }

// descriptorsSize returns the room that the summaries and groups of n pages take.
func (n Page) descriptorsSize() shm.Size { return n.summariesSize() + n.groupsSize() }

// NewGeometry fits a heap between two offsets, with the descriptors before the pages.
func NewGeometry(from, to shm.Offset) Geometry {
	most := Page(to.Minus(from) / PageSize)
	g := Geometry{SummariesAt: from, GroupsAt: from.Plus(most.summariesSize())}
	g.PagesAt = shm.Align(g.GroupsAt.Plus(most.groupsSize()), PageSize)
	g.PageCount = Page(to.Minus(g.PagesAt) / PageSize)
	return g
}

// GeometryWithPagesAt fits a heap between from and to, with its pages beginning at pagesAt. The descriptors lie before
// the pages, unless more pages fit with the descriptors after the last page. So a higher end never gives fewer pages.
func GeometryWithPagesAt(from, pagesAt, to shm.Offset) Geometry {
	most := Page(to.Minus(pagesAt) / PageSize)
	mostThatFit := func(fits func(Page) bool) Page {
		return Page(sort.Search(int(most), func(i int) bool { return !fits(Page(i + 1)) }))
	}
	g := Geometry{SummariesAt: from, PagesAt: pagesAt}
	g.PageCount = mostThatFit(func(n Page) bool { return from.Plus(n.descriptorsSize()) <= pagesAt })
	if n := mostThatFit(func(n Page) bool { return g.start(n).Plus(n.descriptorsSize()) <= to }); n > g.PageCount {
		g.SummariesAt, g.PageCount = g.start(n), n
	}
	g.GroupsAt = g.SummariesAt.Plus(g.PageCount.summariesSize())
	return g
}

// Fits reports whether the parts are aligned, and lie apart between two offsets. g may hold anything.
func (g *Geometry) Fits(from, to shm.Offset) bool {
	switch {
	case g.PageCount < fewestPages || g.PageCount > LastPage:
		return false
	case max(g.SummariesAt, g.GroupsAt, g.PagesAt) > to: // so no sum below overflows
		return false
	case g.SummariesAt%shm.CacheLine != 0 || g.GroupsAt%shm.CacheLine != 0 || g.PagesAt%PageSize != 0:
		return false
	case g.SummariesAt.Plus(g.PageCount.summariesSize()) > g.GroupsAt:
		return false
	}
	groupsEnd, pagesEnd := g.GroupsAt.Plus(g.PageCount.groupsSize()), g.start(g.PageCount)
	descriptorsFirst := from <= g.SummariesAt && groupsEnd <= g.PagesAt && pagesEnd <= to
	pagesFirst := from <= g.PagesAt && pagesEnd <= g.SummariesAt && groupsEnd <= to
	return descriptorsFirst || pagesFirst
}

// Largest returns the size of the largest block that an empty heap could give.
func (g *Geometry) Largest() shm.Size { return runSize(g.PageCount - reservePages) }

// PageOf returns the page in which off lies. For an offset outside the heap, that is a page which does not exist.
func (g *Geometry) PageOf(off shm.Offset) Page { return Page((off - g.PagesAt) / PageSize) }

// Covers reports whether off lies in one of the heap's pages.
func (g *Geometry) Covers(off shm.Offset) bool { return g.PageOf(off) < g.PageCount }

func (g *Geometry) start(p Page) shm.Offset { return g.PagesAt + shm.Offset(p)*PageSize }

// PagesFor returns the length of the run that holds a block of this size.
func PagesFor(size shm.Size) Page { return Page((size + runHeader + PageSize - 1) / PageSize) }

// runSize returns the size of the block in a run of n pages.
func runSize(n Page) shm.Size { return shm.Size(n)*PageSize - runHeader }

// descriptor is a page's role (3 bits), an argument (26 bits) and a generation (35 bits). Every change
// adds one to the generation.
type descriptor uint64

type role uint8

const (
	free         role = iota
	building          // being taken or dismantled by its owner
	slab              // the argument is the size class
	run               // the argument is the number of pages
	continuation      // the argument is the first page of its run
	hollow            // vacant, and perhaps without storage
	punching          // the first page of a row whose owner is making the row hollow
)

const argShift, generationShift = 3, 29

func (d descriptor) role() role         { return role(d & (1<<argShift - 1)) }
func (d descriptor) arg() uint64        { return uint64(d) & (1<<generationShift - 1) >> argShift }
func (d descriptor) generation() uint64 { return uint64(d >> generationShift) }

// isVacant reports whether the page is free or hollow.
func (d descriptor) isVacant() bool { return d.role() == free || d.role() == hollow }

// next returns the descriptor that follows d, when the page gets a new role.
func (d descriptor) next(r role, arg uint64) descriptor {
	return descriptor((d.generation()+1)<<generationShift | arg<<argShift | uint64(r))
}

// layout returns how blocks lie in the page. Only a slab or a run has blocks.
func (d descriptor) layout() blockLayout {
	switch {
	case d.role() == slab && d.arg() < uint64(len(slabLayouts)):
		return slabLayouts[d.arg()]
	case d.role() == run && d.arg() > 0:
		return blockLayout{size: runSize(Page(d.arg())), first: runHeader, count: 1}
	}
	return blockLayout{}
}
