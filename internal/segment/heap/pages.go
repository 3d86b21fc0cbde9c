package heap

import (
	"github.com/casement/casement/internal/segment/peer"
	"github.com/casement/casement/internal/shm"
)

func (h *Heap) committed() Page { return min(h.header.committed.Load(), h.PageCount) }

func (h *Heap) descriptorOf(p Page) *shm.Word[descriptor] {
	return &h.groups[p/groupPages].descriptors[p%groupPages]
}

func (h *Heap) ownerOf(p Page) *shm.Word[peer.ID] {
	return &h.groups[p/groupPages].owners[p%groupPages]
}

func (h *Heap) isFree(p Page) bool { return h.descriptorOf(p).Load().role() == free }

// describe gives a new role to a page that is ours and not vacant.
func (h *Heap) describe(p Page, r role, arg uint64) {
	word := h.descriptorOf(p)
	word.Store(word.Load().next(r, arg))
}

// takeFree gives a role to a free page. That needs a CAS even if we own the page,
// since a run that starts earlier may take it as a continuation.
func (h *Heap) takeFree(p Page, r role, arg uint64) bool {
	word := h.descriptorOf(p)
	d := word.Load()
	return d.role() == free && word.CompareAndSwap(d, d.next(r, arg))
}

// acquire makes us the owner of a page that has no owner.
func (h *Heap) acquire(p Page) bool {
	h.touch(p)
	return h.ownerOf(p).CompareAndSwap(0, h.peers.Self())
}

// release gives up a page that is ours, first dismantling it if it holds no block.
func (h *Heap) release(p Page) {
	switch d := h.descriptorOf(p).Load(); {
	case d.role() == punching:
		h.dismantle(p, hollow, hollowHint)
	case d.role() == building || h.isEmpty(p, d):
		h.describe(p, building, 0)
		h.dismantle(p, free, freeHint)
	}
	h.ownerOf(p).Store(0)
	h.refreshHints(p, true) // other peers dropped the page's hints while we owned it
}

// isEmpty reports whether p is a run, or a slab outside the reserve, with no block in use.
func (h *Heap) isEmpty(p Page, d descriptor) bool {
	count := d.layout().count
	for i := range count {
		if h.stateOf(p, i).Load() != Free {
			return false
		}
	}
	return count > 0 && p >= reservePages
}

// dismantle makes a page and its continuations free or hollow, and sets the hint k. It begins with the last page, so
// that if we die our reaper finds the rest in a row.
func (h *Heap) dismantle(p Page, r role, k hint) {
	n := 1 + h.continuations(p)
	h.touchRow(p, n)
	for i := n; i > 0; i-- {
		h.describe(p+i-1, r, 0)
	}
	h.setHints(k, p, n)
}

func (h *Heap) continuations(first Page) (n Page) {
	for p, end := first+1, h.committed(); p < end; p++ {
		d := h.descriptorOf(p).Load()
		if d.role() != continuation || Page(d.arg()) != first {
			break
		}
		n++
	}
	return n
}

// takePages takes n pages in a row, and returns the first, which is ours and building. It prefers free pages, the
// lowest first, then empty slabs, then hollow pages, and commits more memory last. It waits for nobody: it repeats only
// after it has gained pages, or another peer has grown the heap.
func (h *Heap) takePages(a area, n Page) (Page, error) {
	looks := regionPages + 4*n // at slabs that may be empty; a compaction finds any other empty slabs
	for {
		end := h.committed()
		if err := h.requireShare(a.zone, n, &looks); err != nil {
			return 0, err
		}
		if p, ok := h.takeFreeRow(a.part(a.first, min(a.end, end)), n); ok {
			return p, nil
		}
		if h.dismantleEmpty(n+groupPages, &looks) {
			continue
		}
		if h.refillRow(a, n, end) {
			continue
		}
		first := max(end-h.freeBefore(end, n-1, &a), a.first) // of a row that goes on past end
		if first+n > a.end {
			return 0, h.errFull
		}
		err := h.grow(end, first+n-end)
		if err != nil && h.committed() == end {
			return 0, err
		}
	}
}

// freeBefore counts the free pages just before end, up to most.
func (h *Heap) freeBefore(end, most Page, a *area) (n Page) {
	for n < min(most, end) && h.isFree(end-n-1) && !a.avoids(end-n-1) {
		n++
	}
	return n
}

// freeFrom counts the free pages from p on, up to most.
func (h *Heap) freeFrom(p, most Page, a *area) (n Page) {
	for n < most && h.isFree(p+n) && !a.avoids(p+n) {
		n++
	}
	return n
}

func (h *Heap) takeFreeRow(a area, n Page) (Page, bool) {
	for p := a.first; ; {
		p = h.nextHint(freeHint, p, a.end, n)
		if p+n > a.end {
			return 0, false
		}
		found := h.freeFrom(p, n, &a)
		if a.avoids(p) {
			p = min(a.skip(p), a.end)
			continue
		}
		if found == 0 {
			h.correctHint(freeHint, p)
		}
		if found < n {
			p += max(found, 1)
			continue
		}
		if !h.acquire(p) {
			p++
			continue
		}
		if h.takeRow(p, n) {
			return p, true
		}
		h.release(p) // another peer took one of the pages, which is progress
	}
}

func (h *Heap) takeRow(first, n Page) bool {
	h.touchRow(first, n)
	if !h.takeFree(first, building, 0) {
		return false
	}
	for p := first + 1; p < first+n; p++ {
		if !h.takeFree(p, continuation, uint64(first)) {
			return false
		}
	}
	h.clearHints(freeHint, first, n)
	return true
}

// dismantleEmpty turns up to wanted empty slabs and runs back into free pages, and reports whether it found any. It
// looks only at pages in which a block has been freed since the last look, and takes one from *looks for each. If the
// looks run out, the next call goes on from that page.
func (h *Heap) dismantleEmpty(wanted Page, looks *Page) bool {
	end := h.committed()
	start, found := min(Page(h.nextEmpty.Load()), end), Page(0)
	for _, pages := range [...]Row{{start, end}, {0, start}} {
		for p := pages.First; found < wanted; p++ {
			p = h.nextHint(emptyHint, p, pages.End, 1)
			if p == pages.End {
				break
			}
			if *looks == 0 {
				h.nextEmpty.Store(uint64(p))
				return found > 0
			}
			*looks--
			if h.dismantleIfEmpty(p) {
				found++
			}
		}
	}
	return found > 0
}

func (h *Heap) dismantleIfEmpty(p Page) (wasEmpty bool) {
	h.dropHint(emptyHint, p)
	shm.Speculate(func() { wasEmpty = h.isEmpty(p, h.descriptorOf(p).Load()) })
	if !wasEmpty || !h.acquire(p) {
		return false
	}
	h.release(p)
	return true
}
