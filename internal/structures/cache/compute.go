package cache

// How a call waits for a round, joins it and leaves it. claim.go argues that this is correct.

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/keyed"
	isync "github.com/casement/casement/internal/sync"
)

// computation is one call that has missed a key.
type computation struct {
	key     keyed.Key
	ticket  ticket
	timeout time.Duration

	round    ticket // the round that it has last waited for, or has joined
	failures uint32 // of the computations that it has waited for
	// isRunning says that the computation has joined the round. Whoever clears the flag, the call
	// or Close, takes the computation out of the round.
	isRunning atomic.Bool
}

var lastSerial atomic.Uint64

// newComputation keeps key without copying it.
func (h *Handle) newComputation(key []byte, timeout time.Duration) *computation {
	return &computation{key: h.index.KeyOf(key), ticket: ticket{h.domain.Peers.Self(), lastSerial.Add(1)}, timeout: timeout}
}

// roundStands is the condition that the key has a claim of the computation's round.
func (job *computation) roundStands(it item) bool {
	return it.isClaim() && it.claim().round == job.round
}

// observe notes the key's claim, which is zero if there is none. A round that has left no value counts as a failure.
func (job *computation) observe(cl claim) {
	if job.round != (ticket{}) && job.round != cl.round {
		job.failures++
	}
	job.round, job.failures = cl.round, min(max(job.failures, cl.failures), failuresWaitedFor)
}

// computations is what a handle keeps for its calls of LoadOrCompute.
type computations struct {
	mu      sync.Mutex
	closed  bool
	pending map[*computation]bool // a computation is added before it joins a round
	waiters map[uint64]*isync.WaitQueue
}

func (cs *computations) add(job *computation) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if cs.pending == nil {
		cs.pending = map[*computation]bool{}
	}
	cs.pending[job] = true
}

func (cs *computations) remove(job *computation) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	delete(cs.pending, job)
}

// close returns the computations that may have joined a round. A computation that joins a round
// later sees isClosed.
func (cs *computations) close() []*computation {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	cs.closed = true
	return slices.Collect(maps.Keys(cs.pending))
}

func (cs *computations) isClosed() bool {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	return cs.closed
}

// waitQueue returns the handle's queue of waiters for a stretch. The segment must be mapped.
func (h *Handle) waitQueue(stretch uint64) *isync.WaitQueue {
	cs := &h.computations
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

// outcome is what came of one attempt to join a round.
type outcome uint8

const (
	mustWait outcome = iota // another computation is at work
	hasValue
	joined
)

// tryJoin joins the key's round, or begins a round. It does neither if the computation must wait,
// or if the key has a value, which it then shows to read. It tries again only when another call has
// changed the key.
func (h *Handle) tryJoin(c *call, job *computation, read func([]byte) error) (outcome, error) {
	for {
		it, _ := h.lookup(c, job.key)
		if it.isEntry() {
			it.noteUse()
			return hasValue, read(it.payload)
		}
		var old claim
		if it.exists() {
			old = it.claim()
		}
		job.observe(old)
		if it.isClaim() && job.failures < failuresWaitedFor && h.isAwaited(it, shm.Now()) {
			h.expectEnd(it)
			return mustWait, nil
		}
		done, err := h.join(c, job, old)
		switch {
		case err != nil:
			return mustWait, h.handle.Wrap(err)
		case done && h.computations.isClosed():
			h.leave(c, job)
			return mustWait, h.handle.Wrap(fault.ErrClosed)
		case done:
			return joined, nil
		}
	}
}

// expectEnd tells a segment in memory to tick at the deadline of a claim that a call waits for,
// since nobody is notified when that deadline passes.
func (h *Handle) expectEnd(claim item) {
	if pace := h.handle.Attachment().Segment.Pace; pace != nil {
		pace.Expect(claim.expiry.Load().instant())
	}
}

// join makes the computation the holder, provided that the key's claim is still old. A zero old
// means that the key must have no claim.
func (h *Handle) join(c *call, job *computation, old claim) (done bool, err error) {
	next := claim{round: old.round, holder: job.ticket, running: old.running + 1, failures: job.failures}
	isUnchanged := old.stands
	if old == (claim{}) {
		next.round, isUnchanged = job.ticket, isMissing
	} else if h.holderHasDied(old) {
		next.running--
	}
	done, err = h.put(c, job.key, next.payload(), expiry(shm.Now().Add(job.timeout))|claimFlag, isUnchanged)
	if done {
		job.round = next.round
		job.isRunning.Store(true)
	}
	return done, err
}

// awaitTurn is tryJoin that waits for as long as it must, if it may.
func (h *Handle) awaitTurn(ctx context.Context, job *computation, mayWait bool, read func([]byte) error) (result outcome, err error) {
	w := isync.Waiter{OwnCondition: true}
	defer w.Done()
	for err = ctx.Err(); err == nil; err = h.handle.Wrap(w.Wait(ctx, 1)) {
		err = h.handle.Do(func(c *call) (err error) {
			w.Arm()
			result, err = h.tryJoin(c, job, read)
			if result == mustWait && mayWait && w.Queue == nil {
				w.Queue = h.waitQueue(stretchOf(job.key.Order))
				w.SkipSpin() // a computation outlasts any spin
			}
			return err
		})
		if err != nil || result != mustWait || !mayWait {
			break
		}
	}
	return result, err
}

// finish ends a computation that has stored nothing. If it cannot leave the round, the other calls
// wait until its deadline.
func (h *Handle) finish(job *computation) {
	_ = h.handle.Do(func(c *call) error {
		h.leave(c, job)
		return nil
	})
}

// leave takes a computation out of its round, if the round has not ended. It then makes the
// evictions that claims may have held up (room.go).
func (h *Handle) leave(c *call, job *computation) {
	if !job.isRunning.Swap(false) {
		return
	}
	for hasLeft := false; !hasLeft; {
		it := h.find(c, job.key)
		hasLeft = !job.roundStands(it) || h.tryLeave(c, job, it)
	}
	h.makeRoom(c, 0, 0)
}

// tryLeave replaces or deletes the claim, and fails if the claim has changed. If there is no room
// for a new claim, it ends the round.
func (h *Handle) tryLeave(c *call, job *computation, it item) (done bool) {
	old, deadline := it.claim(), it.expiry.Load()
	if next := old.without(job.ticket); next.running > 0 {
		if done, err := h.put(c, job.key, next.payload(), deadline, old.stands); err == nil {
			return done
		}
	}
	return h.delete(c, job.key, old.stands)
}
