package heap

// An orphan is an unlinked block that was still protected when its guard would have freed it. It is on no list, and a
// hint leads to its page, so any peer can free it. A stopped peer thus holds back no memory of other peers.
//
// Invariant: an orphan's state changes only while its page is owned. So whoever owns the page can tell the
// state word from payload, and knows that the block is not freed and used again meanwhile.
//
// The hint is set after the state, by a guard whose intent names the block, and is cleared by the page's owner. If
// either dies half-way, the guard's adopter or the page's reaper sets the hint again.

import "github.com/casement/casement/internal/shm"

// HintOrphan tells other peers of a block that has become an orphan.
func (h *Heap) HintOrphan(block shm.Offset) { h.setHint(orphanHint, h.PageOf(block)) }

// Orphans returns the orphans of up to most hinted pages, beginning at page from. next is the page at which to go on,
// or zero after the last page. The blocks are not protected.
func (h *Heap) Orphans(from, most Page) (orphans []Block, next Page) {
	end := h.committed()
	for next = from; most > 0; next, most = next+1, most-1 {
		next = h.nextHint(orphanHint, min(next, end), end, 1)
		if next == end {
			return orphans, 0
		}
		before := len(orphans)
		orphans = h.appendOrphans(orphans, next)
		if len(orphans) == before {
			h.correctOrphanHint(next)
		}
	}
	return orphans, next
}

func (h *Heap) appendOrphans(orphans []Block, p Page) []Block {
	for b := range h.Blocks(p, p) {
		if b.State.Status() == Orphaned {
			orphans = append(orphans, b)
		}
	}
	return orphans
}

func (h *Heap) correctOrphanHint(p Page) {
	if h.acquire(p) {
		h.clearHints(orphanHint, p, 1)
		h.hintIfOrphans(p)
		h.release(p)
	}
}

func (h *Heap) hintIfOrphans(p Page) {
	if len(h.appendOrphans(nil, p)) > 0 {
		h.setHint(orphanHint, p)
	}
}

// OwnPageOf makes this peer the owner of a block's page, unless the page has an owner.
// DisownPageOf must follow a success.
func (h *Heap) OwnPageOf(block shm.Offset) bool {
	return h.PageOf(block) < h.committed() && h.acquire(h.PageOf(block))
}

// DisownPageOf gives the page up, and sets its hints for the blocks that have been freed there.
func (h *Heap) DisownPageOf(block shm.Offset) { h.release(h.PageOf(block)) }
