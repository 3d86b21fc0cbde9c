package queue

// A queue's length is the sequence number at the end of its log, less that at the front, less the holes between them, plus
// the held leases and the map's entries. A sample reads, in this order: the map's counts, the front, the end, the count of
// held leases, the front again, the map's counts again, and the end again.
//
// Both ends only rise. So with the first end and the second front, a sample is at most the length when the leases were
// counted, and with the other two readings it is at least that length. So each sample gives a lower and an upper bound. The
// result is the greatest lower bound. Once the result has reached an upper bound, it lies between two lengths that the queue
// had, and so the queue had that length too, give or take the calls in flight. If other calls never let the bounds meet, the
// result is short by at most the number of calls made during one sample.
//
// The holes are found by a walk of the log. Only a reserved record can change its phase, so a handle keeps the holes that lie
// before the first reserved record or the end, with a bookmark there, and its next Len walks on from the bookmark. Such a pair
// stays true for good, so goroutines may overwrite each other's. Serial numbers only rise and chunks never move, so the walk
// can tell that the bookmark's chunk has been unlinked. It then starts at the front, and holes before the front do not count.
//
// Nothing is written but the steps that anybody may take for others: moving the tail on, and confirming a lease.

import (
	"math"
	"slices"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/segment/peer"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/chunklog"
	"github.com/casement/casement/internal/structures/lease"
)

// hole is a record that takes up sequence numbers and may never be delivered.
type hole struct {
	first chunklog.Sequence
	count int
}

// sumHoles returns how many sequence numbers the holes take up, from the sequence number from on.
func sumHoles(holes []hole, from chunklog.Sequence) (n int) {
	for _, h := range holes {
		if h.first >= from {
			n += h.count
		}
	}
	return n
}

// holeSearch is where a search for holes can go on.
type holeSearch struct {
	next  chunklog.Bookmark
	holes []hole // those before next; nobody changes the slice
}

// sample is one measurement of a queue.
type sample struct {
	length, inMap int
	front, end    chunklog.Sequence
	isClosed      bool
}

// meter measures a queue. It keeps both ends of the log open from one sample to the next.
type meter struct {
	*view
	guard  *offptr.Guard
	search holeSearch
	head   chunklog.OpenChunk
	chunklog.LogEnd
}

func (v *view) meter(g *offptr.Guard) *meter { return &meter{view: v, guard: g} }

// count is exact if no other call is running. It looks for holes only among the given number of first records, and counts
// later holes as messages.
func (m *meter) count(records int) sample {
	aborts := m.root.aborts.Load()
	walked, _ := m.readEnd()
	s := m.bestSample(m.holesBefore(walked, records))
	if s.end > walked && m.root.aborts.Load() != aborts {
		s.length -= sumHoles(m.holesBefore(s.end, records), max(walked, s.front))
	}
	s.length = max(s.length, 0)
	return s
}

// holesBefore returns the holes that come before end, in order. It goes on with the meter's search, for so many records at most.
func (m *meter) holesBefore(end chunklog.Sequence, records int) []hole {
	m.letGo()
	holes, hasMetReserved := slices.Clip(m.search.holes), false
	m.WalkFrom(m.guard, messageSlot, m.search.next, m.leases.Front, func(o *chunklog.OpenChunk, c chunklog.Cursor, h chunklog.Header) bool {
		isPastEnd, isReserved := o.Sequence(c) >= end, h.Phase() == chunklog.Reserved
		if (isPastEnd || isReserved) && !hasMetReserved {
			m.search, hasMetReserved = holeSearch{o.Bookmark(c), holes}, isReserved
		}
		if isPastEnd {
			return false
		}
		if isReserved || h.Phase() == chunklog.Cancelled {
			holes = append(holes, hole{o.Sequence(c), h.Count()})
		}
		records--
		return records > 0
	})
	return holes
}

// countFrom is an exact count that goes on with an earlier search, which may be nil. It returns the search for the next count.
func (m *meter) countFrom(earlier *holeSearch) (length int, _ *holeSearch) {
	if earlier != nil {
		m.search = *earlier
	}
	s := m.count(math.MaxInt)
	ahead := slices.DeleteFunc(slices.Clone(m.search.holes), func(h hole) bool { return h.first < s.front })
	return s.length, &holeSearch{m.search.next, ahead}
}

func (m *meter) letGo() {
	m.head, m.LogEnd = chunklog.OpenChunk{}, chunklog.LogEnd{}
	m.guard.ClearHazard(chunklog.FrontSlot)
	m.guard.ClearHazard(messageSlot)
}

