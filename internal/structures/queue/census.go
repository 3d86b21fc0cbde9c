package queue

// A producer at the limit needs the number of unacknowledged deliveries for each push. A shared
// count of them would slow every Receive and Ack, and drift with deaths. So when the leases are
// many and the room is little, a producer sets the flag watched. Consumers then note each lease
// that they change in a ring, and the producer's handle keeps a census, by rereading only those.
//
// Invariant: while the flag stays set, a lease is noted after its claim has won and before it
// becomes held, by whoever makes it so; and again after it is spent or cleared. Each reads the
// flag after the write that it would note, so a scan that follows the setting of the flag sees what
// goes unnoted. A lease that the census finds pending, or not yet behind the front, is reread
// each time. So a census that is brought up to date after the head cursor has been confirmed
// has every delivery before the cursor, and at most the acks in flight besides.
//
// Notes say where to look, never what has happened, so a repeated one is harmless. The census
// is made afresh, by a scan, whenever one may be missing:
//
//   - at a gap in the ring, or when the flag has been cleared meanwhile;
//   - after a death, which may have come between an ack and its note.

import (
	"slices"
	"sync"

	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/structures/chunklog"
)

// census is a handle's count of the unacknowledged deliveries.
type census struct {
	mu      sync.Mutex // guards the rest
	basis   censusBasis
	changes uint64 // the root's count, up to which the ring has been read
	counted []bool // by the leases' numbers
	total   int    // of those
	unsure  []offptr.Ptr[lease]
	noted   []offptr.Ptr[lease]
}

// censusBasis is what must stay the same for a census to stay good. It is zero if there is none.
type censusBasis struct {
	watch  requests
	deaths uint64
	index  *leaseIndex
}

func (v *view) isWatched() bool { return v.root.requests.Load()&watched != 0 }

func (v *view) noteChange(at offptr.Ptr[lease]) {
	v.writeRing(changesRing, v.root.changes.Add(1), at)
}

// adjustWatch follows the renewal of a budget that has room for this many messages. The leases
// are watched when scanning them for each budget would cost over a hundred reads a message. The
// bar is high because a note slows the consumers, and a scan only a producer that is ahead of them.
func (p *producer) adjustWatch(room int) {
	asked, leases := p.root.requests.Load(), p.leaseIndex().total
	switch {
	case asked&watched == 0 && leases > fewLeases && room <= leases/128:
		p.root.requests.CompareAndSwap(asked, (asked|watched)+oneWatch) // or else the next renewal tries
	case asked&watched != 0 && room > leases/64:
		p.root.requests.ClearBits(watched)
	}
}

// frontAndUnacked returns the front of the log, the header there, and the number of
// unacknowledged messages before it.
func (c *consumer) frontAndUnacked() (front chunklog.Sequence, h chunklog.Header, unacked int) {
	if !c.isWatched() {
		front, h = c.confirmedFront()
		return front, h, c.heldBefore(front)
	}
	c.census.mu.Lock() // first, so that the census never sees the front go back
	defer c.census.mu.Unlock()
	front, h = c.confirmedFront()
	if !c.updateCensus(front) {
		return front, h, c.heldBefore(front)
	}
	return front, h, c.census.total
}

func (c *consumer) confirmedFront() (chunklog.Sequence, chunklog.Header) {
	front, h := c.seekFront()
	c.confirm(&c.head, front)
	return c.head.Sequence(front), h
}

// updateCensus reports false if no census can be trusted.
func (q *Queue) updateCensus(front chunklog.Sequence) bool {
	s := &q.census
	watch := q.root.requests.Load() &^ (leaseWanted | memoryWanted)
	changes := q.root.changes.Load()
	basis := censusBasis{watch, q.handle.Domain.Peers.Deaths(), q.leaseIndex()}
	isGood := basis == s.basis
	s.basis = censusBasis{} // should we meet damage half way
	if !isGood || !q.rereadNoted(basis.index, changes, front) {
		if watch&watched == 0 {
			return false
		}
		q.recount(basis.index, front)
	}
	s.basis, s.changes = basis, changes
	return true
}

// rereadNoted reports false at a gap in the ring.
func (q *Queue) rereadNoted(x *leaseIndex, changes uint64, front chunklog.Sequence) (isComplete bool) {
	s := &q.census
	s.noted = append(s.noted[:0], s.unsure...)
	s.noted, isComplete = q.readRing(changesRing, s.changes, changes, x, s.noted)
	if !isComplete {
		return false
	}
	slices.Sort(s.noted)
	s.unsure = s.unsure[:0]
	for _, at := range slices.Compact(s.noted) {
		number, _ := x.number(at)
		s.enter(number, at, at.Deref(q.mem).state.Load(), front)
	}
	return true
}

func (q *Queue) recount(x *leaseIndex, front chunklog.Sequence) {
	q.placeRings(x)
	s := &q.census
	s.counted, s.total, s.unsure = make([]bool, x.total), 0, s.unsure[:0]
	for _, span := range x.spans {
		for i := range span.count {
			at := span.first + offptr.Ptr[lease](i*leaseSize)
			s.enter(span.number+i, at, at.Deref(q.mem).state.Load(), front)
		}
	}
}

// enter records the state in which a lease has been found.
func (s *census) enter(number int, at offptr.Ptr[lease], state leaseState, front chunklog.Sequence) {
	if s.counted[number] {
		s.total--
	}
	s.counted[number] = state.isHeldBefore(front)
	switch {
	case s.counted[number]:
		s.total++
	case state.phase() == pending || state.phase() == held:
		s.unsure = append(s.unsure, at)
	}
}
