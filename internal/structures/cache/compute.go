package cache

// Of those who miss a key, the one that links a claim in its place computes the value. The others wait
// until the claim has gone, or is abandoned: its maker has died, or its deadline has passed.
//
//	                .--- replaced by the result, or deleted if there is none: by its maker
//	missing ---> claim --- replaced or deleted as any item is: by a change of the key
//	                '--- replaced by another claim, or evicted: only once it is abandoned
//
// Invariant: a result is stored only by replacing its own claim, which is like no other. So the key
// has not changed since the computation began, and nothing stale can follow a deletion.
//
// Each step is one CAS of a cell. A maker that dies leaves its claim, which names it. Whoever ends a
// claim notifies the waiters; they also look at each tick, for what nobody notifies them of.

import (
	"bytes"
	"context"
	"encoding/binary"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/segment/peer"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/keyed"
	isync "github.com/casement/casement/internal/sync"
)

// claim is one call's claim, linked or not.
type claim struct {
	key     keyed.Key
	payload [claimSize]byte
	timeout time.Duration
}

var lastClaim atomic.Uint64

// newClaim keeps key.
func (h *Handle) newClaim(key []byte, timeout time.Duration) *claim {
	cl := &claim{key: h.index.KeyOf(key), timeout: timeout}
	binary.LittleEndian.PutUint64(cl.payload[:], uint64(h.domain.Peers.Self()))
	binary.LittleEndian.PutUint64(cl.payload[shm.WordSize:], lastClaim.Add(1))
	return cl
}

// is is the condition that the claim still stands.
func (cl *claim) is(it item) bool { return it.isClaim() && bytes.Equal(it.payload, cl.payload[:]) }

func (v *view) claimantIsGone(it item) bool {
	if len(it.payload) != claimSize {
		fault.Corrupt("a claim has %d bytes", len(it.payload))
	}
	return v.domain.Peers.Gone(peer.ID(binary.LittleEndian.Uint64(it.payload)))
}

// isLiveClaim reports whether the item is a claim that has not been abandoned.
func (v *view) isLiveClaim(it item, now shm.Instant) bool {
	return it.isClaim() && !it.expiry.Load().passedBy(now) && !v.claimantIsGone(it)
}

// noteResolved follows the replacing or deleting of a claim.
func (v *view) noteResolved(order uint64) { v.root.resolved[stretchOf(order)].Notify() }

// claims is what a handle keeps for its computations.
type claims struct {
	mu      sync.Mutex
	closed  bool
	pending map[*claim]bool // each is added before it is linked
	waiters map[uint64]*isync.WaitQueue
}

func (cs *claims) add(cl *claim) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if cs.pending == nil {
		cs.pending = map[*claim]bool{}
	}
	cs.pending[cl] = true
}

func (cs *claims) remove(cl *claim) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	delete(cs.pending, cl)
}

// close returns the claims that may be linked. Whoever links one later sees isClosed.
func (cs *claims) close() []*claim {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	cs.closed = true
	return slices.Collect(maps.Keys(cs.pending))
}

func (cs *claims) isClosed() bool {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	return cs.closed
}

// waitQueue needs the segment to be mapped.
func (h *Handle) waitQueue(stretch uint64) *isync.WaitQueue {
	cs := &h.claims
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if cs.waiters == nil {
		cs.waiters = map[uint64]*isync.WaitQueue{}
	}
	if cs.waiters[stretch] == nil {
		cs.waiters[stretch] = h.handle.NewWaitQueue(&h.root.resolved[stretch])
	}
	return cs.waiters[stretch]
}

// outcome is what came of one attempt to claim a key.
type outcome uint8

const (
	mustWait outcome = iota // another's claim stands
	hasValue
	claimed
)

// tryClaim links the claim, unless the key has a value, which it shows to read, or a live claim.
func (h *Handle) tryClaim(c *call, cl *claim, read func([]byte) error) (outcome, error) {
	for {
		it, _ := h.lookup(c, cl.key)
		if it.isEntry() {
			it.noteUse()
			return hasValue, read(it.payload)
		}
		now := shm.Now()
		if h.isLiveClaim(it, now) {
			return mustWait, nil
		}
		isFree := func(it item) bool { return !it.isEntry() && !h.isLiveClaim(it, now) }
		done, err := h.put(c, cl.key, cl.payload[:], expiry(now.Add(cl.timeout))|claimFlag, isFree)
		switch {
		case err != nil:
			return mustWait, h.handle.Wrap(err)
		case done && h.claims.isClosed():
			h.delete(c, cl.key, cl.is)
			return mustWait, h.handle.Wrap(fault.ErrClosed)
		case done:
			return claimed, nil
		}
	}
}

// awaitClaim is tryClaim that waits for as long as another's claim stands.
func (h *Handle) awaitClaim(ctx context.Context, cl *claim, read func([]byte) error) (result outcome, err error) {
	w := isync.Waiter{OwnCondition: true}
	defer w.Done()
	for err = ctx.Err(); err == nil; err = h.handle.Wrap(w.Pause(ctx, 1)) {
		err = h.handle.Do(func(c *call) (err error) {
			w.Arm()
			result, err = h.tryClaim(c, cl, read)
			if result == mustWait && w.Queue == nil {
				w.Queue = h.waitQueue(stretchOf(cl.key.Order))
				w.SkipSpin() // a computation outlasts any spin
			}
			return err
		})
		if err != nil || result != mustWait {
			break
		}
	}
	return result, err
}

// giveUp deletes a claim, if it stands. Should that fail, the claim ends at its deadline.
func (h *Handle) giveUp(cl *claim) {
	_ = h.handle.Do(func(c *call) error {
		h.delete(c, cl.key, cl.is)
		return nil
	})
}
