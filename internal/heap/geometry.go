package heap

import (
	"github.com/casement/casement/internal/peer"
	"github.com/casement/casement/internal/shm"
)

// PageSize is a constant of the format, whatever the kernel's page size.
const PageSize = 16 << 10

// Page is the index of a page, or a number of pages.
type Page uint64

const (
	groupPages  = 64 // one bit of a hint word each
	regionPages = 64 * groupPages

	reservePages Page = 2
	// ReserveSize is the size of a block from the reserve.
	ReserveSize = 256

	runHeader = shm.CacheLine // holds the run's one state word
	maxSmall  = 8128
	maxCached = 1024 // a slab of larger blocks is soon used up: not worth keeping
)

func (n Page) groups() int  { return int((n + groupPages - 1) / groupPages) }
func (n Page) regions() int { return int((n + regionPages - 1) / regionPages) }

// group describes 64 pages. Shapes are read on every free, so they lie apart
// from the holders, which change more often.
type group struct {
	shapes  [groupPages]shm.Word[shape]
	holders [groupPages]shm.Word[peer.ID]
	hints   [64]shm.Counter // by hint: a bit per page
}

// summary has, by hint, a bit for each of 64 groups in which a bit may be set.
type summary [64]shm.Counter

// Geometry says where the parts of a heap lie.
type Geometry struct {
	summariesAt, groupsAt, pagesAt shm.Offset
	pages                          Page
}

// Lay fits a heap between two offsets.
func Lay(from, to shm.Offset) Geometry {
	most := Page((to - from) / PageSize)
	g := Geometry{summariesAt: from}
	g.groupsAt = from + shm.Offset(most.regions())*shm.SizeOf[summary]()
	g.pagesAt = shm.Align(g.groupsAt+shm.Offset(most.groups())*shm.SizeOf[group](), PageSize)
	g.pages = Page((to - g.pagesAt) / PageSize)
	return g
}

// Largest returns the size of the largest block that an empty heap could give.
func (g *Geometry) Largest() shm.Offset { return shm.Offset(g.pages-reservePages)*PageSize - runHeader }

// PageOf returns the page in which off lies; outside the heap, one that does not exist.
func (g *Geometry) PageOf(off shm.Offset) Page { return Page((off - g.pagesAt) / PageSize) }

func (g *Geometry) start(p Page) shm.Offset { return g.pagesAt + shm.Offset(p)*PageSize }

func runPages(size shm.Offset) Page { return Page((size + runHeader + PageSize - 1) / PageSize) }

// shape is a page's kind (3 bits), an argument (26) and a generation (35), which
// every change bumps.
type shape uint64

type pageKind uint8

const (
	free     pageKind = iota
	building          // being claimed or dismantled by its holder
	slab              // the argument is the class
	run               // the argument is the number of pages
	tail              // the argument is the head
)

const argShift, generationShift = 3, 29

func (s shape) kind() pageKind { return pageKind(s & (1<<argShift - 1)) }
func (s shape) arg() uint64    { return uint64(s) & (1<<generationShift - 1) >> argShift }

func (s shape) next(kind pageKind, arg uint64) shape {
	return (s>>generationShift+1)<<generationShift | shape(arg)<<argShift | shape(kind)
}

// format is how blocks lie in a page.
type format struct {
	size, first shm.Offset
	inverse     shm.Offset // 2^32 / size, rounded up: division is slow
	count       int
}

func (s shape) format() format {
	switch {
	case s.kind() == slab && s.arg() < uint64(len(formats)):
		return formats[s.arg()]
	case s.kind() == run && s.arg() > 0:
		return format{size: shm.Offset(s.arg())*PageSize - runHeader, first: runHeader, count: 1}
	}
	return format{}
}

// class is an index into classSizes.
type class uint8

// Above 1 KiB, each size is the largest that gives some number of blocks a page.
var classSizes = [...]shm.Offset{
	16, 32, 48, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 384, 448, 512, 640, 768, 896, 1024,
	1152, 1344, 1600, 1984, 2304, 2688, 3264, 4032, 5440, maxSmall, ReserveSize,
}

const reserveClass = class(len(classSizes) - 1)

var (
	formats [len(classSizes)]format
	classOf [maxSmall/16 + 1]class
)

func init() {
	for c, size := range classSizes {
		n := PageSize / (size + 8)
		for shm.Align(8*n, shm.CacheLine)+n*size > PageSize {
			n--
		}
		if shm.Simulated {
			n = min(n, 4<<(class(c)/reserveClass))
		}
		formats[c] = format{size, shm.Align(8*n, shm.CacheLine), 1<<32/size + 1, int(n)}
	}
	var c class
	for i := range classOf {
		if shm.Offset(16*i) > classSizes[c] {
			c++
		}
		classOf[i] = c
	}
}

func classFor(size shm.Offset) class { return classOf[(size+15)/16] }

// Fit returns the size of the block that a request for size bytes gets.
func Fit(size shm.Offset) shm.Offset {
	if size <= maxSmall {
		return classSizes[classFor(size)]
	}
	return shm.Offset(runPages(size))*PageSize - runHeader
}

// Covers reports whether off lies in one of the heap's pages.
func (g *Geometry) Covers(off shm.Offset) bool { return g.PageOf(off) < g.pages }
