//go:build !sim

package offptr_test

import (
	"io"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/segment"
	env "github.com/casement/casement/internal/testing/testenv"
)

func nothing(*offptr.Guard) error { return nil }

// whileAllLent runs f while p has borrowed every read-only guard.
func (p *peer) whileAllLent(f func()) { p.whileLent(segment.PoolGuards, f) }

func (p *peer) whileLent(guards int, f func()) {
	if guards == 0 {
		f()
		return
	}
	env.Check(p.ReadOnly.With(func(*offptr.Guard) error {
		p.whileLent(guards-1, f)
		return nil
	}))
}

func TestPoolListsOnlyTheGuardsThatItNeeds(t *testing.T) {
	p, other := twoPeers(t)
	env.Equal(t, "error", p.ReadOnly.With(func(*offptr.Guard) error { return io.EOF }), io.EOF)
	env.Is(t, p.ReadOnly.With(func(*offptr.Guard) error { panic(fault.Damage("found")) }), fault.ErrCorrupt)
	env.OK(t, other.ReadOnly.With(nothing))
	env.Equal(t, "guards", len(p.ReadOnly.GuardSet()), 1)
	p.whileAllLent(func() {})
	env.Equal(t, "guards", len(p.ReadOnly.GuardSet()), segment.PoolGuards)
	env.Equal(t, "blocks in use", p.blocksInUse(), 0)
}

func TestWaitForAGuardEndsWithTheSegment(t *testing.T) {
	p, other := twoPeers(t)
	other.whileAllLent(func() {
		borrowed := env.Go(func() error { return p.ReadOnly.With(nothing) })
		env.AwaitCall(t, "offptr.(*GuardPool).nap")
		p.die()
		env.Is(t, borrowed(), fault.ErrClosed)
	})
}

func TestWaitForAGuardEndsWhenOneIsReturned(t *testing.T) {
	p, other := twoPeers(t)
	var borrowed func() error
	other.whileAllLent(func() {
		borrowed = env.Go(func() error { return p.ReadOnly.With(nothing) })
		env.AwaitCall(t, "offptr.(*GuardPool).nap")
	})
	env.OK(t, borrowed())
}

// In a bubble the waiter's time is a count of its yields. On one thread it runs only while every guard is lent.
func TestWaitForAGuardLastsWhileGuardsComeBack(t *testing.T) {
	const patience, turns, yieldsPerTurn = 5 * time.Millisecond, 200, 1000
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	synctest.Test(t, func(t *testing.T) {
		p, _ := twoPeers(t)
		borrow := func() error { return p.ReadOnly.WithPatience(patience, nothing) }
		p.whileAllLent(func() { env.Is(t, borrow(), fault.ErrBusy) })
		p.whileLent(segment.PoolGuards-1, func() {
			borrowed := env.Go(borrow)
			for range turns {
				p.whileLent(1, func() {
					for range yieldsPerTurn {
						runtime.Gosched()
					}
				})
			}
			env.OK(t, borrowed())
		})
	})
}

// A goroutine that yields goes to the back of the scheduler's longest queue, as one that is preempted does.
func TestCrowdOfWaitersDoesNotStarveTheOwnersOfTheGuards(t *testing.T) {
	const patience, yields = time.Second, 100
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	p, _ := twoPeers(t)
	env.OK(t, env.Together(env.Scale(3000, 300), func(int) error {
		return p.ReadOnly.WithPatience(patience, func(*offptr.Guard) error {
			for range yields {
				runtime.Gosched()
			}
			return nil
		})
	})())
}

func TestAdoptionWithNoReaderToSpareAsksToBeRepeated(t *testing.T) {
	victim, survivor := twoPeers(t)
	b := alloc(victim.guard())
	victim.die()
	deaths := survivor.Peers.Deaths()
	survivor.whileAllLent(survivor.AdoptDead)
	env.Equal(t, "the count of deaths has changed", survivor.Peers.Deaths() != deaths, true)
	survivor.AdoptDead()
	env.Equal(t, "the block", survivor.status(b), "free")
}

func TestPoolGuardOfTheDeadIsLentAgain(t *testing.T) {
	victim, survivor := twoPeers(t)
	env.OK(t, victim.ReadOnly.With(nothing))
	victim.ReadOnly.Take().SetHazard(0, 64)
	victim.die()
	survivor.ReadOnly.AdoptDead()
	env.OK(t, survivor.ReadOnly.With(func(g *offptr.Guard) error {
		env.Equal(t, "hazard", g.Hazard(0), 0)
		return nil
	}))
	env.Equal(t, "guards", len(survivor.ReadOnly.GuardSet()), 1)
}
