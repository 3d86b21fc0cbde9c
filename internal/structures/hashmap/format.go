package hashmap

import (
	"unsafe"

	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/leaves"
)

// Root is the body of a map object.
type Root struct {
	table leaves.Root
	cells shm.Counter // a hint: the cells below this number are in use; whoever splits or merges the last cell changes it, by CAS

	// first is page 0 until the map outgrows it, so that a small map needs no block for its cells.
	first struct {
		PageHeader
		cells [1 << firstPageBits]leaves.Cell
	}
	pages PageTable // of cells
}

// PageHeader begins a page. Its maker writes it before linking the page.
type PageHeader struct {
	_      offptr.Block
	Kind   leaves.BlockKind
	_      [3]byte
	Number uint32
}

// PageHeaderSize is where a page's contents begin.
const PageHeaderSize = 16

// A page has 1<<pageBits cells. The depth in the word that links it is that number of bits.
const (
	pageBits      = 9*shm.Normal + 2*shm.Tiny
	firstPageBits = 4*shm.Normal + 1*shm.Tiny
	cellsPerPage  = 1 << pageBits
	pageSize      = PageHeaderSize + cellsPerPage*shm.WordSize

	// A map has from leastCells cells, of depth 1, to 1<<maxDepth.
	leastCells = 2
	maxDepth   = 30*shm.Normal + 8*shm.Tiny
)

// Init prepares a zeroed root that nobody else can see yet.
func (r *Root) Init(mem shm.Memory) {
	r.table.Init()
	r.cells.StoreRelease(leastCells)
	for i := range leastCells {
		r.first.cells[i].StoreRelease(leaves.MakeWord(1, 0, 0))
	}
	r.pages.direct[0].StoreRelease(leaves.MakeWord(firstPageBits, 1, r.firstPage(mem)))
}

func (r *Root) firstPage(mem shm.Memory) offptr.Ptr[offptr.Block] {
	return offptr.Ptr[offptr.Block](mem.OffsetOf(unsafe.Pointer(&r.first)))
}
