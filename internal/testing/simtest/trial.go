//go:build sim

package simtest

import (
	"fmt"
	"slices"

	"github.com/casement/casement/internal/testing/sim"
	"github.com/casement/casement/segment"
)

// recoveryMode says who recovers from a death, and when. It ends a subtest's name.
type recoveryMode string

const (
	byRecover recoveryMode = "recover" // a peer calls Recover at once
	byTicks   recoveryMode = "ticks"   // the survivors finish first, and then only background maintenance runs
	byReopen  recoveryMode = "reopen"  // a new peer attaches and opens at once
	byRemove  recoveryMode = "remove"  // nobody opens the object again, and it is removed
	byPatrol  recoveryMode = "patrol"  // the survivors detach, and then a peer that has nothing open makes one tick
)

// trial is one run of a scenario.
type trial[H any, S comparable] struct {
	*trialFile
	subject  *Subject[H, S]
	world    *sim.World
	history  history[S]
	clients  []*Client[H, S]
	verifier *Client[H, S] // takes no part in the race

	filler        []Block // the harness's own blocks
	full          bool    // filler has taken all the room
	mayLoseWakeUp bool    // a peer has gone without waking others, as it is allowed to
	values        int     // how often NewValue has been called
	ghost         any     // see Ghost
}

func (t *trial[H, S]) failf(format string, args ...any) {
	t.world.Failf("%s%v", fmt.Sprintf(format, args...), &t.history)
}

func (t *trial[H, S]) check(err error) {
	if err != nil {
		t.failf("%v", err)
	}
}

// runTrial sets a scenario up, runs its race, and verifies the outcome.
func (sub *Subject[H, S]) runTrial(w *sim.World, sc Scenario[H, S], mode recoveryMode) {
	t := &trial[H, S]{subject: sub, world: w}
	t.useFile(sc.Large)
	racers := make([]*Client[H, S], len(sc.Race)+sc.Dead)
	for i := range racers {
		racers[i] = t.newClient(string(rune('a' + i)))
	}
	t.verifier = t.newClient("verifier")
	t.verifier.peer.Do(t.verifier.Attach)
	w.Poison(viewHeap(t.verifier.Segment))

	openers := slices.Clone(racers)
	switch mode {
	case byRecover:
		recoverer := t.newClient("recoverer")
		recoverer.peer.Go(sim.AfterKill, recoverer.Recover)
		openers = append(openers, recoverer)
	case byReopen:
		recoverer := t.newClient("recoverer")
		recoverer.peer.Go(sim.AfterKill, recoverer.open)
	case byTicks:
		churner := t.newClient("churner")
		churner.peer.Go(sim.DuringStop, churner.churn)
		openers = append(openers, t.verifier)
	}
	if !sc.Cold {
		for _, c := range openers {
			c.peer.Do(c.open)
		}
	}
	for i, prepare := range sc.Before {
		if prepare != nil {
			racers[i].peer.Do(func() { prepare(racers[i]) })
		}
	}
	if sc.Dying != nil {
		c := t.newClient("dying")
		c.peer.DoAndDie(func() {
			sc.Dying(c)
			c.Failf("it has not come to the step at which it was to die")
		})
	}
	if sc.Full {
		t.fillHeap()
	}
	for i, c := range racers {
		if i < len(sc.Race) {
			c.peer.Go(sim.AtOnce, func() { sc.Race[i](c) })
		} else {
			c.peer.Kill()
		}
	}
	w.Race()
	t.verifier.peer.Do(func() { t.verify(mode) })
}

