package queue

// A queue's length is the sequence number at the end of its log, less that at the front, less
// the holes between them, plus the held leases and the map's entries. A sample reads how many
// have entered the map, the end, the front, the leases, how many have left the map, and the end again.
//
// The end only rises, and a delivery from before the front can only go. So with the first end a
// sample is at most the length when the front was read, and with the second at least the length
// when that end was read. The greatest of the lower figures is the result. Once it has reached
// an upper one, it lies between two lengths that the queue had, and so is one too, give or take a
// batch. If pushes never let that happen, it is short by at most the pushes and moves made during one sample.
//
// Nothing is written but the steps that anybody may take for others: moving the tail on,
// confirming a lease, and summing up a table of leases.

import (
	"math"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/segment/peer"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/chunklog"
	"github.com/casement/casement/internal/structures/leaves"
)

// hole is a record that takes up sequence numbers and may never be delivered.
type hole struct {
	first chunklog.Sequence
	count int
}

// holesBefore returns the holes that come before end, in order, among the log's first records.
func (v *view) holesBefore(g *offptr.Guard, end chunklog.Sequence, records int) (holes []hole) {
	v.walk(g, func(o *chunklog.OpenChunk, c chunklog.Cursor, h chunklog.Header) bool {
		if o.Sequence(c) >= end {
			return false
		}
		if h.Phase() == chunklog.Reserved || h.Phase() == chunklog.Cancelled {
			holes = append(holes, hole{o.Sequence(c), h.Count()})
		}
		records--
		return records > 0
	})
	return holes
}

// sumHoles returns how many sequence numbers the holes take up, from one on.
func sumHoles(holes []hole, from chunklog.Sequence) (n int) {
	for _, h := range holes {
		if h.first >= from {
			n += h.count
		}
	}
	return n
}

// sample is one measurement of a queue.
type sample struct {
	length, inMap int
	front, end    chunklog.Sequence
	isClosed      bool
}

// count measures the queue. It is exact if nothing is running, but takes a hole for a message unless that is among so many first records.
func (v *view) count(g *offptr.Guard, records int) sample {
	aborts := v.root.aborts.Load()
	m := meter{view: v, guard: g}
	walked, _ := m.readEnd()
	s := v.measure(g, v.holesBefore(g, walked, records))
	if s.end > walked && v.root.aborts.Load() != aborts {
		s.length -= sumHoles(v.holesBefore(g, s.end, records), max(walked, s.front))
	}
	s.length = max(s.length, 0)
	return s
}

// measure returns the best of some samples.
func (v *view) measure(g *offptr.Guard, holes []hole) (best sample) {
	const reads, readsBesideLeases = 1 << 16, 64 // about how many words to read in all, and for each sample
	defer g.ClearHazard(chunklog.FrontSlot)
	defer g.ClearHazard(messageSlot)
	m := meter{view: v, guard: g}
	samples := shm.Tuned(4+reads/(readsBesideLeases+v.numberOfLeases()+len(holes)), 2)
	leastUpper := math.MaxInt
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

// meter keeps both ends of the log open from one sample to the next.
type meter struct {
	*view
	guard *offptr.Guard
	head  chunklog.OpenChunk
	chunklog.LogEnd
}

// sample takes holes for messages. It also returns how many messages it may have missed.
func (m *meter) sample() (s sample, missed int) {
	before := m.readMoves(m.guard)
	s.end, s.isClosed = m.readEnd()
	s.front = m.readFront()
	onLeases, _ := m.onLeases(m.guard, s.front)
	after := m.readMoves(m.guard)
	laterEnd, _ := m.readEnd()
	if laterEnd < s.front {
		fault.Corrupt("its log ends at message %d, before its front at %d", laterEnd, s.front)
	}
	s.inMap = max(moves{before.entered, after.left}.inMap(), 0)
	s.length = int(s.end-s.front) + onLeases + s.inMap
	return s, int(laterEnd-s.end) + moves{after.entered, before.left}.inMap() - s.inMap
}

func (m *meter) readEnd() (_ chunklog.Sequence, isClosed bool) {
	_, err := m.Seek(&m.Log, m.guard, messageSlot)
	return m.Tail.Sequence(m.End), err != nil
}

// readFront repeats only when a consumer has made progress.
func (m *meter) readFront() chunklog.Sequence {
	for {
		if m.head.At != 0 {
			front := m.head.HeadCursor.Load()
			if m.root.Head.Load() == m.head.At { // or else the cursor is no longer the front
				m.confirm(&m.head, front)
				return m.head.Sequence(front)
			}
		}
		m.Follow(&m.head, m.guard, chunklog.FrontSlot, &m.root.Head)
	}
}

// report is the queue's statistics. It reads about so many records and entries, and some times as many leases.
func (v *view) report(g *offptr.Guard, effort int) object.Counts {
	const leasesPerRecord = 16
	s, now := v.count(g, effort), shm.Now()
	counts := object.Counts{
		Len: s.length, Limit: int(v.root.limit.Load()), MaxBytes: int64(v.root.maxBytes.Load()),
		Added: int64(s.end) + int64(v.root.pushedToMap.Load()), SendClosed: s.isClosed,
		Delayed: v.countNotDue(g, s.inMap, now, effort), Unacked: object.Unknown,
	}
	if v.numberOfLeases()/leasesPerRecord > effort {
		return counts
	}
	counts.Unacked, counts.UnackedBy = 0, map[peer.ID]int{}
	for _, l := range v.leases {
		switch owner := l.owner.Load(); {
		case !offptr.Read(g, &l.state).isHeldBefore(s.front):
		case owner != returned:
			counts.Unacked++
			counts.UnackedBy[owner]++
		case l.due.Load() > now && counts.Delayed != object.Unknown:
			counts.Delayed++
		}
	}
	return counts
}

// countNotDue counts the map's entries from each end in turn, and gives up if both the due ones and the others are too many.
func (v *view) countNotDue(g *offptr.Guard, inMap int, now shm.Instant, effort int) int {
	if inMap == 0 {
		return 0
	}
	countWhile := func(d leaves.Direction, isDue bool) (n int) {
		v.walkMap(g, leaves.Bound{Direction: d}, func(due shm.Instant, _ []byte) bool {
			if due <= now != isDue {
				return false
			}
			n++
			return n < min(effort, inMap)
		})
		return n
	}
	if due := countWhile(leaves.Up, true); due < effort {
		return inMap - due
	}
	if notDue := countWhile(leaves.DownFromEnd, false); notDue < effort {
		return notDue
	}
	return object.Unknown
}
