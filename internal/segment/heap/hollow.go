package heap

// Free memory goes back to the system page by page. A page whose storage has been punched out is
// hollow, and must be refilled before it is used: in a full file system a store to it raises SIGBUS.
//
//	free --take--> building --> punching --punch, release--> hollow --commit, CAS--> free
//
// Invariants:
//   - A committed page has storage unless it is hollow, or lies in a row that is punching.
//   - Only the owner of a row that is punching punches it, and the pages become hollow only
//     afterwards. So a stopped puncher cannot hit a page that has been refilled.
//
// Refilling owns nothing, so any number of peers may refill a page at once. Each reads the
// descriptor, commits the page, and makes it free by a CAS from that descriptor. The generation
// then proves that the page stayed hollow throughout, and so was not punched after the commit.
// A commit that comes too late does no harm, since it never changes a page's contents.
//
// What survivors find if the writer dies after each step:
//
//	hollowing  row taken         The row is building, and the reaper frees it.
//	           row punching      The reaper makes its pages hollow, punched or not.
//	           some made hollow  The last pages go first, so the reaper finds the rest in a row.
//	refilling  committed         Hollow pages that have storage.
//	           some made free    The reaper sets their hints.
//
// A peer that has read a descriptor may go on to read state words that have since been
// punched. Those reads go through shm.Speculate.

import (
	"time"

	"github.com/casement/casement/internal/shm"
)

// storageBatch is the most pages that are punched at once, or refilled for a smaller
// request. It bounds the pages that a stopped puncher holds, and that a small allocation commits.
const storageBatch = groupPages*shm.Normal + 2*shm.Tiny

func (h *Heap) isHollow(p Page) bool { return h.descriptorOf(p).Load().role() == hollow }

// hollowOut makes n free pages hollow, unless another peer takes one of them.
func (h *Heap) hollowOut(p, n Page) error {
	h.notePunch()
	if !h.acquire(p) {
		return nil
	}
	defer h.release(p)
	if !h.takeRow(p, n) {
		return nil
	}
	h.describe(p, punching, 0)
	return h.file.Punch(h.start(p), shm.Size(n)*PageSize)
}

// refill frees the hollow pages from first to before end.
func (h *Heap) refill(first, end Page) error {
	seen := make([]descriptor, end-first)
	for i := range seen {
		seen[i] = h.descriptorOf(first + Page(i)).Load()
	}
	if err := h.file.Commit(h.start(first), shm.Size(end-first)*PageSize); err != nil {
		return err
	}
	h.touchRow(first, end-first)
	for i, d := range seen {
		if p := first + Page(i); d.role() == hollow {
			h.descriptorOf(p).CompareAndSwap(d, d.next(free, 0)) // or else another peer has refilled it
			h.correctHint(hollowHint, p)
		}
	}
	return nil
}

// refillRow refills the lowest row of n pages that has a hollow page, and whose other pages are vacant or yet to be
// committed. It reports whether it has refilled a row.
func (h *Heap) refillRow(a area, n, committed Page) bool {
	end := min(a.end, committed)
	for p := h.nextHint(hollowHint, a.first, end, 1); p < end; p = h.nextHint(hollowHint, p+1, end, 1) {
		if !h.isHollow(p) {
			h.correctHint(hollowHint, p)
			continue
		}
		rowEnd := max(p-h.freeBefore(p, n-1, &a), a.first) + n
		if rowEnd > a.end {
			return false
		}
		needed := min(rowEnd, end)
		ample := max(needed, min(p+storageBatch, end)) // a system call for each page would be slow
		reached := h.endOfVacant(a.part(p, ample))
		if reached < needed {
			p = reached
			continue
		}
		if h.refill(p, reached) == nil || reached > needed && h.refill(p, needed) == nil {
			return true
		}
		p = reached - 1 // the file system is full, but a later row may have fewer hollow pages
	}
	return false
}

// endOfVacant returns the first page of an area that is neither free nor hollow, or the area's end.
func (h *Heap) endOfVacant(a area) Page {
	p := a.first
	for p < a.end && !a.avoids(p) && h.descriptorOf(p).Load().isVacant() {
		p++
	}
	return p
}

// punchTime is ample for a peer that is running to make one batch of pages hollow.
const punchTime = 20 * time.Millisecond

func (h *Heap) notePunch() {
	if !shm.Simulated {
		h.header.punchedAt.StoreRelease(uint64(time.Now().UnixNano()))
	}
}

// YieldToTrimmer is for an allocation that has failed. Pages are out of reach while another peer is making them
// hollow. If there may be such pages, YieldToTrimmer asks for the trimming to end, and calls retry until retry
// reports success, or punchTime has passed.
func (h *Heap) YieldToTrimmer(retry func() bool) {
	since := h.header.punchedAt.Load()
	if shm.Simulated || uint64(time.Now().UnixNano())-since >= uint64(punchTime) {
		return
	}
	h.header.shortages.Add(1)
	for watch := shm.StartStopwatch(); watch.Elapsed() < punchTime; {
		watch.Sleep(time.Millisecond)
		if retry() {
			return
		}
	}
}
