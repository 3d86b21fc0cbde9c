package fifo

// A lease records a delivery that has not been acknowledged. It pins the chunk
// that holds the message, so chunks still leave the list in order.
//
// Invariant: only a lease's owner writes it, except that anyone may confirm it.
//
// A receiver takes a lease, marks it pending for the message at the head, and
// moves the head cursor with the lease's number in it. Receive takes effect at
// that CAS. Whoever moves the cursor again first confirms the lease, from pending
// to held; so a pending lease has won exactly if the cursor still names it. The
// receiver reads the cursor after taking the lease, so no stale claim can match.
//
// Ack takes effect when the state is cleared, Nack when the owner becomes
// "returned", and a redelivery at the CAS that gives it an owner again. The lease
// of a dead owner is adopted by CAS, confirmed if it won, and then returned if it
// is held or else freed. A death before the count of returns is bumped is made
// good by recovery, which bumps it if any lease is returned.

import (
	"cmp"
	"slices"

	"github.com/casement/casement/internal/hazard"
	"github.com/casement/casement/internal/peer"
	"github.com/casement/casement/internal/shm"
)

type lease struct {
	owner    shm.Word[peer.ID] // zero, a peer, or returned
	state    shm.Word[leaseState]
	chunk    hazard.Link
	place    shm.Word[cursor]
	attempts shm.Counter
	_        [3]uint64
}

const (
	leaseSize = shm.CacheLine

	returned peer.ID = 1
)

// leaseState is zero, or a message's sequence number above a leasePhase.
type leaseState uint64

type leasePhase uint8

const (
	pending leasePhase = 1 + iota
	held
	spent // popped, and still being read
)

func stateOf(p leasePhase, s sequence) leaseState { return leaseState(s<<2) | leaseState(p) }

func (s leaseState) phase() leasePhase  { return leasePhase(s & 3) }
func (s leaseState) sequence() sequence { return sequence(s >> 2) }

// table precedes count leases. Tables stay until the queue is removed.
type table struct {
	_     hazard.Link
	next  hazard.Link
	kind  shm.Word[blockKind]
	count shm.Counter
}

func (v *View) lease(at shm.Offset) *lease { return shm.At[lease](v.mem, at) }

func (v *View) tables(yield func(shm.Offset, *table) bool) {
	var loop shm.Loop
	for at := v.root.leases.Load(); at != 0; {
		loop.Visit(at)
		t := shm.At[table](v.mem, at)
		if !yield(at, t) {
			return
		}
		at = t.next.Load()
	}
}

// A table doubles the number of leases, up to this many.
const maxTable = 1 << 16

func (v *View) entries(at shm.Offset, t *table) []lease {
	return shm.Array[lease](v.mem, at+leaseSize, int(min(t.count.Load(), 2*maxTable)))
}

func (v *View) leases(yield func(shm.Offset, *lease) bool) {
	for at, t := range v.tables {
		entries := v.entries(at, t)
		for i := range entries {
			if !yield(at+leaseSize*shm.Offset(1+i), &entries[i]) {
				return
			}
		}
	}
}

// confirm completes the claim that moved a head cursor to c, if a receiver made it.
func (v *View) confirm(s *side, c cursor) {
	if at := c.lease(); at != 0 {
		state, won := &v.lease(at).state, s.sequence(c)-1
		if state.Load() == stateOf(pending, won) {
			state.CompareAndSwap(stateOf(pending, won), stateOf(held, won))
		}
	}
}

// leased returns a lease's message, in place.
func (v *View) leased(l *lease) []byte {
	s, c := v.open(l.chunk.Load()), l.place.Load()
	return v.messages(&s, c, s.header(c.pos()).Load(), 1)
}

// held counts the unacknowledged messages that come before front.
func (v *View) held(front sequence) (n int) {
	for _, l := range v.leases {
		if state := l.state.Load(); state.phase() == held && state.sequence() < front {
			n++
		}
	}
	return n
}

// Holders returns how many deliveries each peer has in hand.
func (v *View) Holders() map[peer.ID]int {
	holders := map[peer.ID]int{}
	for _, l := range v.leases {
		if l.state.Load().phase() == held {
			holders[l.owner.Load()]++
		}
	}
	return holders
}

type sighting struct {
	at    shm.Offset
	state leaseState
}

func (v *View) oldestFirst(wanted func(*lease) bool) (found []sighting) {
	for at, l := range v.leases {
		if state := l.state.Load(); state.phase() == held && wanted(l) {
			found = append(found, sighting{at, state})
		}
	}
	slices.SortFunc(found, func(a, b sighting) int { return cmp.Compare(a.state, b.state) })
	return found
}

// pins is hazard.Hooks.Pins.
func (v *View) pins(blocks []shm.Offset) []shm.Offset {
	for _, l := range v.leases {
		if l.state.Load() != 0 {
			if at := l.chunk.Load(); len(blocks) == 0 || blocks[len(blocks)-1] != at {
				blocks = append(blocks, at)
			}
		}
	}
	return blocks
}

// giveUp lets go of a lease that is ours, and reports whether it holds a message.
func (v *View) giveUp(l *lease) bool {
	if l.state.Load().phase() == pending {
		s := v.open(l.chunk.Load())
		v.confirm(&s, s.head.Load())
	}
	if l.state.Load().phase() == held {
		l.owner.Store(returned)
		return true
	}
	l.state.Publish(0)
	l.owner.Store(0)
	return false
}

func (v *View) announceReturns() {
	shm.RaceRelease(v.at)
	v.root.returns.Add(1)
	v.root.arrivals.NotifyOne()
}
