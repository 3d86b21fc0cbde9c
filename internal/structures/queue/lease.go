package queue

// The steps of a lease's life that any process may take. The package's comment has the argument.

import (
	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/segment/peer"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/chunklog"
)

// confirm completes the claim that moved a head cursor to c, if a receiver made it.
func (v *view) confirm(o *chunklog.OpenChunk, c chunklog.Cursor) {
	if leaseOf(c) == 0 {
		return
	}
	l, won := leaseOf(c).Deref(v.mem), o.Sequence(c)-1
	if l.state.Load() == logState(pending, won) {
		v.forgetSummary(l)
		l.state.CompareAndSwap(logState(pending, won), logState(held, won))
	}
}

// envelopeOf returns, in place, the message of a held lease whose blocks the caller keeps from being freed.
func (v *view) envelopeOf(l *lease) envelope {
	return v.envelopeAt(l.block.Load(), l.message.Load(), l.history.Load(), l.errorText.Load())
}

func (v *view) envelopeAt(block offptr.Ptr[offptr.Block], message extent, h packedHistory, text textRef) envelope {
	if !v.Holds(message.size(), 1) {
		fault.Corrupt("a delivery claims a message of %d bytes", message.size())
	}
	e := envelope{history: h.unpack(), message: v.mem.Bytes(block.Offset().Plus(message.distance()), message.size())}
	v.heap.RequireSize(block.Offset(), message.distance()+message.size())
	if e.cause == errorWithText {
		e.errorText = text.in(v.mem)
	}
	return e
}

// recordDeath is for a lease that is ours, whose last holder has died.
func (l *lease) recordDeath() {
	if h := l.history.Load().unpack(); h.isDelivered {
		l.recordEnd(h.afterDeath(), 0)
	}
}

// recordEnd notes how the delivery of a lease that is ours has ended. The due time counts only once the history is stored.
func (l *lease) recordEnd(h history, due shm.Instant) {
	l.due.StoreRelease(due)
	l.history.StoreRelease(h.pack())
}

// giveUp lets go of a lease that is ours, and reports whether it has a message. If so, the caller must announce that.
func (v *view) giveUp(l *lease) (isReturned bool) {
	if l.state.Load()&held != 0 {
		l.owner.Store(returned)
		v.forgetSummary(l)
		return true
	}
	l.state.Store(0)
	v.forgetSummary(l)
	l.owner.Store(0)
	if v.grant(leaseWanted) {
		v.root.arrivals.NotifyOne()
	}
	return false
}

// announce has every consumer look at the returned leases and the map again. It returns the new count of news.
func (v *view) announce() uint64 {
	v.RaceRelease()
	news := v.root.news.Add(1)
	v.root.arrivals.NotifyOne()
	return news
}

// grant clears a request, and reports whether it had been made.
func (v *view) grant(r requests) bool {
	if v.root.requests.Load()&r == 0 {
		return false
	}
	v.root.requests.ClearBits(r)
	return true
}

// recoverLeases takes back the leases of the dead. One of those may also have died before announcing
// a return, or revising the budgets. Every consumer then scans the leases, so that is made good only once for each count of deaths.
func (v *view) recoverLeases() {
	deaths := v.env.Peers.Deaths()
	isNewDeath := v.root.recovered.Load() != deaths
	hasNews := false
	for _, l := range v.leases {
		switch owner := l.owner.Load(); {
		case owner == returned && isNewDeath:
			v.forgetSummary(l)
			hasNews = true
		case owner > returned && v.env.Peers.Gone(owner):
			hasNews = v.adopt(l, owner) || hasNews
		}
	}
	if hasNews {
		v.announce()
	}
	if isNewDeath {
		v.root.revision.Add(1)
		v.root.recovered.Store(deaths)
	}
}

// adopt takes over a dead owner's lease, and is then giveUp.
func (v *view) adopt(l *lease, owner peer.ID) (isReturned bool) {
	if l.state.Load().isStaged() {
		err := v.env.ReadOnly.TryWith(func(reader *offptr.Guard) error {
			offptr.Settle(reader, &l.state)
			return nil
		})
		if err != nil {
			v.env.Peers.RequestRecovery() // the next tick tries again
			return false
		}
	}
	if !l.owner.CompareAndSwap(owner, v.env.Peers.Self()) {
		return false
	}
	if l.state.Load()&pending != 0 {
		o := v.OpenChunk(offptr.Ptr[chunklog.Chunk](l.block.Load()))
		v.confirm(&o, o.HeadCursor.Load())
	}
	l.recordDeath()
	return v.giveUp(l)
}

// pinnedBlocks is offptr.Hooks.Pinned. A taker protects a lease's block by a hazard before it frees the
// lease, though the block may be retired by then. So the hazards are read once more, after the leases.
func (v *view) pinnedBlocks(blocks []offptr.Ptr[offptr.Block]) []offptr.Ptr[offptr.Block] {
	if v.root.leases.Load() == 0 {
		return blocks
	}
	for _, l := range v.leases {
		if l.state.Load() == 0 {
			continue
		}
		if block := l.block.Load(); len(blocks) == 0 || blocks[len(blocks)-1] != block {
			blocks = append(blocks, block)
		}
		if text := l.errorText.Load(); text != 0 {
			blocks = append(blocks, text.block())
		}
	}
	return v.domain.AppendHazards(blocks)
}
