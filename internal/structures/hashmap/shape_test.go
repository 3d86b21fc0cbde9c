//go:build !sim

package hashmap

import (
	"unsafe"

	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/leaves"
)

// For tests that judge the shape of a map at rest.
const (
	KeysPerCell  = keysPerCell
	Sparseness   = sparseness
	CellsPerPage = cellsPerPage
)

// Index returns the map's index.
func (t *Typed[K, V]) Index() *Index { return t.index }

// Seed returns the seed of the hash.
func (x *Index) Seed() uint64 { return (*shm.Counter)(unsafe.Pointer(x.root)).Load() }

// PageLink returns the link to page n.
func (x *Index) PageLink(n uint64) *leaves.Cell { return x.root.pages.Link(x.Mem, n) }

// Cell returns a cell whose page exists.
func (x *Index) Cell(number uint64) *leaves.Cell {
	return &x.cellsOf(x.PageLink(number / cellsPerPage).Load())[number%cellsPerPage]
}

// Shape returns the number of cells that are not vacant, which is how many a walk reads, the number of pages, and the greatest depth.
func (x *Index) Shape() (inUse, pages, deepest int) {
	for _, link := range x.root.pages.Links(x.Mem, 0) {
		if link.Load() == 0 {
			continue
		}
		pages++
		cells := x.cellsOf(link.Load())
		for i := range cells {
			if w := cells[i].Load(); w != leaves.Vacant {
				inUse++
				deepest = max(deepest, w.Depth())
			}
		}
	}
	return inUse, pages, deepest
}

// SetCells overwrites the count of cells.
func (x *Index) SetCells(n uint64) { x.root.cells.Store(n) }
