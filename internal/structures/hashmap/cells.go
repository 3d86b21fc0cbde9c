package hashmap

import (
	"math"
	"math/bits"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/structures/leaves"
)

// The hazard slots of a search.
const (
	pageSlot  = 0
	leafSlot  = leaves.FastLeafSlot
	spareSlot = 2
)

// cellNumber returns the number of the cell that has an order, if that cell has this depth.
func cellNumber(order uint64, depth int) uint64 { return numberOf(prefixOf(order, depth)) }

// prefixOf returns a 1 followed by the first depth bits of an order.
func prefixOf(order uint64, depth int) uint64 { return (order>>1 | 1<<63) >> ((63 - depth) & 63) }

// numberOf returns the number of the cell whose range begins with a prefix. Read as a prefix, a
// cell's number names the range of its parent just before the split, so numberOf also maps a cell's
// number to its parent's.
func numberOf(prefix uint64) uint64 { return prefix >> (bits.TrailingZeros64(prefix | 1<<63)) >> 1 }

// firstOrder returns the order at which the range of a cell other than 0 begins.
func firstOrder(number uint64) uint64 { return (2*number + 1) << (64 - bits.Len64(number)) }

// lastBits returns the bits of an order that vary within a cell of this depth.
func lastBits(depth int) uint64 { return math.MaxUint64 >> depth }

// Cells returns about how many cells there are.
func (x *Index) Cells() uint64 { return min(max(x.root.cells.Load(), leastCells), 1<<maxDepth) }

// likelyCell returns the number and the depth of an order's cell, on the assumption that exactly
// the first so many cells are in use.
func likelyCell(order, cells uint64) (number uint64, depth int) {
	depth = bits.Len64(cells%(1<<leaves.MaxDepth) | leastCells) // the depth of the cells that have been split
	_, isSplit := bits.Sub64(order, cells<<((65-depth)&63), 0)  // without a branch, which could not be predicted
	return numberOf(prefixOf(order, depth) & (-isSplit | ^uint64(1))), depth - 1 + int(isSplit)
}

// cellOf returns the cell that has an order, and its word. It protects the cell's page in a slot.
// It starts again only when another call has split or merged that cell.
func (x *Index) cellOf(g *offptr.Guard, slot int, order uint64) (*leaves.Cell, leaves.Word) {
	const endless = 1 << 16
	number, _ := likelyCell(order, x.Cells())
	for range endless {
		w := leaves.Vacant
		cell := x.cellAt(g, slot, number)
		if cell != nil {
			w = cell.Load()
		}
		if w.IsStaged() {
			w = offptr.Read(g, cell)
		}
		switch depth := w.Depth(); {
		case w == leaves.Gone: // its page has been replaced
		case w == leaves.Vacant && number >= leastCells:
			number = numberOf(number)
		case depth == 0 || depth > maxDepth || depth < bits.Len64(number):
			fault.Corrupt("cell %d has the impossible word %#x", number, uint64(w))
		case cellNumber(order, depth) == number:
			return cell, w
		default:
			number = cellNumber(order, depth)
		}
	}
	fault.Corrupt("no cell has the hash %#x", order)
	return nil, 0
}

// locate is Locate with a choice of slots.
func (x *Index) locate(g *offptr.Guard, pageSlot, leafSlot int, order uint64, p *leaves.Place) {
	for {
		cell, w := x.cellOf(g, pageSlot, order)
		if x.tryAt(g, leafSlot, cell, w, p) {
			return
		}
	}
}

// tryAt protects the leaf of a cell, and makes p the cell's place. It fails if the cell has
// changed.
func (x *Index) tryAt(g *offptr.Guard, leafSlot int, cell *leaves.Cell, w leaves.Word, p *leaves.Place) bool {
	if w.Live() != 0 {
		g.SetHazard(leafSlot, w.Block())
		if cell.Load() != w && offptr.Read(g, cell) != w {
			return false
		}
	}
	x.At(p, cell, w, spareSlot)
	return true
}

// Locate implements leaves.Index.
func (x *Index) Locate(g *offptr.Guard, k leaves.Key, p *leaves.Place) {
	if cell, w := x.tryCell(g.Record, k.Order); cell != nil && x.tryAt(g, leafSlot, cell, w, p) {
		return
	}
	x.locate(g, pageSlot, leafSlot, k.Order, p)
}

// Seek implements leaves.Index.
func (x *Index) Seek(g *offptr.Guard, from *leaves.Bound, p *leaves.Place, beyond *leaves.Bound) (more bool) {
	x.Locate(g, from.Key, p)
	next := (from.Order | lastBits(p.Word.Depth())) + 1
	beyond.SetFence(leaves.Key{Order: next}, leaves.Up)
	return next != 0
}

// Count implements leaves.Index. It reads no leaf, unless a merge has mixed keys that are already
// counted with keys that are not.
func (x *Index) Count(c *leaves.Cursor, g *offptr.Guard) (keys int) {
	for from := uint64(0); ; {
		_, w := x.cellOf(g, pageSlot, from)
		n := w.Live().Count()
		if from&lastBits(w.Depth()) != 0 {
			x.Locate(g, leaves.Key{Order: from}, &c.Place)
			var ok bool
			w = c.Word
			n, ok = c.CountFrom(g, leaves.Key{Order: from})
			if !ok {
				continue
			}
		}
		keys += n
		from = (from | lastBits(w.Depth())) + 1
		if from == 0 {
			return keys
		}
	}
}
