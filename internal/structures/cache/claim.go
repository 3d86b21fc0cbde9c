package cache

// Of the calls that miss a key, the call that links a claim in the key's place computes the value.
// Linking the claim begins a round, which lasts until the key has no claim. The other calls wait
// while the claim's holder is at work. If the holder has failed, has died or has passed its
// deadline, one of the waiters joins the round and becomes the holder. Once two computations in a
// row have stored nothing, all the waiters join.
//
//	                .--- replaced by a claim of the same round: by a computation that joins or leaves
//	missing ---> claim --- replaced by the first result, or deleted by the last computation to leave
//	                |--- replaced or deleted as any item is: by a change of the key
//	                '--- evicted: only once it is abandoned
//
// Invariant: a result is stored only by replacing a claim of the round that its computation has joined, and a
// round that has ended never begins again. So the key has not changed since the computation began, and nothing
// stale can follow a deletion.
//
// Each step is one CAS of a cell. A holder that dies leaves its claim, which names the dead holder.
// Any other computation that dies stays counted, so the last computation to leave cannot delete the
// claim, and the claim is abandoned at its deadline. Whoever replaces or deletes a claim notifies
// the waiters. The waiters also look at each tick, since nobody notifies them of a death or a
// deadline.

import (
	"unsafe"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/shm"
)

// failuresWaitedFor is how many computations in a row may store nothing before the rest run side by side.
const failuresWaitedFor = 2

// claim returns a copy of the payload of an item that is a claim.
func (it item) claim() claim {
	if len(it.payload) != claimSize {
		fault.Corrupt("a claim has %d bytes", len(it.payload))
	}
	shm.Step(shm.Plain)
	return *shm.At[claim](shm.MemoryOf(it.payload), 0)
}

func (cl *claim) payload() []byte { return (*[claimSize]byte)(unsafe.Pointer(cl))[:] }

// stands is the condition that the key has this claim.
func (cl *claim) stands(it item) bool { return it.isClaim() && it.claim() == *cl }

func (cl *claim) hasHolder() bool { return cl.holder != ticket{} }

// without returns the claim as it is once a computation has left its round, and has stored nothing.
func (cl *claim) without(leaver ticket) claim {
	next := *cl
	if next.holder == leaver {
		next.holder = ticket{}
	}
	next.running = max(next.running, 1) - 1
	next.failures = min(next.failures+1, failuresWaitedFor)
	return next
}

func (v *view) holderHasDied(cl claim) bool {
	return cl.hasHolder() && v.domain.Peers.Gone(cl.holder.peer)
}

// isAwaited reports whether the holder of a claim is at work, and within its time.
func (v *view) isAwaited(it item, now shm.Instant) bool {
	if it.expiry.Load().passedBy(now) {
		return false
	}
	cl := it.claim()
	return cl.hasHolder() && !v.holderHasDied(cl)
}

// isLiveClaim reports whether the item is a claim that has not been abandoned. A holder keeps its claim however
// long it takes, or else a busy cache would never store a slow result.
func (v *view) isLiveClaim(it item, now shm.Instant) bool {
	if !it.isClaim() {
		return false
	}
	if cl := it.claim(); cl.hasHolder() {
		return !v.holderHasDied(cl)
	}
	return !it.expiry.Load().passedBy(now)
}

// noteResolved follows the replacing or deleting of a claim.
func (v *view) noteResolved(order uint64) { v.root.resolved[stretchOf(order)].Notify() }
