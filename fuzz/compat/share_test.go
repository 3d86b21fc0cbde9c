//go:build !sim

package compat_test

import (
	"flag"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
)

var (
	seed  = flag.Uint64("seed", 1, "the seed of the helpers' calls, and of the order of kills and stops")
	kills = flag.Int("kills", 0, "how many rounds of kills each workload gets in each direction (default: a few)")
)

// scene is a segment, which the first helper creates, and a folder for its ledgers.
type scene struct {
	t                *testing.T
	segment, ledgers string
	size             int
	created          bool
}

func newScene(t *testing.T, size int) *scene {
	return &scene{t: t, segment: testseg.Name(t), ledgers: t.TempDir(), size: size}
}

type helper struct {
	*env.Child
	t *testing.T
}

// start returns a helper that is attached to the segment.
func (s *scene) start(side side) helper {
	s.t.Helper()
	h := helper{env.Program(s.t, side.path(), s.segment, s.ledgers).Start(), s.t}
	if s.created {
		h.do("attach")
	} else {
		h.do("create", s.size)
		s.created = true
	}
	return h
}

// do gives the helper a command, and returns its answer.
func (h helper) do(command ...any) string {
	h.t.Helper()
	answer := strings.TrimPrefix(h.Tell(command...).Line(), "ok ")
	if strings.HasPrefix(answer, "unsupported") {
		h.t.Skip(answer)
	}
	return answer
}

// agree lets idle helpers finish their background work. Then each must find the segment
// sound, and describe it as the others do.
func agree(t *testing.T, helpers ...helper) {
	t.Helper()
	for range 2 { // one drops its hazards, and then another can free
		for _, h := range helpers {
			h.do("recover")
		}
	}
	for _, h := range helpers {
		h.do("check")
		env.Equal(t, "Stats", h.do("stats"), helpers[0].do("stats"))
	}
}

// bothWays runs a test with each side in each part.
func bothWays(t *testing.T, test func(t *testing.T, victim, survivor side)) {
	t.Run("old survives", func(t *testing.T) { test(t, newSide, oldSide) })
	t.Run("new survives", func(t *testing.T) { test(t, oldSide, newSide) })
}

func TestEachOpensWhatTheOtherStored(t *testing.T) {
	needHelpers(t)
	bothWays(t, func(t *testing.T, victim, survivor side) {
		s := newScene(t, 16*env.MiB)
		writer := s.start(victim)
		writer.do("store")
		writer.Kill()
		reader, witness := s.start(survivor), s.start(victim)
		agree(t, reader, witness)
		reader.do("verify")
		agree(t, reader, witness)
		witness.do("empty")
	})
}

func TestSharingThroughKillsAndStops(t *testing.T) {
	needHelpers(t)
	all := newScene(t, env.MiB).start(oldSide).do("workloads")
	for _, name := range strings.Fields(all) {
		t.Run(name, func(t *testing.T) {
			bothWays(t, func(t *testing.T, victim, survivor side) { share(t, victim, survivor, name, "") })
		})
	}
	t.Run("all", func(t *testing.T) {
		bothWays(t, func(t *testing.T, victim, survivor side) { share(t, victim, survivor, all, "") })
	})
	for _, name := range strings.Fields(newScene(t, env.MiB).start(newSide).do("workloads")) {
		if !slices.Contains(strings.Fields(all), name) {
			t.Run("all beside "+name, func(t *testing.T) {
				bothWays(t, func(t *testing.T, victim, survivor side) { share(t, victim, survivor, all, name) })
			})
		}
	}
}

