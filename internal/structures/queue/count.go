package queue

// A queue's length is the sequence number at the end of its log, less that at the front, less
// the holes between them, plus the unacknowledged deliveries. A sample reads the end, the front,
// the leases, and the end again.
//
// The end only rises, and a delivery from before the front can only go. So with the first end a
// sample is at most the length when the front was read, and with the second at least the length
// when that end was read. The greatest of the lower figures is the result. Once it has reached
// an upper one, it lies between two lengths that the queue had, and so is one too, give or take a
// batch. If pushes never let that happen, it is short by at most those made during one sample.
//
// Nothing is written but the steps that anybody may take for others: moving the tail on, and
// confirming a lease.

import (
	"math"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/chunklog"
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
	length, unacked int // unacked are those in a receiver's hands
	front, end      chunklog.Sequence
	isClosed        bool
}

// count measures the queue. It is exact if nothing is running.
func (v *view) count(g *offptr.Guard) sample {
	aborts := v.root.aborts.Load()
	walked := v.endOfLog(g)
	s := v.measure(g, v.holesBefore(g, walked, math.MaxInt), 1)
	if s.end > walked && v.root.aborts.Load() != aborts {
		s.length -= sumHoles(v.holesBefore(g, s.end, math.MaxInt), max(walked, s.front))
	}
	s.length = max(s.length, 0)
	return s
}

// estimate is count with a bound on its work. It takes a hole for a message, unless that is
// near the front, and of very many leases it reads a share.
func (v *view) estimate(g *offptr.Guard) sample {
	const (
		records = 256*shm.Normal + 4*shm.Tiny
		leases  = 4096
	)
	stride := v.numberOfLeases()/leases + 1
	s := v.measure(g, v.holesBefore(g, v.endOfLog(g), records), stride)
	s.length = max(s.length, 0)
	if stride > 1 {
		s.unacked = object.Unknown
	}
	return s
}

func (v *view) numberOfLeases() (n int) {
	for at, t := range v.tables {
		n += len(v.leasesOf(at, t))
	}
	return n
}

func (v *view) endOfLog(g *offptr.Guard) chunklog.Sequence {
	defer g.ClearHazard(walkSlot)
	m := meter{view: v, guard: g}
	end, _ := m.readEnd()
	return end
}

// measure returns the best of some samples. Each reads one lease in stride.
func (v *view) measure(g *offptr.Guard, holes []hole, stride int) (best sample) {
	const reads, readsBesideLeases = 1 << 16, 64 // about how many words to read in all, and for each sample
	defer g.ClearHazard(chunklog.FrontSlot)
	defer g.ClearHazard(walkSlot)
	m := meter{view: v, guard: g}
	samples := shm.Tuned(4+reads/(readsBesideLeases+v.numberOfLeases()/stride+len(holes)), 2)
	leastUpper := math.MaxInt
	for i := 0; i < samples && best.length < leastUpper; i++ {
		s, pushedMeanwhile := m.sample(stride)
		s.length -= sumHoles(holes, s.front)
		leastUpper = min(leastUpper, s.length+pushedMeanwhile)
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

// sample takes holes for messages.
func (m *meter) sample(stride int) (s sample, pushedMeanwhile int) {
	s.end, s.isClosed = m.readEnd()
	s.front = m.readFront()
	unsettled, unacked := m.readLeases(s.front, stride)
	laterEnd, _ := m.readEnd()
	if laterEnd < s.front {
		fault.Corrupt("its log ends at message %d, before its front at %d", laterEnd, s.front)
	}
	s.length, s.unacked = int(s.end-s.front)+unsettled, unacked
	return s, int(laterEnd - s.end)
}

func (m *meter) readEnd() (_ chunklog.Sequence, isClosed bool) {
	_, err := m.Seek(&m.Log, m.guard, walkSlot)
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

// readLeases counts the deliveries before front, and those of them that have not come back.
func (v *view) readLeases(front chunklog.Sequence, stride int) (all, unacked int) {
	i := 0
	for at, t := range v.tables {
		leases := v.leasesOf(at, t)
		for ; i < len(leases); i += stride {
			if !leases[i].state.Load().isHeldBefore(front) {
				continue
			}
			all += stride
			if leases[i].owner.Load() != returned {
				unacked += stride
			}
		}
		i -= len(leases)
	}
	return all, unacked
}
