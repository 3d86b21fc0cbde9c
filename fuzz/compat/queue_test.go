//go:build !sim

package compat_test

import (
	"strings"
	"testing"

	env "github.com/casement/casement/internal/testing/testenv"
)

const crowdLimit = 2000

// gives requires that a command has this answer, when it is told to do as much as it can.
func (h helper) gives(command string, want int) {
	h.t.Helper()
	env.Equal(h.t, command, h.number(command, 2*crowdLimit), want)
}

func joinCrowd(s *scene, side side) helper {
	h := s.start(side)
	h.do("crowd-open", crowdLimit)
	return h
}

// The first release notes no change of a lease, so today's producer must not trust its census.
func TestLimitHoldsWhenTheOldSideComesToACrowdedQueue(t *testing.T) {
	needHelpers(t)
	for _, fate := range []string{"stays", "leaves"} {
		t.Run(fate, func(t *testing.T) {
			s := newScene(t, 16*env.MiB)
			producer := joinCrowd(s, newSide)
			producer.gives("crowd-push", crowdLimit)
			producer.do("crowd-receive", crowdLimit/2)
			producer.gives("crowd-push", 0)
			producer.gives("crowd-push", 0) // it has a census now

			old := joinCrowd(s, oldSide)
			old.do("crowd-receive", 30)
			if fate == "stays" {
				producer.gives("crowd-push", 0)
			}
			old.do("crowd-ack", 10)
			if fate == "leaves" {
				old.do("crowd-leave")
			}
			producer.gives("crowd-push", 10)
			producer.gives("crowd-len", crowdLimit)
		})
	}
}

// The first release writes no hint of a return, and its tables have other sizes.
func TestEachFindsTheOthersReturnsInACrowd(t *testing.T) {
	needHelpers(t)
	bothWays(t, func(t *testing.T, victim, survivor side) {
		s := newScene(t, 16*env.MiB)
		holder, other := joinCrowd(s, victim), joinCrowd(s, survivor)
		holder.gives("crowd-push", crowdLimit)
		holder.do("crowd-receive", crowdLimit/2)
		other.gives("crowd-receive", crowdLimit/2)
		for range 3 {
			other.do("crowd-nack", 2)
			holder.do("crowd-nack", 3)
			other.gives("crowd-receive", 5)
		}
		agree(t, holder, other)
		holder.Kill()
		other.do("recover")
		other.gives("crowd-receive", crowdLimit/2-9)
		other.do("crowd-ack", crowdLimit)
		other.gives("crowd-len", 0)
		agree(t, other, s.start(victim))
	})
}

// The first release takes a delayed message early, and leaves the record of the delay behind.
func TestDelayEndsWhenTheOldSideTakesTheMessage(t *testing.T) {
	needHelpers(t)
	s := newScene(t, env.MiB)
	current, old := joinCrowd(s, newSide), joinCrowd(s, oldSide)
	delayOne := func() {
		current.do("crowd-push", 1)
		current.do("crowd-delay")
		current.gives("crowd-receive", 0)
		agree(t, current, old)
		old.gives("crowd-receive", 1)
	}
	comesBackAtOnce := func() {
		old.do("crowd-nack", 1)
		current.gives("crowd-receive", 1)
		current.do("crowd-ack", 1)
	}
	delayOne()
	comesBackAtOnce()

	delayOne()
	old.do("crowd-ack", 1)
	old.do("crowd-push", 1)
	old.gives("crowd-receive", 1) // on the same lease, at the same attempt
	comesBackAtOnce()
}

// Only the old side recovers the dead here, and it records nothing of a death.
func TestDeathOnTrialCountsWhenTheOldSideRecovers(t *testing.T) {
	needHelpers(t)
	s := newScene(t, env.MiB)
	first, old := joinCrowd(s, oldSide), joinCrowd(s, oldSide)
	first.do("crowd-push", 3)
	first.gives("crowd-receive", 3)
	first.Kill()
	for letters := range 3 {
		old.do("recover")
		worker := s.start(newSide)
		worker.do("worker-open")
		worker.gives("worker-receive", 1)
		worker.gives("dead-letters", letters)
		worker.Kill()
	}
	old.do("recover")
	old.gives("crowd-receive", 1)
	agree(t, old, s.start(newSide))
}

func TestOldSideKeepsAMessageThatIsReadInPlace(t *testing.T) {
	needHelpers(t)
	for _, fate := range []string{"returns", "killed"} {
		t.Run(fate, func(t *testing.T) {
			s := newScene(t, 2*env.MiB)
			old, reader := s.start(oldSide), s.start(newSide)
			old.do("return-blob")
			reader.do("expire-in-place")
			old.do("finish-blob")
			if fate == "returns" {
				reader.do("read-in-place")
			}
			reader.Kill()
			agree(t, old, s.start(newSide))
		})
	}
}

// The first release closes its handle without trying to remove the queue.
func TestQueueIsRemovedAfterTheOldSideHasLeft(t *testing.T) {
	needHelpers(t)
	s := newScene(t, env.MiB)
	creator, witness := s.start(newSide), s.start(newSide)
	creator.do("crowd-create")
	old := joinCrowd(s, oldSide)
	env.Equal(t, "ended", old.do("crowd-ended"), "false")
	creator.Kill()
	env.Eventually(t, "it is closed for sending", func() bool { return old.do("crowd-ended") == "true" })
	agree(t, old, witness)
	old.do("crowd-leave")
	env.Eventually(t, "it is removed", func() bool { return !strings.Contains(witness.do("stats"), "crowd") })
}

func TestOldSideWakesReceiveAny(t *testing.T) {
	needHelpers(t)
	s := newScene(t, env.MiB)
	old, worker := joinCrowd(s, oldSide), s.start(newSide)
	worker.do("worker-open")
	for range 20 {
		worker.Tell("receive-any")
		old.do("crowd-push", 1)
		worker.Line()
	}
	old.gives("crowd-len", 0)
}
