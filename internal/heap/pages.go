package heap

import (
	"github.com/casement/casement/internal/peer"
	"github.com/casement/casement/internal/shm"
)

func (h *Heap) committed() Page { return min(h.shared.committed.Load(), h.pages) }

func (h *Heap) shapeOf(p Page) *shm.Word[shape] {
	return &h.groups[p/groupPages].shapes[p%groupPages]
}

func (h *Heap) holderOf(p Page) *shm.Word[peer.ID] {
	return &h.groups[p/groupPages].holders[p%groupPages]
}

func (h *Heap) stateOf(p Page, i int) *shm.Word[State] {
	return shm.At[shm.Word[State]](h.mem, h.start(p)+8*shm.Offset(i))
}

// reshape changes a page that is ours and not free.
func (h *Heap) reshape(p Page, kind pageKind, arg uint64) {
	word := h.shapeOf(p)
	word.Store(word.Load().next(kind, arg))
}

// takeFree changes a free page, for which a run that starts earlier may compete.
func (h *Heap) takeFree(p Page, kind pageKind, arg uint64) bool {
	word := h.shapeOf(p)
	s := word.Load()
	return s.kind() == free && word.CompareAndSwap(s, s.next(kind, arg))
}

func (h *Heap) hold(p Page) bool {
	h.touch(p)
	return h.holderOf(p).CompareAndSwap(0, h.peers.Self())
}

// release lets go of a page, first dismantling it if it holds no block.
func (h *Heap) release(p Page) {
	if s := h.shapeOf(p).Load(); s.kind() == building || h.empty(p, s) {
		h.dismantle(p)
	}
	h.holderOf(p).Store(0)
	h.rehint(p, true) // others dropped its hints while we held it
}

// empty reports whether p is a run or an ordinary slab with no block in use.
func (h *Heap) empty(p Page, s shape) bool {
	count := s.format().count
	for i := range count {
		if h.stateOf(p, i).Load() != Free {
			return false
		}
	}
	return count > 0 && p >= reservePages
}

// dismantle frees tails from the last, so that a successor finds the rest in a row.
func (h *Heap) dismantle(p Page) {
	h.reshape(p, building, 0)
	n := 1 + h.tails(p)
	h.touchRow(p, n)
	for i := n; i > 0; i-- {
		h.reshape(p+i-1, free, 0)
	}
	h.setHints(freeHint, p, n)
}

func (h *Heap) tails(head Page) (n Page) {
	for p, end := head+1, h.committed(); p < end; p++ {
		if s := h.shapeOf(p).Load(); s.kind() != tail || Page(s.arg()) != head {
			break
		}
		n++
	}
	return n
}

// claim returns the first of n pages in a row, held and building. It prefers low
// pages, then empty slabs, and commits more memory last.
func (h *Heap) claim(n Page) (Page, error) {
	for {
		end := h.committed()
		if p, ok := h.claimFree(n, end); ok {
			return p, nil
		}
		if h.trim(end, n) {
			continue
		}
		spare := Page(0) // free pages at the end, which the run can begin with
		for spare < min(n-1, end) && h.shapeOf(end-spare-1).Load().kind() == free {
			spare++
		}
		if err := h.grow(end, n-spare); err != nil && h.committed() == end {
			return 0, err
		}
	}
}

func (h *Heap) claimFree(n, end Page) (Page, bool) {
	for p := Page(0); ; {
		if p = h.nextHint(freeHint, p, end, n); p+n > end {
			return 0, false
		}
		have := Page(0)
		for have < n && h.shapeOf(p+have).Load().kind() == free {
			have++
		}
		switch {
		case have == 0:
			h.touch(p)
			h.clearHints(freeHint, p, 1)
			h.rehint(p, false)
			p++
		case have < n:
			p += have
		case !h.hold(p):
			p++
		case h.takeRow(p, n):
			return p, true
		default: // a rival took one of them, which is progress
			h.release(p)
		}
	}
}

func (h *Heap) takeRow(head, n Page) bool {
	h.touchRow(head, n)
	if !h.takeFree(head, building, 0) {
		return false
	}
	for p := head + 1; p < head+n; p++ {
		if !h.takeFree(p, tail, uint64(head)) {
			return false
		}
	}
	h.clearHints(freeHint, head, n)
	return true
}

// trim turns empty slabs back into free pages, and reports whether it found any.
// Each look was paid for by a free. It stops early, so that no one call pays for all.
func (h *Heap) trim(end, wanted Page) bool {
	found := Page(0)
	for p := Page(0); found < wanted+groupPages; p++ {
		if p = h.nextHint(dirtyHint, p, end, 1); p == end {
			break
		}
		h.touch(p)
		h.clearHints(dirtyHint, p, 1)
		if h.empty(p, h.shapeOf(p).Load()) && h.hold(p) {
			h.release(p)
			found++
		}
	}
	return found > 0
}

// grow commits at least n pages from end on. Rivals may do the same at once.
func (h *Heap) grow(end, n Page) error {
	if end+n > h.pages {
		return h.full()
	}
	// A system call for each page would be slow; much more would not be "as it is used".
	ahead := min(max(n, min(end/16, groupPages)), h.pages-end)
	err := h.commit(end, ahead)
	if err != nil && ahead > n {
		ahead, err = n, h.commit(end, n)
	}
	if err != nil {
		return err
	}
	h.setHints(freeHint, end, ahead)
	h.shared.committed.Raise(end + ahead)
	return nil
}

func (h *Heap) commit(from, n Page) error {
	to := from + n
	extend := func(at, each shm.Offset, have, want int) error {
		return h.file.Commit(at+each*shm.Offset(have), each*shm.Offset(want-have))
	}
	if err := h.file.Commit(h.start(from), shm.Offset(n)*PageSize); err != nil {
		return err
	}
	if err := extend(h.groupsAt, shm.SizeOf[group](), from.groups(), to.groups()); err != nil {
		return err
	}
	return extend(h.summariesAt, shm.SizeOf[summary](), from.regions(), to.regions())
}
