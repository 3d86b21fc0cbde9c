package heap

// touch tells our reaper, should we die, to look at the group that p is in. It
// precedes taking a page, freeing a block or clearing a hint there.
func (h *Heap) touch(p Page) {
	if !h.hasTouched(p) {
		h.touchRow(p, 1)
	}
}

func (h *Heap) hasTouched(p Page) bool { return h.touched.Load()&groupBit(p) != 0 }

func (h *Heap) touchRow(p, n Page) {
	var mask uint64
	for g := p / groupPages; g <= (p+n-1)/groupPages && mask != ^uint64(0); g++ {
		mask |= 1 << (g % 64)
	}
	if h.touched.Load()&mask != mask {
		h.peers.Touch(mask)
		h.touched.Or(mask)
	}
}

// ReleaseDead releases the pages whose owners are gone, in the groups that a dead peer had touched.
func (h *Heap) ReleaseDead(touched uint64) {
	end := h.committed()
	for first := Page(0); first < end; first += groupPages {
		if touched&groupBit(first) == 0 {
			continue
		}
		for p := first; p < min(first+groupPages, end); p++ {
			h.releaseIfOwnerGone(p)
			h.refreshHints(p, false)
		}
		h.summarize(first)
	}
}

func (h *Heap) releaseIfOwnerGone(p Page) {
	word := h.ownerOf(p)
	owner := word.Load()
	if owner == 0 || !h.peers.Gone(owner) {
		return
	}
	h.touch(p)
	if word.CompareAndSwap(owner, h.peers.Self()) {
		h.hintIfOrphans(p)
		h.release(p)
	}
}

// HintRebuilder restores the hints that a dead or stopped peer was about to set. One goroutine uses it at a time.
type HintRebuilder struct {
	next   Page
	deaths uint64 // the peers' count of deaths, when the pass began
}

// Step goes on through some pages. It looks into the slabs in only one pass over the heap for each death.
func (r *HintRebuilder) Step(h *Heap) {
	const pagesPerStep = regionPages
	if r.next == 0 {
		r.deaths = h.peers.Deaths()
	}
	lookIntoSlabs := h.header.rebuilt.Load() != r.deaths
	committed := h.committed()
	for end := min(r.next+pagesPerStep, committed); r.next < end; r.next++ {
		h.refreshHints(r.next, lookIntoSlabs)
		if r.next%groupPages == 0 {
			h.summarize(r.next)
		}
	}
	if r.next >= committed {
		r.next = 0
		h.header.rebuilt.Store(r.deaths)
	}
}

// summarize sets the summary's bits for p's group: for each size class, and for orphans, if the group has such a hint.
func (h *Heap) summarize(p Page) {
	for k := range orphanHint + 1 {
		if h.groups[p/groupPages].hints[k].Load() != 0 {
			h.summaries[p/regionPages][k].SetBits(groupBit(p))
		}
	}
}
