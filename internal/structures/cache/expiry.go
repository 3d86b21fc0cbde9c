package cache

// The sweep deletes the expired entries that nobody asks for. It goes round the table a stride at a
// time, and skips each stretch whose due time has not come. So the sweep costs nothing until
// something expires.
//
// Invariant: an entry's expiry is no earlier than its stretch's due time, unless a call in flight,
// or the rest of the sweep through that stretch, has yet to lower the due time.
//
//   - Whoever links an entry lowers the due time afterwards.
//   - A sweeper that enters a stretch clears its due time, and only then takes the first stride, by
//     a CAS of the cursor. If the CAS fails, the sweeper makes the stretch due at once.
//   - Whoever has taken a stride walks it, and lowers the due time for what is left there.
//
// So either an entry was linked before the clearing, and some walk will see it, or its writer
// lowers the due time after the clearing. A peer that dies may leave any of these steps undone, so
// its adopter makes every stretch due. A peer that stops delays the sweep of its stretch, where
// lookups and the hand still delete what has expired.

import (
	"math"
	"math/bits"

	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/keyed"
)

const (
	nothingDue shm.Instant = 0
	dueAtOnce  shm.Instant = 1

	cellsPerStride = 2*shm.Normal + 1*shm.Tiny

	// A stride counts as less work if it has several expired entries, so that the sweep hurries
	// where it gains much.
	strideWork, productiveStrideWork = 4, 1
	productive                       = 4                // the expired entries that make a stride productive
	workPerTick                      = 512 * strideWork // a few milliseconds of work
)

// noteExpiry follows the linking of an item.
func (v *view) noteExpiry(order uint64, e expiry) {
	if e != never && !e.isClaim() {
		v.lowerDue(stretchOf(order), e.instant())
	}
}

func (v *view) lowerDue(stretch uint64, to shm.Instant) {
	due := &v.root.due[stretch]
	for {
		old := due.Load()
		if old != nothingDue && old <= to || due.CompareAndSwap(old, to) {
			return
		}
	}
}

func (v *view) makeAllDue() {
	for stretch := range v.root.due {
		v.root.due[stretch].Store(dueAtOnce)
	}
}

// nextDue returns the first order that needs sweeping. It looks from the cursor on, and wraps
// around.
func (v *view) nextDue(cursor uint64, now shm.Instant) (from uint64, found bool) {
	if cursor%stretchWidth != 0 {
		return cursor, true
	}
	for i := range uint64(stretches) {
		from = cursor + i*stretchWidth
		if due := v.root.due[stretchOf(from)].Load(); due != nothingDue && due <= now {
			return from, true
		}
	}
	return 0, false
}

// firstDue returns when a sweep will next find something, or nothingDue.
func (v *view) firstDue() (first shm.Instant) {
	if v.root.sweep.Load()%stretchWidth != 0 {
		return dueAtOnce
	}
	for stretch := range v.root.due {
		if due := v.root.due[stretch].Load(); due != nothingDue && (first == nothingDue || due < first) {
			first = due
		}
	}
	return first
}

// strides returns the number of strides in one lap of the table, a power of two.
func (v *view) strides() uint64 {
	return max(uint64(1)<<bits.Len64(v.index.CellsInPages()-1)/cellsPerStride, stretches)
}

// takeStride returns the first and the last order of the next stride that needs sweeping. It tries
// again only when another call has taken a stride.
func (h *Handle) takeStride(now shm.Instant) (first, last uint64, found bool) {
	within := math.MaxUint64 / h.strides() // the bits that vary within a stride
	for {
		cursor := h.root.sweep.Load()
		first, found = h.nextDue(cursor, now)
		if !found {
			return 0, 0, false
		}
		enters := first%stretchWidth == 0
		if enters {
			h.root.due[stretchOf(first)].Store(nothingDue)
		}
		last = first | within
		if h.root.sweep.CompareAndSwap(cursor, last+1) {
			return first, last, true
		}
		if enters {
			h.lowerDue(stretchOf(first), dueAtOnce)
		}
	}
}

// swept is what a stride has deleted.
type swept struct {
	items int
	bytes int64
}

// sweepStride deletes what has expired in the next stride, and the claims that are abandoned.
func (h *Handle) sweepStride(c *call, now shm.Instant) (s swept, found bool) {
	first, last, found := h.takeStride(now)
	for from := first; found; {
		it := h.seek(c, from, func(k keyed.Key, it item) (stop bool) {
			from = k.Order
			if from > last || !it.isCurrent(now) && !h.isLiveClaim(it, now) {
				return true
			}
			h.noteExpiry(from, it.expiry.Load())
			return false
		})
		if !it.exists() || from > last {
			break
		}
		if size := h.deleteVictim(c, it, now); size > 0 {
			s.items++
			s.bytes += size
		}
	}
	return s, found
}

// sweepWhileProductive lets expired entries go before any other entry, as far as they are quickly
// found.
func (h *Handle) sweepWhileProductive(c *call, wanted int64, now shm.Instant) (freed int64) {
	const emptyStrides = 4 // in a row
	for empty := 0; empty < emptyStrides && freed < wanted; {
		s, found := h.sweepStride(c, now)
		if !found {
			break
		}
		empty++
		if s.items > 0 {
			empty = 0
		}
		freed += s.bytes
	}
	return freed
}

// sweepSlice does one slice of a pass, and begins a pass if none is under way. A pass finishes the
// sweep's current lap of the table, and then makes a whole lap. sweepSlice reports whether more is
// to do.
func (h *Handle) sweepSlice(c *call) (more bool) {
	const stridesPerSlice = 64
	h.slicesLeft.CompareAndSwap(0, int64(2*h.strides()/stridesPerSlice+1))
	if h.sweep(c, stridesPerSlice*strideWork, shm.Now()) && h.slicesLeft.Add(-1) > 0 {
		return true
	}
	h.slicesLeft.Store(0)
	return false
}

// sweep does so much work at most, and reports whether it has stopped for that limit.
func (h *Handle) sweep(c *call, work int, now shm.Instant) (more bool) {
	for work > 0 {
		s, found := h.sweepStride(c, now)
		if !found {
			break
		}
		if s.items >= productive {
			work -= productiveStrideWork
		} else {
			work -= strideWork
		}
	}
	c.Guard.Finish()
	return work <= 0
}
