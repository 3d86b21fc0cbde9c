//go:build sim

package simtest

import (
	"fmt"
	"slices"
	"testing"

	"github.com/casement/casement/internal/testing/sim"
)

// race is a scenario without its subject's type parameters.
type race struct {
	name  string
	run   func(*sim.World, recoveryMode)
	modes []recoveryMode // those that apply to it
	small bool
	long  bool
}

// firstOfTwo is oneIn for the first event of two, whose schedules grow with the square of a race's length.
func (rc race) firstOfTwo(normal, short int) int {
	if rc.long {
		normal, short = max(4*normal, 16), 4*short
	}
	return oneIn(normal, short)
}

// oneIn returns how sparse a sample to take, by default and with -short.
func oneIn(normal, short int) int {
	switch {
	case *long:
		return 1
	case testing.Short():
		return short
	}
	return normal
}

// sweep runs a race under every schedule of the given levels, and counts the runs under what.
func (r *runner) sweep(t *testing.T, rc race, mode recoveryMode, what string, levels ...sim.Level) {
	if !slices.Contains(rc.modes, mode) {
		return
	}
	if !r.claimJob() {
		return
	}
	t.Run(rc.name+"/"+string(mode), func(t *testing.T) {
		scenario := func(w *sim.World) { rc.run(w, mode) }
		if replay != nil {
			printStep := func(format string, args ...any) { fmt.Printf(format+"\n", args...) }
			if err := sim.Replay(replay, scenario, printStep); err != nil {
				t.Fatal(err)
			}
			return
		}
		counts, failure := sim.Sweep{Levels: levels, Literal: *literal}.Run(scenario)
		if failure != nil {
			t.Fatalf("%v\nreplay: %s", failure, replayCommand(t, failure.Schedule))
		}
		if levels[len(levels)-1].Action == sim.Preempt { // those with fewer preemptions count too
			counts = sim.Counts{Points: counts.Runs}
		}
		r.count(t, what, counts)
	})
}

// kill kills each peer at each of its steps, in each recovery mode.
func (r *runner) kill(t *testing.T) {
	for _, rc := range r.races {
		for _, mode := range rc.modes {
			if mode == byTicks || !testing.Short() {
				r.sweep(t, rc, mode, "kill points", sim.Level{Action: sim.Kill})
			}
		}
	}
}

// killRecoverer follows a kill with a kill of the recoverer at each of its steps.
func (r *runner) killRecoverer(t *testing.T) {
	const what = "recoverer kill points"
	second := sim.Level{Action: sim.Kill, Recoverer: true}
	for _, rc := range r.races {
		r.sweep(t, rc, byRecover, what, sim.Level{Action: sim.Kill, OneIn: rc.firstOfTwo(3, 40)}, second)
		r.sweep(t, rc, byReopen, what, sim.Level{Action: sim.Kill, OneIn: rc.firstOfTwo(40, 400)}, second)
	}
}

// stop stops each peer at each of its steps, while the others finish and churn.
func (r *runner) stop(t *testing.T) {
	for _, rc := range r.races {
		r.sweep(t, rc, byTicks, "stop points", sim.Level{Action: sim.Stop, OneIn: oneIn(1, 8)})
	}
}

// stopAndKill has a peer recover while another is stopped in a call, and has the
// others go on while the recoverer is stopped.
func (r *runner) stopAndKill(t *testing.T) {
	const what = "schedules with a stop and a kill"
	sample := oneIn(15, 50)
	kill := sim.Level{Action: sim.Kill, OneIn: sample}
	stopRecoverer := sim.Level{Action: sim.Stop, OneIn: sample, Recoverer: true}
	for _, rc := range r.races {
		first := rc.firstOfTwo(15, 50)
		r.sweep(t, rc, byRecover, what, sim.Level{Action: sim.Stop, OneIn: first}, kill)
		r.sweep(t, rc, byReopen, what, sim.Level{Action: sim.Kill, OneIn: first}, stopRecoverer)
	}
}

// preempt runs every schedule with up to two preemptions, or one in a large scenario.
func (r *runner) preempt(t *testing.T) {
	once := sim.Level{Action: sim.Preempt}
	for _, rc := range r.races {
		if *long || rc.small && !testing.Short() {
			r.sweep(t, rc, byTicks, "schedules with up to two preemptions", once, once)
		} else {
			r.sweep(t, rc, byTicks, "schedules with up to one preemption", once)
		}
	}
}

// withoutChurn returns a mode in which a delayed peer resumes as soon as its rivals have finished.
func (rc race) withoutChurn() recoveryMode {
	if slices.Contains(rc.modes, byRecover) {
		return byRecover
	}
	return byTicks
}

// delay hides each peer's buffered stores from the others, after each load that passes them.
// It does so with a churn, which shows a block that is not protected, and without.
func (r *runner) delay(t *testing.T) {
	for _, rc := range r.races {
		for _, mode := range []recoveryMode{byTicks, byRecover} {
			r.sweep(t, rc, mode, "schedules with delayed stores", sim.Level{Action: sim.Delay})
		}
	}
}

// preemptAndDelay delays stores after a preemption, in the small scenarios.
func (r *runner) preemptAndDelay(t *testing.T) {
	preempt, delay := sim.Level{Action: sim.Preempt, OneIn: oneIn(4, 40)}, sim.Level{Action: sim.Delay}
	for _, rc := range r.races {
		if rc.small {
			r.sweep(t, rc, rc.withoutChurn(), "schedules with a preemption and delayed stores", preempt, delay)
		}
	}
}
