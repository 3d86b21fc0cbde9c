package heap

import (
	"iter"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/segment/peer"
	"github.com/casement/casement/internal/shm"
)

// Block describes a block in use.
type Block struct {
	At    shm.Offset
	Size  shm.Size
	State State
}

// LastPage is at least the last page of any heap.
const LastPage Page = 1 << 26

// Blocks yields the blocks in use that start in pages first to last. It yields each block that stays in use, and never
// a block that did not exist.
func (h *Heap) Blocks(first, last Page) iter.Seq[Block] {
	return func(yield func(Block) bool) {
		for p, end := first, min(last+1, h.committed()); p < end; p++ {
			if !h.blocksOf(p, yield) {
				return
			}
		}
	}
}

func (h *Heap) blocksOf(p Page, yield func(Block) bool) (goOn bool) {
	d := h.descriptorOf(p).Load()
	blocks := d.layout()
	if blocks.count == 0 {
		return true
	}
	const batch = 64 // states at a time, each batch read shortly before it is yielded
	var states [batch]State
	for first := 0; first < blocks.count; first += batch {
		n := min(batch, blocks.count-first)
		completed := shm.Speculate(func() {
			for i := range n {
				states[i] = h.stateOf(p, first+i).Load()
			}
		})
		if !completed || h.descriptorOf(p).Load() != d {
			return true
		}
		for i, state := range states[:n] {
			if state != Free && !yield(Block{blocks.offset(h.start(p), first+i), blocks.size, state}) {
				return false
			}
		}
	}
	return true
}

// AllBlocks is Blocks for the whole heap.
func (h *Heap) AllBlocks() iter.Seq[Block] { return h.Blocks(0, LastPage) }

// Owners returns how many pages each peer is allocating from.
func (h *Heap) Owners() map[peer.ID]int {
	pages := map[peer.ID]int{}
	for p := range h.committed() {
		if id := h.ownerOf(p).Load(); id != 0 {
			pages[id]++
		}
	}
	return pages
}

// HollowPages returns how many pages are hollow, or are being made hollow. It trusts no hint.
func (h *Heap) HollowPages() (n Page) {
	for p := range h.committed() {
		if r := h.descriptorOf(p).Load().role(); r == hollow {
			n++
		} else if r == punching {
			n += 1 + h.continuations(p)
		}
	}
	return n
}

// Generation returns a number that changes whenever a page gets a new role.
func (h *Heap) Generation() (sum uint64) {
	for p := range h.committed() {
		sum += h.descriptorOf(p).Load().generation()
	}
	return sum
}

// RequireWithin abandons the operation unless the count of committed pages is possible in a heap of n pages.
func (h *Heap) RequireWithin(n Page) {
	if end := h.header.committed.Load(); end < reservePages || end > n {
		fault.Corrupt("the heap claims to have committed %d of its %d pages", end, n)
	}
}

// Check verifies the pages of a heap at rest.
func (h *Heap) Check() {
	h.RequireWithin(h.PageCount)
	var runEnd Page // the pages below this continue the last run seen
	for p := range h.committed() {
		d := h.descriptorOf(p).Load()
		owner := h.ownerOf(p).Load()
		problem := ""
		switch role := d.role(); {
		case owner != 0 && h.peers.Gone(owner) && !h.peers.Reaping():
			problem = "is owned by a peer that is gone"
		case (p < reservePages) != (role == slab && d.arg() == uint64(reserveClass)):
			problem = "disagrees with the place of the reserve"
		case role == continuation && p >= runEnd:
			problem = "continues no run"
		case (role == building || role == punching) && owner == 0:
			problem = "is half built and has no owner"
		case role == run && 1+h.continuations(p) != Page(d.arg()):
			problem = "begins a run of the wrong length"
		case role > punching || role == slab && d.layout().count == 0:
			problem = "has an unknown descriptor"
		case role == run || role == building || role == punching:
			runEnd = p + 1 + h.continuations(p)
		}
		if problem != "" {
			fault.Corrupt("heap page %d at %#x %s", p, h.start(p), problem)
		}
	}
}
