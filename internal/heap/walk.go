package heap

import (
	"iter"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/peer"
	"github.com/casement/casement/internal/shm"
)

// Block describes a block in use.
type Block struct {
	At, Size shm.Offset
	State    State
}

// AllPages is the last page of any heap, for Blocks.
const AllPages Page = 1 << 26

// Blocks yields the blocks in use that start in pages first to last. It sees
// each one that stays in use, and never one that did not exist.
func (h *Heap) Blocks(first, last Page) iter.Seq[Block] {
	return func(yield func(Block) bool) {
		for p, end := first, min(last+1, h.committed()); p < end; p++ {
			s := h.shapeOf(p).Load()
			f := s.format()
			for i := range f.count {
				state := h.stateOf(p, i).Load()
				if state == Free {
					continue
				}
				if h.shapeOf(p).Load() != s {
					break
				}
				if !yield(Block{h.start(p) + f.first + shm.Offset(i)*f.size, f.size, state}) {
					return
				}
			}
		}
	}
}

// Holders returns how many pages each peer is allocating from.
func (h *Heap) Holders() map[peer.ID]int {
	held := map[peer.ID]int{}
	for p := range h.committed() {
		if id := h.holderOf(p).Load(); id != 0 {
			held[id]++
		}
	}
	return held
}

// Generation returns a number that changes whenever a page changes shape.
func (h *Heap) Generation() (sum uint64) {
	for p := range h.committed() {
		sum += uint64(h.shapeOf(p).Load() >> generationShift)
	}
	return sum
}

// Check verifies the pages of a heap at rest.
func (h *Heap) Check() {
	end := h.shared.committed.Load()
	if end < reservePages || end > h.pages {
		fault.Corrupt("the heap claims to have committed %d of its %d pages", end, h.pages)
	}
	var owned Page // pages below this belong to the last head
	for p := range end {
		s, holder := h.shapeOf(p).Load(), h.holderOf(p).Load()
		problem := ""
		switch kind := s.kind(); {
		case holder != 0 && h.peers.Gone(holder) && !h.peers.Burying():
			problem = "is held by a peer that is gone"
		case (p < reservePages) != (kind == slab && s.arg() == uint64(reserveClass)):
			problem = "disagrees with the place of the reserve"
		case kind == tail && p >= owned:
			problem = "is the tail of no run"
		case kind == building && holder == 0:
			problem = "is half built and has no holder"
		case kind == run && 1+h.tails(p) != Page(s.arg()):
			problem = "heads a run of the wrong length"
		case kind > tail || kind == slab && s.format().count == 0:
			problem = "has an unknown shape"
		case kind == run || kind == building:
			owned = p + 1 + h.tails(p)
		}
		if problem != "" {
			fault.Corrupt("heap page %d at %#x %s", p, h.start(p), problem)
		}
	}
}
