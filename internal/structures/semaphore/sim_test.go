//go:build sim

package semaphore_test

import (
	"context"
	"testing"

	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/structures/semaphore"
	"github.com/casement/casement/internal/testing/simtest"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/sync"
)

// simSemaphore is an open semaphore, with the permits that it holds, the oldest first.
type simSemaphore struct {
	*semaphore.Semaphore
	permits []*semaphore.Permit
}

// simPermits is the number of permits that the semaphore is made with.
const simPermits = 2

// simModel is the model of a semaphore.
type simModel struct {
	added int // to simPermits
	held  [16]int
}

func (m simModel) isFull() bool {
	held := 0
	for _, n := range m.held {
		held += n
	}
	return held >= simPermits+m.added
}

type (
	simClient      = simtest.Client[*simSemaphore, simModel]
	simOp          = simtest.Op[*simSemaphore, simModel]
	simTransitions = []simtest.Transition[simModel]
)

func simOpen(s *segment.Segment) (*simSemaphore, error) {
	m, err := semaphore.FindOrMake(object.Of(s), "semaphore", simPermits)
	return &simSemaphore{Semaphore: m}, err
}

// simMayGiveBack reports whether some Acquire may have taken a slot and had to give it back.
func simMayGiveBack(c *simClient) bool {
	var resizes, takes []*simtest.Entry
	for _, e := range c.History() {
		switch e.Name {
		case "Acquire", "TryAcquire":
			takes = append(takes, e)
		case "resize":
			resizes = append(resizes, e)
		}
	}
	for _, resize := range resizes {
		for _, take := range takes {
			if take.Begin < resize.End && resize.Begin < take.End {
				return true
			}
		}
	}
	return false
}

func simTake(c *simClient, name string, take func(*simSemaphore) (*semaphore.Permit, error)) simtest.Result {
	return c.Call(name, func(s *simSemaphore) simtest.Result {
		c.Held = len(s.permits) + 1
		p, err := take(s)
		if p != nil {
			s.permits = append(s.permits, p)
		}
		return simtest.Result{OK: p != nil, Err: err}
	}, func(r simtest.Result) simTransitions {
		if !r.OK && !r.Killed && r.Overlaps+r.Unrecovered > 0 && simMayGiveBack(c) {
			return nil
		}
		return simtest.Atomic(r, func(m simModel) (simModel, bool) {
			if m.isFull() {
				return m, !r.OK && (r.Err == nil || r.Is(context.Canceled))
			}
			m.held[c.Index]++
			return m, r.OK
		})
	})
}

func simAcquire(c *simClient) {
	simTake(c, "Acquire", func(s *simSemaphore) (*semaphore.Permit, error) { return s.Acquire(c.Context()) })
}

func simTry(c *simClient) simtest.Result { return simTake(c, "TryAcquire", (*simSemaphore).TryAcquire) }

// simTakeOver is a TryAcquire whose rival is dead. The model would let it fail until that one is reaped.
func simTakeOver(c *simClient) {
	if r := simTry(c); !r.OK && r.Err == nil {
		c.Failf("TryAcquire left a permit to its dead holder")
	}
}

func simSearch(c *simClient) {
	c.Call("search", func(s *simSemaphore) (r simtest.Result) {
		r.OK, r.Err = s.HasVacancy()
		return r
	}, func(r simtest.Result) simTransitions {
		return simtest.Atomic(r, func(m simModel) (simModel, bool) { return m, r.Err == nil && r.OK != m.isFull() })
	})
}

func simRelease(c *simClient) {
	if !c.IsOpen || len(c.Handle.permits) == 0 {
		return
	}
	c.Call("Release", func(s *simSemaphore) simtest.Result {
		p := s.permits[0]
		s.permits = s.permits[1:]
		return simtest.Result{Err: p.Release()}
	}, func(r simtest.Result) simTransitions {
		return simtest.Atomic(r, func(m simModel) (simModel, bool) {
			m.held[c.Index]--
			return m, r.Err == nil
		})
	})
}

