package queue

// A lease records a delivery that has not been acknowledged. It pins the chunk
// that holds the message, so chunks still leave the list in order.
//
//	          claim               confirm              Ack
//	free ------------> pending ------------> held ------------> free
//	                                        |    ^
//	                  Nack, Close, a death  |    |  a redelivery
//	                                        v    |
//	                                   held, returned ---> spent ---> free
//	                                                  Pop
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
// is held or else freed. A death before the count of returns is raised is made
// good by recovery, which raises it if any lease is returned. Every consumer
// then scans the leases, so that is done only once for each count of deaths.

import (
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/segment/peer"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/chunklog"
)

type lease struct {
	owner    shm.Word[peer.ID] // zero, a peer, or returned
	state    shm.Word[leaseState]
	chunk    offptr.Link[chunklog.Chunk] // with place, where the message lies
	place    shm.Word[chunklog.Cursor]
	attempts shm.Counter // how often the message has been delivered
	outcome  shm.Word[outcome]
	due      shm.Word[shm.Instant] // when a delay ends, if the outcome says that there is one
	slot     shm.Word[ringEntry]   // no part of this lease: anyone writes it, as ring.go says
}

const (
	leaseSize = shm.CacheLine

	// returned is the owner of a lease whose message is waiting to be delivered again.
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

func stateOf(p leasePhase, s chunklog.Sequence) leaseState { return leaseState(s<<2) | leaseState(p) }

func (s leaseState) phase() leasePhase           { return leasePhase(s & 3) }
func (s leaseState) sequence() chunklog.Sequence { return chunklog.Sequence(s >> 2) }

func (s leaseState) isHeldBefore(front chunklog.Sequence) bool {
	return s.phase() == held && s.sequence() < front
}

// claimOnLease moves the head cursor past one message, in the name of a spare lease.
func (c *consumer) claimOnLease(from, to chunklog.Cursor) bool {
	last := len(c.spares) - 1
	at, seq := c.spares[last], c.head.Sequence(from)
	l := shm.At[lease](c.mem, shm.Offset(at))
	l.chunk.StoreRelease(c.head.At)
	l.place.StoreRelease(from.Untagged())
	l.attempts.StoreRelease(1)
	l.outcome.StoreRelease(0)
	l.state.StoreRelease(stateOf(pending, seq))
	if !c.head.HeadCursor.CompareAndSwap(from, withLease(to, at)) {
		l.state.StoreRelease(0)
		return false
	}
	if c.isWatched() {
		c.noteChange(at)
	}
	l.state.StoreRelease(stateOf(held, seq))
	c.spares = c.spares[:last]
	c.ownClaim = withLease(to, at)
	return true
}

// confirm completes the claim that moved a head cursor to c, if a receiver made it.
func (v *view) confirm(o *chunklog.OpenChunk, c chunklog.Cursor) {
	if leaseOf(c) == 0 {
		return
	}
	state := &leaseOf(c).Deref(v.mem).state
	won := o.Sequence(c) - 1
	if state.Load() != stateOf(pending, won) {
		return
	}
	if v.isWatched() {
		v.noteChange(leaseOf(c))
	}
	state.CompareAndSwap(stateOf(pending, won), stateOf(held, won))
}

// leasedMessage returns a lease's message, in place.
func (v *view) leasedMessage(l *lease) shm.Memory {
	o, place := v.OpenChunk(l.chunk.Load()), l.place.Load()
	return v.Messages(&o, place, o.Header(place.Position()).Load(), 1)
}

// giveUp lets go of a lease that is ours, and reports whether it holds a message.
func (v *view) giveUp(l *lease) (isReturned bool) {
	if l.state.Load().phase() == pending {
		o := v.OpenChunk(l.chunk.Load())
		v.confirm(&o, o.HeadCursor.Load())
	}
	if l.state.Load().phase() == held {
		l.owner.Store(returned)
		return true
	}
	l.state.StoreRelease(0)
	l.owner.Store(0)
	if v.grant(leaseWanted) {
		v.root.arrivals.NotifyOne()
	}
	return false
}

// grant clears a request, and reports whether it had been made.
func (v *view) grant(r requests) bool {
	if v.root.requests.Load()&r == 0 {
		return false
	}
	v.root.requests.ClearBits(r)
	return true
}

// recoverLeases takes back the leases of the dead.
func (q *Queue) recoverLeases() {
	peers := q.handle.Domain.Peers
	deaths := peers.Deaths()
	anyReturned, anyAdopted := false, false
	for _, l := range q.leases {
		owner := l.owner.Load()
		if owner == returned {
			anyReturned = true
		} else if owner != 0 && peers.Gone(owner) && l.owner.CompareAndSwap(owner, peers.Self()) {
			anyAdopted = q.giveUp(l) || anyAdopted
		}
	}
	if anyAdopted || anyReturned && q.root.recovered.Load() != deaths {
		q.announceReturn(severalLeases)
		q.root.recovered.Store(deaths)
	}
}
