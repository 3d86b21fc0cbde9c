package queue

// A ring tells which lease each step of a counter was about, so that a reader who has fallen
// k steps behind reads k leases, and not all. There are two, for returns and for changes. Their
// slots alternate in the last words of one table's leases. That is the largest table, so a ring
// overflows only after enough steps to pay for a scan.
//
// A writer changes the lease, adds one to the counter, and stores the lease and the new count
// in that count's slot.
//
// Invariant: an entry that bears a count names the lease of that step. Any other entry is a
// gap, and makes the reader scan all the leases. So it is harmless that a writer dies or stops
// before its store, is overtaken, or writes to a table that has been replaced.
//
// An entry has the low 29 bits of its count. An old one could pass for new only after 2^29
// steps of which none wrote to its slot.

import (
	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/chunklog"
)

// ring is the index of a ring's first slot.
type ring uint64

const (
	returnsRing ring = iota
	changesRing
	rings = 2
)

// ringEntry is a count above a lease's offset in units of leaseSize.
type ringEntry uint64

const entryLeaseBits = 64 - chunklog.TagShift

func makeEntry(count uint64, at offptr.Ptr[lease]) ringEntry {
	return ringEntry(count<<entryLeaseBits | uint64(at/leaseSize))
}

func (e ringEntry) lease() offptr.Ptr[lease] {
	return offptr.Ptr[lease](e&(1<<entryLeaseBits-1)) * leaseSize
}

func (e ringEntry) bears(count uint64) bool { return e == makeEntry(count, e.lease()) }

// ringSlots is the leases in which the rings lie. It is empty until somebody has scanned.
type ringSlots []lease

func (s ringSlots) length() uint64 { return uint64(len(s)) / rings }

func (s ringSlots) slot(r ring, count uint64) *shm.Word[ringEntry] {
	return &s[count%s.length()*rings+uint64(r)].slot
}

func (v *view) ringSlots() ringSlots {
	at := v.root.ringTable.Load()
	if at == 0 {
		return nil
	}
	t := at.Deref(v.mem)
	if t.kind.Load() != leaseBlock {
		fault.Corrupt("its table of hints, %#x, is no table", at)
	}
	return v.leasesOf(at, t)
}

// writeRing records the lease of the step that has raised a ring's counter to count. Fast
// paths call it, so it leaves damage for a reader to report.
func (v *view) writeRing(r ring, count uint64, at offptr.Ptr[lease]) {
	_ = fault.Try(func() {
		if slots := v.ringSlots(); slots.length() > 0 {
			slots.slot(r, count).StoreRelease(makeEntry(count, at))
		}
	})
}

// readRing appends the leases of the steps after from, up to and including to. It reports false
// at a gap. It waits for a writer, but only for microseconds.
func (v *view) readRing(r ring, from, to uint64, x *leaseIndex, found []offptr.Ptr[lease]) ([]offptr.Ptr[lease], bool) {
	slots := v.ringSlots()
	if to-from > slots.length() {
		return found, false
	}
	looks := min(x.total/fewLeases, 64) * shm.Normal // in less time than a scan would take
	for count := from; count != to; {
		count++
		slot := slots.slot(r, count)
		entry := slot.Load()
		for ; looks > 0 && !entry.bears(count); looks-- {
			shm.Pause(4)
			entry = slot.Load()
		}
		_, isLease := x.number(entry.lease())
		if !entry.bears(count) || !isLease {
			return found, false
		}
		found = append(found, entry.lease())
	}
	return found, true
}

// placeRings moves the rings to the largest table. Whoever has met a gap calls it.
func (v *view) placeRings(x *leaseIndex) {
	if v.root.ringTable.Load() != x.largest {
		v.root.ringTable.Store(x.largest)
	}
}