// share has one side construct the objects of some workloads, and be killed over and over
// while it uses them. The other side works throughout, recovers, audits and removes them.
// The new side also runs the workloads in newOnly, which the old side must not disturb.
func share(t *testing.T, victim, survivor side, workloads, newOnly string) {
	s, random := newScene(t, 256*env.MiB), rand.New(rand.NewPCG(*seed, 0))
	t.Logf("-seed %d", *seed)
	extra := map[side]string{newSide: newOnly}
	open := func(side side) helper {
		h := s.start(side)
		h.do("open", workloads, extra[side])
		return h
	}
	work := func(side side, slot int) helper {
		h := open(side)
		h.do("work", slot, random.Uint32())
		return h
	}
	rounds := *kills
	if rounds == 0 {
		rounds = env.Scale(8, 4)
	}
	doomed := work(victim, 1)
	keeper := work(survivor, 0)
	for round := range rounds {
		if round > 0 {
			doomed = work(victim, 1)
		}
		doomed.do("steps", 1+random.IntN(200))
		switch round % 4 {
		case 0:
			doomed.Stop()
			keeper.do("steps", 100)
			keeper.do("inspect")
			doomed.Continue()
			doomed.do("steps", 10)
		case 1:
			keeper.Stop()
			doomed.do("steps", 100)
			doomed.do("inspect")
			keeper.Continue()
		case 2: // both sides die, and the victim may be killed as it recovers the other
			other := work(survivor, 2)
			other.do("steps", 1+random.IntN(200))
			other.Kill()
			doomed.Tell("recover")
		case 3:
			doomed.Stop()
			keeper.do("steps", 100)
		}
		doomed.Kill()
		if random.IntN(4) != 0 { // else the next victim may recover this one
			keeper.do("recover")
		}
	}
	keeper.do("rest")
	keeper.do("recover")
	keeper.do("check")
	keeper.do("audit")

	witness := open(victim)
	keeper.do("recover") // the old side counts hollow runs as loose, until they are refilled for it
	witness.do("audit")
	witness.do("check")
	witness.do("close")
	keeper.do("close")
	witness.do("remove", extra[victim]) // the old side's Stats may leave these out
	keeper.do("remove", extra[survivor])
	agree(t, keeper, witness)
	keeper.do("remove", workloads)
	agree(t, keeper, witness)
	witness.do("empty")
}

// The holder has a mutex, a delivery and several calls under way. The other side must
// leave them alone while it is stopped, and take them over if it is killed.
func TestHolderStoppedThenResumedOrKilled(t *testing.T) {
	needHelpers(t)
	for _, fate := range []string{"resumed", "killed"} {
		t.Run(fate, func(t *testing.T) {
			bothWays(t, func(t *testing.T, victim, survivor side) {
				s := newScene(t, 2*env.MiB)
				holder, other := s.start(victim), s.start(survivor)
				holder.do("stage")
				other.do("stage")
				holder.do("hold")
				holder.Stop()
				other.do("pass")
				if fate == "resumed" {
					holder.Continue()
					holder.do("release")
				}
				holder.Kill()
				other.do("follow", fate)
				agree(t, other)
				other.do("unstage")
				witness := s.start(victim)
				agree(t, other, witness)
				witness.do("empty")
			})
		})
	}
}

// The waker is killed in place of its wake-up. That shows that it saw the other side's
// sleeper, who must then return all the same.
func TestEachSeesTheOthersSleepers(t *testing.T) {
	needHelpers(t)
	for _, c := range []struct{ before, sleep, wake string }{
		{"", "pop", "push"},
		{"push", "push", "pop"},
		{"push receive", "push", "ack"},
		{"push receive", "receive", "nack"},
		{"lock", "lock", "unlock"},
		{"", "wait", "notify"},
	} {
		t.Run(c.wake, func(t *testing.T) {
			bothWays(t, func(t *testing.T, victim, survivor side) {
				s := newScene(t, env.MiB)
				waker, sleeper := s.start(victim), s.start(survivor)
				waker.do("stage")
				sleeper.do("stage")
				waker.do("call", c.before)
				sleeper.do("sleep-in", c.sleep)
				waker.do("die-at-wake")
				waker.Tell("call", c.wake).DiesAtWake()
				sleeper.do("returned")
			})
		})
	}
}