func (m *meter) bestSample(holes []hole) (best sample) {
	const reads, readsBesideHoles = 1 << 16, 256 // about how many words to read in all, and for each sample
	defer m.letGo()
	samples, leastUpper := shm.Tuned(4+reads/(readsBesideHoles+len(holes)), 2), math.MaxInt
	for i := 0; i < samples && best.length < leastUpper; i++ {
		s, missed := m.sample()
		s.length -= sumHoles(holes, s.front)
		leastUpper = min(leastUpper, s.length+missed)
		if i == 0 || s.length > best.length {
			best = s
		}
	}
	return best
}

// sample counts holes as messages. It also returns how many messages it may have missed.
func (m *meter) sample() (s sample, missed int) {
	inMap := &m.root.delayed
	left, entered, earlierFront := inMap.Left(m.guard), inMap.Entered(m.guard), m.readFront()
	s.end, s.isClosed = m.readEnd()
	onLeases, _ := m.leases.Held(m.guard)
	s.front = m.readFront()
	leastInMap := entered - inMap.Left(m.guard) // negative after moves for which the tallies may count too many
	mostInMap := inMap.Entered(m.guard) - left
	laterEnd, _ := m.readEnd()
	if laterEnd < s.front {
		fault.Corrupt("its log ends at message %d, before its front at %d", laterEnd, s.front)
	}
	s.length, s.inMap = int(s.end-s.front)+onLeases+leastInMap, max(leastInMap, 0)
	return s, int(laterEnd-s.end) + int(s.front-earlierFront) + mostInMap - leastInMap
}

func (m *meter) readEnd() (_ chunklog.Sequence, isClosed bool) {
	_, err := m.Seek(&m.Log, m.guard, messageSlot)
	return m.Tail.Sequence(m.End), err != nil
}

// readFront confirms the last lease. It repeats only when a consumer has made progress.
func (m *meter) readFront() chunklog.Sequence {
	for {
		if m.head.At != 0 {
			front := m.leases.Front(&m.head)
			if m.root.Head.Load() == m.head.At { // or else the cursor is no longer the front
				return m.head.Sequence(front)
			}
		}
		m.Follow(&m.head, m.guard, chunklog.FrontSlot, &m.root.Head)
	}
}

// report is the queue's statistics. It reads about effort records and entries, and up to sixteen times as many leases.
func (m *meter) report(effort int) object.Counts {
	const leasesPerRecord = 16
	s, now := m.count(effort), shm.Now()
	counts := object.Counts{
		Len: s.length, Limit: int(m.root.limit.Load()), MaxBytes: int64(m.root.maxBytes.Load()),
		Added: int64(s.end) + int64(m.root.pushedToMap.Load()), SendClosed: s.isClosed, AutoRemove: m.root.creator.Load() != 0,
		Delayed: m.delayed.CountNotDue(m.guard, s.inMap, now, effort), Unacked: object.Unknown,
	}
	if m.leases.Count()/leasesPerRecord > effort {
		return counts
	}
	counts.Unacked, counts.UnackedBy = 0, map[peer.ID]int{}
	m.leases.Holders(m.guard, s.front, func(owner peer.ID, due shm.Instant) {
		if owner != lease.Returned {
			counts.Unacked++
			counts.UnackedBy[owner]++
		} else if due > now && counts.Delayed != object.Unknown {
			counts.Delayed++
		}
	})
	return counts
}

// outsideLog returns the log's front, and an upper bound of the number of messages on leases and in the map. A message that
// enters or leaves the map meanwhile is counted in the map. Unless readsTallies is set, every lease counts as held.
func (c *consumer) outsideLog(readsTallies bool) (n int, front chunklog.Sequence, h chunklog.Header) {
	left := c.root.delayed.Left(c.guard)
	at, h := c.seekFront()
	n = c.leases.Count()
	if readsTallies {
		c.leases.Confirm(&c.head, at)
		n, _ = c.leases.Held(c.guard)
	}
	return n + c.root.delayed.Entered(c.guard) - left, c.head.Sequence(at), h
}

// remaining returns an upper bound of the number of messages outside the log, plus one if the log has a message. The result
// is zero only if the queue was empty at some instant of the call.
func (c *consumer) remaining() int {
	n, front, h := c.outsideLog(true)
	n += int(c.front() - front) // the tallies may have missed the receiving of these messages, and seen their acks
	if h.Phase() == chunklog.Published {
		n++
	}
	return n
}