// verify checks what the race has left, takes it apart, and checks that nothing remains.
func (t *trial[H, S]) verify(mode recoveryMode) {
	t.checkStorage()
	v := t.verifier
	maintain := v.Recover
	if mode == byTicks {
		maintain = v.tick
	}
	if mode == byPatrol {
		t.checkPatrolled()
	}
	if mode != byRemove {
		v.open()
		if t.subject.Inspect != nil {
			t.subject.Inspect(v)
		}
		maintain()
		t.checkReaped()
		if mode != byTicks { // Check recovers, which would hide what the ticks have missed
			v.must("Check", v.Segment.Check)
		}
		t.detachOthers()
		t.subject.Drain(v)
		maintain()
		t.checkNoneRetired()
	}
	v.must("Check", v.Segment.Check)
	t.detachOthers()
	v.Close()
	if t.subject.Remove != nil {
		v.Remove()
	}
	if !t.history.linearizable() {
		t.failf("the history is not linearizable")
	}
	t.freeFiller()
	maintain()
	t.check(checkStatusesFree(t.memory))
	t.check(CheckEmpty(v.Segment))
}

// checkPatrolled verifies that a tick finishes what the dead were doing in objects that nobody has open.
func (t *trial[H, S]) checkPatrolled() {
	t.detachOthers()
	t.verifier.tick()
	t.check(checkGuardOwners(t.verifier.Segment))
	t.check(checkStatusesFree(t.memory))
	t.checkNoneRetired()
}

func (t *trial[H, S]) detachOthers() {
	for _, c := range t.clients {
		if c != t.verifier && !c.peer.Dead() {
			c.peer.Do(c.Detach)
		}
	}
}

// checkReaped verifies that the dead own no page and no guard.
func (t *trial[H, S]) checkReaped() {
	t.check(checkPageOwners(t.verifier.Segment))
	if t.verifier.IsOpen { // only a peer that has an object open adopts its guards
		t.check(checkGuardOwners(t.verifier.Segment))
	}
}

func (t *trial[H, S]) checkNoneRetired() {
	for _, b := range t.blocks() {
		if b.retired() {
			t.failf("the retired block at %#x is never freed", b.At)
		}
	}
}

// CheckEmpty verifies that s is the only peer, and that nothing has leaked. It ends
// by allocating the whole heap as one block, so s is of no use afterwards.
func CheckEmpty(s *segment.Segment) error {
	stats, err := s.Stats()
	if err != nil {
		return err
	}
	if stats.Used != 0 || len(stats.Objects) != 0 || len(stats.Peers) != 1 {
		return fmt.Errorf("something has leaked: %+v", stats)
	}
	if err := allocWholeHeap(s); err != nil {
		return fmt.Errorf("a page has leaked: %w", err)
	}
	return nil
}

// churn runs while a peer is stopped. Memory must be reused and must not grow. Then
// filler blocks take over what is free, to catch the stopped peer if it uses that later.
func (c *Client[H, S]) churn() {
	t := c.trial
	// An idle peer's leftover hazards could hide a hazard that the stopped peer lacks.
	for _, other := range t.clients {
		if other.peer.Idle() && other.Segment != nil {
			t.world.Untraced(func() { _ = tick(other.Segment) })
		}
	}
	c.Audit()
	if t.subject.Churn != nil {
		c.checkReuse()
	}
	c.Detach()
	t.world.Untraced(func() {
		for _, size := range []int{PageSize, 16, 48, 48, 128, 256, 256, PageSize} {
			t.addFiller(size)
		}
	})
}

// checkReuse repeats the subject's Churn until some block has been freed several times.
func (c *Client[H, S]) checkReuse() {
	const (
		rounds    = 8
		minReuse  = 4
		maxGrowth = 3 // blocks, which the stopped peer may pin
	)
	churn := c.trial.subject.Churn
	reuse := c.trial.world.CountReuse()
	Times(rounds/2, churn)(c)
	before := c.trial.freeableBlocks()
	haveOthersRun := c.trial.world.WatchOthers() // as a delayed peer may, in a drawn schedule
	for n := 0; n < rounds || reuse() < minReuse && !c.addRefused; n++ {
		churn(c)
		if n == 8*rounds {
			c.Failf("while a peer was stopped, no block was used more than %d times", reuse())
		}
	}
	if after := c.trial.freeableBlocks(); after > before+maxGrowth && !haveOthersRun() {
		c.Failf("while a peer was stopped, %d blocks became %d", before, after)
	}
}