func simResize(n int) simOp {
	return func(c *simClient) {
		c.Call("resize", func(*simSemaphore) simtest.Result {
			m, err := sync.OpenSemaphore(c.Segment, "semaphore", n)
			if err == nil {
				err = m.Close()
			}
			return simtest.Result{N: n, Err: err}
		}, func(r simtest.Result) simTransitions {
			return simtest.AtomicUnlessFull(r, func(m simModel) (simModel, bool) {
				m.added = n - simPermits
				return m, r.Err == nil
			})
		})
	}
}

func TestSim(t *testing.T) {
	type ops = []simOp
	seq, times := simtest.Seq[*simSemaphore, simModel], simtest.Times[*simSemaphore, simModel]
	acquire, release, resize := simAcquire, simRelease, simResize
	try := func(c *simClient) { simTry(c) }
	turn, both, open := seq(acquire, release), times(2, acquire), seq(try, release)
	// It retakes the permit before those whom it woke can, and holds it while they set the hint.
	hog := seq(release, acquire, acquire, release, turn)
	shift := seq(times(2, release), times(2, try)) // moves two permits on round the row
	simtest.Run(t, simtest.Subject[*simSemaphore, simModel]{
		Name:   "semaphore",
		Open:   simOpen,
		Close:  func(s *simSemaphore) error { return s.Close() },
		Remove: func(s *segment.Segment) error { return sync.RemoveSemaphore(s, "semaphore") },
		Release: func(m simModel, peer int) []simModel {
			m.held[peer] = max(m.held[peer]-1, 0)
			return []simModel{m}
		},
		Drain:  seq(times(5, try), times(5, release)),
		Random: ops{acquire, try, try, release, release, release, turn, turn, seq(release, try), resize(1), resize(2), resize(3), resize(5)},
		Scenarios: []simtest.Scenario[*simSemaphore, simModel]{
			{Name: "take", Small: true, Before: ops{try}, Race: ops{try, seq(try, release), turn}},
			{Name: "exact", Before: ops{resize(3), seq(times(3, try), times(2, release), try)}, Race: ops{simSearch, times(3, shift)}},
			{Name: "wake", Small: true, Before: ops{2: both}, Race: ops{acquire, acquire, times(2, release)}},
			{Name: "close", Small: true, Before: ops{2: both}, Race: ops{acquire, acquire, (*simClient).Close}},
			{Name: "detach", Small: true, Before: ops{1: both}, Race: ops{acquire, (*simClient).Detach}},
			{Name: "orphan", Small: true, Dead: 1, Before: ops{try, 2: try}, Race: ops{try, acquire}},
			{Name: "take-over", Small: true, Dead: 1, Before: ops{open, both}, Race: ops{seq(simTakeOver, release)}},
			{Name: "starving", Before: ops{resize(1), acquire}, Race: ops{turn, hog}},
			{Name: "starving-queue", Before: ops{resize(1), nil, acquire}, Race: ops{turn, turn, hog}},
			{Name: "lower", Before: ops{open}, Race: ops{try, seq(resize(1), try)}},
			{Name: "lowered", Small: true, Before: ops{nil, nil, seq(resize(3), times(3, try), release, resize(2))}, Race: ops{try, try, times(2, release)}},
			{Name: "raise", Before: ops{nil, both}, Race: ops{acquire, resize(3)}},
			{Name: "grow", Before: ops{open}, Race: ops{seq(resize(3), try), seq(resize(5), try)}},
			{Name: "audit", Before: ops{try}, Race: ops{seq(resize(5), try, (*simClient).Close), (*simClient).Audit}},
			{Name: "remove", Cold: true, Before: ops{seq(resize(5), (*simClient).Close), (*simClient).Attach}, Race: ops{(*simClient).Remove, try}},
			{Name: "full", Full: true, Before: ops{try}, Race: ops{seq(turn, resize(5)), seq(turn, try)}},
		},
	})
}
