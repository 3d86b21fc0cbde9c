package heap

// Free memory goes back to the system as hollow runs: runs that hold a loose block of
// nobody's, and whose storage has been punched out but for the header.
//
//	| state: loose | tag |  4 KiB  |            no storage              |
//
// They cannot simply stay free. A peer of the first release takes a free page without
// committing it, and in a full file system would die of SIGBUS. To that peer a hollow run is
// a block in use. The tag is made from the run's descriptor, so no earlier contents of the
// page can pass for it.
//
// Invariant: every committed page has storage, unless it belongs to a hollow run. Only a
// run's owner punches or refills it, so a stopped puncher cannot hit pages that are in use.
//
// What survivors find if the writer dies after each step:
//
//	hollowing  pages claimed     They are building, and its reaper frees them.
//	           described as run  A hollow run, though all or part of it has storage.
//	           punched           The same. Its reaper gives up the ownership.
//	refilling  committed         Still a hollow run.
//	           block freed       An empty run with storage, which its reaper dismantles.
//
// A reaper of the first release does not restore a hollow run's hint. So that is set before
// the run is described, and cleared only when the run is dismantled.
//
// A peer that has read a descriptor may go on to read state words that have since been
// punched. Those reads go through shm.Speculate.

import (
	"time"

	"github.com/casement/casement/internal/shm"
)

const (
	// maxHollow bounds what a stopped peer can hold, and what one small allocation commits.
	maxHollow = groupPages*shm.Normal + 2*shm.Tiny
	// hollowHeader is the part of a hollow run that keeps its storage.
	hollowHeader = 4096

	hollowMagic = 0x4011_0e7a_6c0d_e5a1
)

func (h *Heap) tagOf(p Page) *shm.Counter {
	return shm.At[shm.Counter](h.mem, h.start(p)+shm.WordSize)
}

func tagFor(d descriptor) uint64 { return uint64(d) ^ hollowMagic }

// isHollow reports whether p, whose descriptor was d just now, begins a hollow run.
func (h *Heap) isHollow(p Page, d descriptor) (hollow bool) {
	if d.role() != run || d.arg() == 0 || d.arg() > maxHollow {
		return false
	}
	shm.Speculate(func() { hollow = h.tagOf(p).Load() == tagFor(d) && h.stateOf(p, 0).Load() == LooseState })
	return hollow
}

// hollowOut makes a hollow run of n free pages, unless another peer takes one of them.
func (h *Heap) hollowOut(p, n Page) error {
	h.noteTransit()
	if !h.acquire(p) {
		return nil
	}
	defer h.release(p)
	if !h.takeRow(p, n) {
		return nil
	}
	h.tagOf(p).StoreRelease(tagFor(h.descriptorOf(p).Load().next(run, uint64(n))))
	h.stateOf(p, 0).StoreRelease(LooseState)
	h.setHint(hollowHint, p)
	h.describe(p, run, uint64(n))
	err := h.file.Punch(h.start(p)+hollowHeader, shm.Size(n)*PageSize-hollowHeader)
	if err != nil {
		_ = h.refillOwned(p, n) // or else it stays hollow, which is safe
	}
	return err
}

// refill frees the pages of a hollow run, and reports whether it has.
func (h *Heap) refill(p Page) bool {
	h.noteTransit()
	if !h.acquire(p) {
		return false
	}
	defer h.release(p)
	d := h.descriptorOf(p).Load()
	if !h.isHollow(p, d) { // the hint is stale
		h.clearHints(hollowHint, p, 1)
		return false
	}
	return h.refillOwned(p, Page(d.arg())) == nil
}

func (h *Heap) refillOwned(p, n Page) error {
	if err := h.file.Commit(h.start(p), shm.Size(min(n, h.pages-p))*PageSize); err != nil {
		return err
	}
	h.stateOf(p, 0).Store(Free)
	return nil
}

// refillRow refills the hollow runs in the lowest row of n pages that would then be free, or
// yet to be committed. It reports whether it has refilled any.
func (h *Heap) refillRow(a area, n, committed Page) bool {
	end := min(a.end, committed)
	for p := h.nextHint(hollowHint, a.first, end, 1); p < end; {
		if !h.isHollow(p, h.descriptorOf(p).Load()) { // the hint is stale
			h.dropHint(hollowHint, p)
			h.refreshHints(p, false)
			p = h.nextHint(hollowHint, p+1, end, 1)
			continue
		}
		rowEnd := max(p-h.freeBefore(p, n-1, a.avoid), a.first) + n
		hollows, reached := h.vacantRow(area{p, min(rowEnd, end), a.avoid})
		if rowEnd <= a.end && reached >= min(rowEnd, end) && h.refillEach(hollows) {
			return true
		}
		p = h.nextHint(hollowHint, max(reached, p+1), end, 1)
	}
	return false
}

// vacantRow passes the free pages and ownerless hollow runs at the start of an area. It returns
// those runs, and the page after the last that it has passed.
func (h *Heap) vacantRow(a area) (hollows []Page, reached Page) {
	p := a.first
	for p < a.end && !a.avoid.Has(p) {
		d := h.descriptorOf(p).Load()
		switch {
		case d.role() == free:
			p++
		case h.isHollow(p, d) && h.ownerOf(p).Load() == 0:
			hollows = append(hollows, p)
			p += Page(d.arg())
		default:
			return hollows, p
		}
	}
	return hollows, p
}

// refillEach stops at the first failure, and reports whether it has refilled any.
func (h *Heap) refillEach(hollows []Page) bool {
	for i, p := range hollows {
		if !h.refill(p) {
			return i > 0
		}
	}
	return len(hollows) > 0
}

// transitTime is ample for a peer that is running to hollow out or refill one run.
const transitTime = 20 * time.Millisecond

func (h *Heap) noteTransit() {
	if !shm.Simulated {
		h.header.transitAt.StoreRelease(uint64(time.Now().UnixNano()))
	}
}

// YieldToTransit is for an allocation that has failed. Pages that another peer is hollowing out
// or refilling are out of reach meanwhile. If there may be such pages, it asks for the
// trimming to end, and repeats retry for at most transitTime, until that reports success.
func (h *Heap) YieldToTransit(retry func() bool) {
	since := h.header.transitAt.Load()
	isRecent := func() bool { return uint64(time.Now().UnixNano())-since < uint64(transitTime) }
	if shm.Simulated || !isRecent() {
		return
	}
	h.header.shortages.Add(1)
	for start := time.Now(); time.Since(start) < transitTime; {
		time.Sleep(time.Millisecond)
		if retry() {
			return
		}
	}
}
