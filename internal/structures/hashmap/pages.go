package hashmap

// The pages of cells.

import (
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/segment/heap"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/leaves"
)

// cellsOf returns the cells of the page that a word links.
func (x *Index) cellsOf(page leaves.Word) []leaves.Cell {
	return shm.Array[leaves.Cell](x.Mem, page.Block().Offset()+PageHeaderSize, 1<<min(page.Depth(), pageBits))
}

// cellOffset returns where a cell lies, in the page that a word links.
func cellOffset(page leaves.Word, number uint64) shm.Offset {
	return page.Block().Offset() + PageHeaderSize + shm.Offset(number%cellsPerPage*shm.WordSize)
}

// hasCell reports whether a page is large enough for a cell. The page in the root may be too small.
func hasCell(page leaves.Word, number uint64) bool { return number%cellsPerPage>>page.Depth() == 0 }

// cellAt returns a cell, whose page it protects in a slot, or nil if there is none yet.
func (x *Index) cellAt(g *offptr.Guard, slot int, number uint64) *leaves.Cell {
	link := x.root.pages.Link(x.Mem, number/cellsPerPage)
	if link == nil {
		return nil
	}
	page := leaves.FollowAgain(g, slot, link)
	if page.Live() == 0 || !hasCell(page, number) {
		return nil
	}
	return shm.At[leaves.Cell](x.Mem, cellOffset(page, number))
}

// CellsInPages is Cells, but never more than the linked pages can hold, even if the count is
// damaged.
func (x *Index) CellsInPages() uint64 {
	cells := x.Cells()
	for ; cells > cellsPerPage; cells /= 2 {
		if link := x.root.pages.Link(x.Mem, (cells-1)/cellsPerPage); link != nil && link.Load() != 0 {
			break
		}
	}
	return cells
}

// addCell makes an attempt to add the page for a cell. failures is the number of attempts before
// this attempt.
func (x *Index) addCell(g *offptr.Guard, number uint64, effort offptr.Effort, failures int) error {
	n := number / cellsPerPage
	if n == 0 {
		_, err := x.replacePage(g, 0, x.root.firstPage(x.Mem), leaves.Growth(effort), failures)
		return err
	}
	link, err := x.root.pages.AddLink(g, n, effort)
	if err != nil {
		return err
	}
	page, err := g.AllocFrom(leaves.Growth(effort), pageSize)
	if err != nil {
		return err
	}
	InitPage(x.Mem, page, pageSize, leaves.CellsBlock, n)
	LinkPage(g, link, 0, leaves.MakeWord(pageBits, 1, page))
	return nil
}

// protectPage protects page n, and returns its cells. It returns no cells if there is no such page.
func (x *Index) protectPage(g *offptr.Guard, n uint64) (link *leaves.Cell, page leaves.Word, cells []leaves.Cell) {
	link = x.root.pages.Link(x.Mem, n)
	if link == nil {
		return nil, 0, nil
	}
	page = leaves.Follow(g, pageSlot, link)
	if page.Live() == 0 {
		return nil, 0, nil
	}
	return link, page, x.cellsOf(page)
}

// replacePage makes an attempt to replace page n by a full-sized page with the same cells. It does
// nothing unless page n is the block old.
func (x *Index) replacePage(g *offptr.Guard, n uint64, old offptr.Ptr[offptr.Block], source offptr.Source, failures int) (done bool, err error) {
	link, page, cells := x.protectPage(g, n)
	if cells == nil || page.Block() != old {
		return false, nil
	}
	c, err := g.BeginCommit(leaves.ForRecord(source), offptr.Room{Words: 1 + len(cells), Blocks: 2}, failures)
	if err != nil {
		return false, err
	}
	defer c.End()
	block, err := c.Alloc(source, pageSize)
	if err != nil {
		return false, err
	}
	InitPage(x.Mem, block, pageSize, leaves.CellsBlock, n)
	if old != x.root.firstPage(x.Mem) {
		c.Unlink(old)
	}
	replacement := leaves.MakeWord(pageBits, 1, block)
	return offptr.Stage(c, link, page, replacement) && leaves.MoveCells(c, x.cellsOf(replacement), cells) && c.Decide(), nil
}

// freePage unlinks page n if all its cells are vacant, and reports whether there is no such page now.
func (x *Index) freePage(g *offptr.Guard, n uint64) (isGone bool) {
	link, page, cells := x.protectPage(g, n)
	if cells == nil {
		return true
	}
	for i := range cells {
		if offptr.Read(g, &cells[i]) != leaves.Vacant {
			return false
		}
	}
	c, err := g.BeginCommit(offptr.Source{}, offptr.Room{Words: 1 + len(cells), Blocks: 1}, 0)
	if err != nil {
		return false
	}
	defer c.End()
	c.Unlink(page.Block())
	isStaged := offptr.Stage(c, link, page, 0)
	for i := 0; isStaged && i < len(cells); i++ {
		isStaged = offptr.Stage(c, &cells[i], leaves.Vacant, leaves.Gone)
	}
	return isStaged && c.Decide()
}

// MoveBlock implements leaves.Index.
func (x *Index) MoveBlock(g *offptr.Guard, block offptr.Ptr[offptr.Block], from *heap.Evacuation) (moved bool) {
	if n, isPage := PeekAtPage(x.Mem, block, leaves.CellsBlock); isPage {
		moved, _ = x.replacePage(g, n, block, offptr.Source{Outside: from}, 0)
	}
	return moved
}

// HasBlock implements leaves.Index.
func (x *Index) HasBlock(reader *offptr.Guard, block offptr.Ptr[offptr.Block]) bool {
	if leaves.KindOf(x.Mem, block) == leaves.DirectoryBlock {
		return hasDirectory(x.Mem, block)
	}
	return x.root.pages.Has(reader, block)
}
