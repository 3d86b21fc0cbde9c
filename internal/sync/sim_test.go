//go:build sim

package sync_test

import (
	"context"
	"fmt"
	"testing"
	"unsafe"

	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/testing/simtest"
	"github.com/casement/casement/offptr"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/sync"
)

// simShared is the subject: a named value in the segment.
type simShared struct {
	Mutex sync.Mutex
	Event sync.Event
	Count uint64 // what waiters wait for
}

func (s *simShared) count() *shm.Counter { return (*shm.Counter)(unsafe.Pointer(&s.Count)) }

// simModel is the model of a simShared.
type simModel struct {
	owner int  // a peer's index plus one, or zero
	died  bool // the last owner went without unlocking
	count int
}

type (
	simClient = simtest.Client[*simShared, simModel]
	simOp     = simtest.Op[*simShared, simModel]
)

func simLock(c *simClient) {
	c.Held = 1
	c.Call("Lock", func(s *simShared) (r simtest.Result) {
		r.OK, r.Err = s.Mutex.Lock(c.Context(), c.Segment)
		return r
	}, func(r simtest.Result) []simtest.Transition[simModel] {
		return simtest.Atomic(r, func(s simModel) (simModel, bool) {
			if s.owner != 0 {
				return s, r.Is(context.Canceled)
			}
			return simModel{owner: c.Index + 1, count: s.count}, r.Err == nil && r.OK == s.died
		})
	})
}

func simTryLock(c *simClient) { simTry(c) }

func simTry(c *simClient) simtest.Result {
	c.Held = 1
	return c.Call("TryLock", func(s *simShared) simtest.Result {
		locked, ownerDied, err := s.Mutex.TryLock(c.Segment)
		r := simtest.Result{OK: ownerDied, Err: err}
		if locked {
			r.N = 1
		}
		return r
	}, func(r simtest.Result) []simtest.Transition[simModel] {
		return simtest.Atomic(r, func(s simModel) (simModel, bool) {
			if s.owner != 0 {
				return s, r.Err == nil && r.N == 0 && !r.OK
			}
			return simModel{owner: c.Index + 1, count: s.count}, r.Err == nil && r.N == 1 && r.OK == s.died
		})
	})
}

// simTakeOver is a TryLock whose only rival is dead. The model would let it fail until that one is reaped.
func simTakeOver(c *simClient) {
	r := simTry(c)
	if r.N == 0 && r.Err == nil {
		c.Failf("TryLock left the mutex to its dead owner")
	}
}

func simUnlock(c *simClient) {
	c.Call("Unlock", func(s *simShared) simtest.Result {
		return simtest.Result{Err: s.Mutex.Unlock(c.Segment)}
	}, func(r simtest.Result) []simtest.Transition[simModel] {
		return simtest.Atomic(r, func(s simModel) (simModel, bool) {
			if s.owner != c.Index+1 {
				return s, r.Is(sync.ErrNotOwner)
			}
			return simModel{count: s.count}, r.Err == nil
		})
	})
}

func simNotify(c *simClient) {
	c.Call("count and Notify", func(s *simShared) simtest.Result {
		gate := &object.Of(c.Segment).Segment.Gate // the harness would take a user's write for the library's
		gate.Enter()
		n := s.count().Add(1)
		gate.Leave()
		s.Event.Notify(c.Segment)
		return simtest.Result{N: int(n)}
	}, func(r simtest.Result) []simtest.Transition[simModel] {
		return simtest.Atomic(r, func(s simModel) (simModel, bool) {
			s.count++
			return s, r.N == s.count
		})
	})
}

func simAwait(count int) simOp {
	return func(c *simClient) {
		c.Call(fmt.Sprint("Wait for ", count), func(s *simShared) simtest.Result {
			return simtest.Result{Err: s.Event.Wait(c.Context(), c.Segment, func() bool { return int(s.count().Load()) >= count })}
		}, func(r simtest.Result) []simtest.Transition[simModel] {
			return simtest.Atomic(r, func(s simModel) (simModel, bool) {
				return s, r.Err == nil && s.count >= count || r.Is(context.Canceled) && s.count < count
			})
		})
	}
}

func TestSim(t *testing.T) {
	type ops = []simOp
	seq, times := simtest.Seq[*simShared, simModel], simtest.Times[*simShared, simModel]
	lock, unlock, notify, await := simLock, simUnlock, simNotify, simAwait
	try, turn := simTryLock, seq(lock, unlock)
	// It retakes the mutex before those whom it woke can, and holds it while they set the hint.
	hog := seq(unlock, lock, await(1), unlock, turn)
	simtest.Run(t, simtest.Subject[*simShared, simModel]{
		Name: "sync",
		Open: func(s *segment.Segment) (*simShared, error) {
			p, err := offptr.Named[simShared](s, "shared", nil)
			return p.Deref(s), err
		},
		Remove:   func(s *segment.Segment) error { return offptr.RemoveNamed(s, "shared") },
		Refusals: []error{sync.ErrNotOwner},
		Release: func(s simModel, peer int) []simModel {
			if s.owner == peer+1 {
				s.owner, s.died = 0, true
			}
			return []simModel{s}
		},
		Drain:  seq(lock, unlock, notify),
		Random: ops{lock, unlock, turn, turn, try, seq(try, unlock), seq(unlock, lock), notify, notify, await(1), await(3)},
		Scenarios: []simtest.Scenario[*simShared, simModel]{
			{Name: "mutex", Small: true, Race: ops{times(2, seq(lock, unlock)), seq(lock, unlock)}},
			{Name: "mutex-queue", Small: true, Before: ops{2: lock}, Race: ops{seq(lock, unlock), seq(lock, unlock), unlock}},
			{Name: "mutex-orphan", Small: true, Dead: 1, Before: ops{2: lock}, Race: ops{seq(lock, unlock), seq(lock, unlock)}},
			{Name: "mutex-detach", Small: true, Before: ops{unlock, lock}, Race: ops{lock, (*simClient).Detach}},
			{Name: "mutex-starving", Before: ops{1: lock}, Race: ops{turn, hog, notify}},
			{Name: "mutex-starving-queue", Before: ops{2: lock}, Race: ops{turn, turn, hog, notify}},
			{Name: "try", Small: true, Race: ops{times(2, seq(try, unlock)), seq(try, unlock), turn}},
			{Name: "try-orphan", Small: true, Dead: 1, Before: ops{2: lock}, Race: ops{seq(try, unlock), seq(try, unlock)}},
			{Name: "take-over", Small: true, Dead: 1, Before: ops{unlock, lock}, Race: ops{seq(simTakeOver, unlock)}},
			{Name: "event", Small: true, Race: ops{await(1), await(2), times(2, notify)}},
			{Name: "full", Full: true, Race: ops{seq(await(1), lock, unlock), seq(lock, notify, unlock)}},
		},
	})
}
