package leaves

import (
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/shm"
)

// Place is a cell, with the word that the cell had when its leaf and the block that holds the cell
// were protected.
type Place struct {
	Cell   *Cell
	Word   Word
	Subset // the live entries
	// SpareSlot is a slot below EntrySlot that protects neither the cell's block nor the leaf.
	// Counting the slots below EntrySlot in a circle, the slot after SpareSlot protects the cell's
	// block.
	SpareSlot int
}

func (p *Place) hasChanged(g *offptr.Guard) bool { return offptr.Read(g, p.Cell) != p.Word }

// holder returns the block that holds the cell. If the cell lies in a root, the result is
// arbitrary.
func (p *Place) holder(g *offptr.Guard) offptr.Ptr[offptr.Block] {
	return g.Hazard((p.SpareSlot + 1) % EntrySlot)
}

// leafChange returns the leaves that the cell would link and unlink, if it got another word. Zero is none.
func (p *Place) leafChange(to Word) (linked, unlinked offptr.Ptr[offptr.Block]) {
	if to.Live() != 0 {
		linked = to.Block()
	}
	if p.Entries != 0 {
		unlinked = p.Word.Block()
	}
	if linked == unlinked {
		return 0, 0
	}
	return linked, unlinked
}

// At makes p the place of a cell whose word Follow has returned.
func (t *Table) At(p *Place, cell *Cell, w Word, spareSlot int) {
	p.Cell, p.Word, p.Entries, p.SpareSlot = cell, w, w.Live(), spareSlot
	if p.Entries != 0 {
		shm.Step(shm.Plain)
		p.Leaf = leafAt(t.Mem, w.Block(), p.Entries)
	}
}

// wordWithOnly returns a word for the cell in which only the entries in left are live. The other
// entries stay in the leaf, dead, so the word needs no memory.
func (p *Place) wordWithOnly(g *offptr.Guard, left Mask) Word {
	if left == 0 {
		return emptyWord(g, p.Word.Depth())
	}
	return MakeWord(p.Word.Depth(), left, p.Word.Block())
}
