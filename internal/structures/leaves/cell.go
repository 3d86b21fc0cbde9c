package leaves

import (
	"math/bits"

	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/shm"
)

// Cell is a shared word that links a leaf, or a block of an index. Any process may change it, by
// CAS or in a commit.
type Cell = shm.Word[Word]

// Word is what a cell holds. From the high bits to the low:
//
//	| offptr.Staged (1) | depth (5) | live entries (22) | the block's offset / 16 (36) |
//
// The index gives the depth its meaning, and it is never zero. With no live entry there is no
// block, and the low bits come from a stamp. A block of an index counts as one live entry.
type Word uint64

const (
	linkBits   = 36
	liveBits   = 22
	depthShift = linkBits + liveBits
	blockUnit  = 16

	// MaxDepth is the greatest depth of a cell.
	MaxDepth = 1<<(63-depthShift) - 1

	// Vacant is the word of a cell that has no range of keys.
	Vacant Word = 0
	// Gone is the final word of each cell in a block that a commit has replaced.
	Gone Word = offptr.Staged
)

// MakeWord returns the word that links a block.
func MakeWord(depth int, live Mask, block offptr.Ptr[offptr.Block]) Word {
	return Word(depth)<<depthShift | Word(live)<<linkBits | Word(block/blockUnit)
}

// Depth returns the depth. The depth of a staged word is over MaxDepth.
func (w Word) Depth() int { return int(w >> depthShift) }

// Live returns the entries that have not been deleted.
func (w Word) Live() Mask { return Mask(w>>linkBits) & (1<<liveBits - 1) }

// Block returns what a word with live entries links.
func (w Word) Block() offptr.Ptr[offptr.Block] {
	return offptr.Ptr[offptr.Block](w&(1<<linkBits-1)) * blockUnit
}

// IsStaged reports whether a commit is changing the cell, or it is Gone.
func (w Word) IsStaged() bool { return w&offptr.Staged != 0 }

// AtDepth returns w with another depth.
func (w Word) AtDepth(depth int) Word { return w&(1<<depthShift-1) | Word(depth)<<depthShift }

// emptyWord returns a word for a cell that has a range and no entries. It never returns the same
// word twice.
func emptyWord(g *offptr.Guard, depth int) Word {
	return Word(g.NewStamp() / 2 % (1 << linkBits)).AtDepth(depth)
}

// Follow returns the word of a cell, and protects in a slot the block that the word links.
func Follow(g *offptr.Guard, slot int, cell *Cell) Word {
	for {
		w := cell.Load()
		if w.IsStaged() { // Read is too large to be inlined
			w = offptr.Read(g, cell)
		}
		if w.Live() == 0 {
			return w
		}
		g.SetHazard(slot, w.Block())
		if cell.Load() == w || offptr.Read(g, cell) == w {
			return w
		}
	}
}

// FollowAgain is Follow for a slot that probably protects the block already. If the slot does, that
// saves a barrier.
func FollowAgain(g *offptr.Guard, slot int, cell *Cell) Word {
	if w := cell.Load(); !w.IsStaged() && g.Hazard(slot) == w.Block() {
		return w
	}
	return Follow(g, slot, cell)
}

// MoveCells stages each cell of from to become Gone, whatever word it holds, and copies that word
// to the cell of to with the same index. to lies in a block that nobody else can see yet. MoveCells
// fails if a cell is Gone already, or the commit is aborted.
func MoveCells(c *offptr.Commit, to, from []Cell) (ok bool) {
	for i := 0; i < len(from); {
		w := offptr.Settle(c.Guard(), &from[i])
		if w.IsStaged() {
			return false
		}
		if offptr.Stage(c, &from[i], w, Gone) {
			to[i].StoreRelease(w)
			i++
		}
	}
	return true
}

// Mask is a set of a leaf's entries: bit i stands for entry i.
type Mask uint32

// Count returns the number of entries.
func (m Mask) Count() int { return bits.OnesCount32(uint32(m)) }

// First returns the lowest entry of a set that is not empty.
func (m Mask) First() int { return bits.TrailingZeros32(uint32(m)) }

// Last returns the highest entry of a set that is not empty.
func (m Mask) Last() int { return bits.Len32(uint32(m)) - 1 }

// Rest returns the set without its lowest entry.
func (m Mask) Rest() Mask { return m & (m - 1) }

// Below returns the entries that come before entry i.
func (m Mask) Below(i int) Mask { return m & (1<<(i&31) - 1) }

// firstRun returns the lowest run of consecutive entries: from first to before end.
func (m Mask) firstRun() (first, end int) {
	return m.First(), (m + m&-m).First()
}
