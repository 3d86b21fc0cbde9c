package hashmap

import (
	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/structures/leaves"
)

// Audit accounts for the leaves and the pages, and calls verify with the value of each key.
func (x *Index) Audit(a *object.Audit, reader *offptr.Guard, verify func(value []byte)) {
	inUse := x.auditPages(a, reader)
	for from, more := uint64(0), true; more; more = from != 0 {
		_, w := x.cellOf(reader, pageSlot, from)
		last := from | lastBits(w.Depth())
		x.AuditLeaf(a, w, func(k leaves.Key, value []byte) {
			if k.Order < from || k.Order > last {
				fault.Corrupt("a key of the leaf at %#x does not match its hash", w.Block())
			}
			verify(value)
		})
		if from&lastBits(w.Depth()) != 0 {
			fault.Corrupt("the ranges of two cells overlap at %#x", from)
		}
		from = last + 1
		inUse--
	}
	if inUse != 0 {
		fault.Corrupt("no search leads to %d of its cells", inUse)
	}
}

// auditPages accounts for the pages, and returns the number of cells that are not vacant.
func (x *Index) auditPages(a *object.Audit, reader *offptr.Guard) (inUse int) {
	x.root.pages.AuditDirectories(x.Mem, a)
	for n, link := range x.root.pages.Links(x.Mem, 0) {
		page := leaves.Follow(reader, pageSlot, link) // resolving a word of a freed page could write anywhere
		switch page {
		case 0:
			continue
		case leaves.MakeWord(firstPageBits, 1, x.root.firstPage(x.Mem)):
		case leaves.MakeWord(pageBits, 1, page.Block()):
			AuditPage(x.Mem, a, page.Block(), pageSize, leaves.CellsBlock, n)
		default:
			fault.Corrupt("the link to page %d has the impossible value %#x", n, uint64(page))
		}
		cells := x.cellsOf(page)
		for i := range cells {
			if offptr.Read(reader, &cells[i]) != leaves.Vacant {
				inUse++
			}
		}
	}
	return inUse
}
