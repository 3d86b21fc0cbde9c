package heap

// A queue's producers can take memory faster than anybody frees it. So they leave a share of the room to
// everything else, their own consumers included. It is counted from hints, and may be off by some pages.

import (
	"fmt"
	"sync/atomic"
	"time"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/shm"
)

const keptShare = 16 // one page in this many

func (h *Heap) errShare() error {
	full := h.errFull
	if h.roomInAll() < h.PageCount {
		full = fmt.Errorf("%w on its file system, or in the memory behind that", fault.ErrNoSpace)
	}
	return fmt.Errorf("%w, but for the sixteenth that producers leave", full)
}

// roomEstimate is how many pages the heap could have in all, by its ceiling and by the storage that is left.
type roomEstimate struct {
	pages      atomic.Uint64
	validUntil atomic.Int64  // a time.Duration since the process began
	validBelow atomic.Uint64 // and until so many pages are committed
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

// LeavesShare reports whether the share would still be free after a block of this size had taken new pages.
func (h *Heap) LeavesShare(size shm.Size) bool { return h.leavesShare(PagesFor(size)) }

// leavesShare refuses only on a fresh estimate of the storage.
func (h *Heap) leavesShare(n Page) bool {
	room := h.roomInAll()
	if leaves := h.leavesShareOf(room, n); leaves || room == h.PageCount {
		return leaves
	}
	h.room.validUntil.Store(0)
	return h.leavesShareOf(h.roomInAll(), n)
}

func (h *Heap) leavesShareOf(room, n Page) bool {
	end := max(h.committed(), h.lowEnd())
	most := room - room/keptShare
	if end+n <= most {
		return true
	}
	high := h.lowEnd()
	if committed := h.committed(); committed > high {
		end -= min(h.countHints(freeHint, high, committed)+h.countHints(hollowHint, high, committed), end)
	}
	return end+n <= most
}
