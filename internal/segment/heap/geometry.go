package heap

import (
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

	runHeader = shm.CacheLine // holds the run's one state word
)

func (n Page) groups() int  { return int((n + groupPages - 1) / groupPages) }
func (n Page) regions() int { return int((n + regionPages - 1) / regionPages) }

// group describes 64 pages. Descriptors are read on every free, so they lie apart
// from the owners, which change more often.
type group struct {
	descriptors [groupPages]shm.Word[descriptor] // a free page's is changed by CAS, any other's by its owner
	owners      [groupPages]shm.Word[peer.ID]    // taken by CAS from zero, or from a peer that is gone
	hints       [64]shm.Counter                  // for each hint, a bit for each page; anyone writes them
}

// summary has, for each hint, a bit for each of a region's groups in which that hint may be set.
type summary [64]shm.Counter

// Geometry says where the parts of a heap lie.
type Geometry struct {
	summariesAt, groupsAt, pagesAt shm.Offset
	pages                          Page
}

// NewGeometry fits a heap between two offsets.
func NewGeometry(from, to shm.Offset) Geometry {
	most := Page(to.Minus(from) / PageSize)
	g := Geometry{summariesAt: from}
	g.groupsAt = from.Plus(shm.Size(most.regions()) * shm.SizeOf[summary]())
	g.pagesAt = shm.Align(g.groupsAt.Plus(shm.Size(most.groups())*shm.SizeOf[group]()), PageSize)
	g.pages = Page(to.Minus(g.pagesAt) / PageSize)
	return g
}

// Largest returns the size of the largest block that an empty heap could give.
func (g *Geometry) Largest() shm.Size { return runSize(g.pages - reservePages) }

// PageOf returns the page in which off lies; outside the heap, one that does not exist.
func (g *Geometry) PageOf(off shm.Offset) Page { return Page((off - g.pagesAt) / PageSize) }

// Covers reports whether off lies in one of the heap's pages.
func (g *Geometry) Covers(off shm.Offset) bool { return g.PageOf(off) < g.pages }

func (g *Geometry) start(p Page) shm.Offset { return g.pagesAt + shm.Offset(p)*PageSize }

// runPages returns the length of the run that holds a block of this size.
func runPages(size shm.Size) Page { return Page((size + runHeader + PageSize - 1) / PageSize) }

// runSize returns the size of the block in a run of n pages.
func runSize(n Page) shm.Size { return shm.Size(n)*PageSize - runHeader }

// descriptor is a page's role (3 bits), an argument (26) and a generation (35), to
// which every change adds one.
type descriptor uint64

type role uint8

const (
	free         role = iota
	building          // being claimed or dismantled by its owner
	slab              // the argument is the size class
	run               // the argument is the number of pages
	continuation      // the argument is the first page of its run
)

const argShift, generationShift = 3, 29

func (d descriptor) role() role         { return role(d & (1<<argShift - 1)) }
func (d descriptor) arg() uint64        { return uint64(d) & (1<<generationShift - 1) >> argShift }
func (d descriptor) generation() uint64 { return uint64(d >> generationShift) }

// next returns the descriptor that follows d, when the page gets a new role.
func (d descriptor) next(r role, arg uint64) descriptor {
	return descriptor((d.generation()+1)<<generationShift | arg<<argShift | uint64(r))
}

// layout returns how blocks lie in the page. Only a slab or a run has any.
func (d descriptor) layout() blockLayout {
	switch {
	case d.role() == slab && d.arg() < uint64(len(slabLayouts)):
		return slabLayouts[d.arg()]
	case d.role() == run && d.arg() > 0:
		return blockLayout{size: runSize(Page(d.arg())), first: runHeader, count: 1}
	}
	return blockLayout{}
}
