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

// ReleaseDead releases the pages that peers which are gone still own, in the groups
// that one of them had touched.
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
		h.release(p)
	}
}

// RebuildHints restores the hints that a dead or stopped peer was about to set. It
// looks into the slabs only once for each death.
func (h *Heap) RebuildHints() {
	deaths := h.peers.Deaths()
	lookIntoSlabs := h.header.rebuilt.Load() != deaths
	for p := range h.committed() {
		h.refreshHints(p, lookIntoSlabs)
		if p%groupPages == 0 {
			h.summarizeClasses(p)
		}
	}
	h.header.rebuilt.Store(deaths)
}

// summarizeClasses sets the summary's bit for each size class that p's group has a hint of.
func (h *Heap) summarizeClasses(p Page) {
	for k := range slabLayouts {
		if h.groups[p/groupPages].hints[k].Load() != 0 {
			h.summaries[p/regionPages][k].SetBits(groupBit(p))
		}
	}
}
