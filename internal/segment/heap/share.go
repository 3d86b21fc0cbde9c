package heap

// A queue's producers can take memory faster than anybody frees it. So they leave a share of the pages free
// for everything else, their own consumers included. The free pages are counted from hints, and the count
// may be off by some pages.
//
// A stage of a pipeline, which acks in one queue and pushes to another, leaves half of that share to the later stages.
// Neither producers nor stages allocate in that many pages at the heap's end. Chunks cannot move, so the share would
// otherwise come to lie in gaps between them, too short for a stage's larger results.
//
// Hundreds of consumers could spend that whole share on guards and leases, which are not freed. Then no page would be
// left for the copies by which the consumers end their deliveries. So guards and leases, beyond the first few, must
// leave a small share free. So must the copies that retries make, where a dead letter may need the room.

import (
	"fmt"
	"sync/atomic"
	"time"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/shm"
)

// shareOf returns how many pages an allocation in the zone must leave free, in a heap that can have room pages in all.
func (z Zone) shareOf(room Page) Page {
	const forAMap = 16 * shm.Normal    // which takes a slab for each size of leaf, even if it has few keys
	least := min(7*shm.Normal, room/8) // what the blocks of one dead letter's move may need
	whole := max(room/16, min(2*forAMap, room/8))
	switch z.share() {
	case wholeShare:
		return whole
	case halfShare:
		return max(whole/2, least)
	}
	return min(max(room/32, least), 2*Page(Classes))
}

func (h *Heap) errShare(z Zone) error {
	full := h.errFull
	if h.roomInAll() < h.PageCount {
		full = fmt.Errorf("%w on its file system, or in the memory behind that", fault.ErrNoSpace)
	}
	if z.share() != wholeShare {
		return fmt.Errorf("%w, but for the pages that are left to the calls in progress", full)
	}
	return fmt.Errorf("%w, but for the share that producers leave", full)
}

// roomEstimate is how many pages the heap could have in all, by its ceiling and by the storage that is left.
type roomEstimate struct {
	pages      atomic.Uint64
	validUntil atomic.Int64  // a time.Duration since the process began
	validBelow atomic.Uint64 // the estimate also ends once this many pages are committed
}

var processStart = time.Now()

func (h *Heap) roomInAll() Page {
	const lasts, worthAskingMemory = 100 * time.Millisecond, 4 << 20 / PageSize
	if shm.Simulated {
		return h.PageCount
	}
	now, end := time.Since(processStart), h.committed()
	if now >= time.Duration(h.room.validUntil.Load()) || uint64(end) >= h.room.validBelow.Load() {
		backed := end - min(h.countHints(hollowHint, 0, end), end)
		free := min(h.file.FreeStorage(end >= worthAskingMemory)/PageSize, shm.Size(h.PageCount))
		h.room.pages.Store(uint64(min(backed+Page(free), h.PageCount)))
		h.room.validUntil.Store(int64(now + lasts))
		h.room.validBelow.Store(uint64(end + end/4 + groupPages)) // the memory that is spare depends on the file's size
	}
	return Page(h.room.pages.Load())
}

// LeavesShare reports whether the producers' share would still be free after a block of this size had taken new pages.
func (h *Heap) LeavesShare(size shm.Size) bool { return h.leavesShare(Sparing, PagesFor(size)) }

// HasSomeToSpare reports whether the small share would still be free after one more page had been taken.
func (h *Heap) HasSomeToSpare() bool { return h.leavesShare(SparingSome, 1) }

// requireShare returns an error unless taking n more pages leaves the zone's share free. Before it refuses, it looks at
// up to *looks slabs that may be empty.
func (h *Heap) requireShare(z Zone, n Page, looks *Page) error {
	for !h.leavesShare(z, n) {
		if !h.dismantleEmpty(n+groupPages, looks) {
			return h.errShare(z)
		}
	}
	return nil
}

// leavesShare reports whether taking n more pages leaves the zone's share free. It says no only on a
// fresh estimate of the storage.
func (h *Heap) leavesShare(z Zone, n Page) bool {
	if !z.IsSparing() {
		return true
	}
	room := h.roomInAll()
	if leaves := h.leavesShareOf(z, room, n); leaves || room == h.PageCount {
		return leaves
	}
	h.room.validUntil.Store(0)
	return h.leavesShareOf(z, h.roomInAll(), n)
}

func (h *Heap) leavesShareOf(z Zone, room, n Page) bool {
	end := max(h.committed(), h.lowEnd())
	most := room - z.shareOf(room)
	return end+n <= most || h.hasVacant(h.lowEnd(), h.committed(), end+n-most)
}
