//go:build sim

package sim

// A sweep does partial-order reduction. It leaves out a schedule that must have
// the same outcome as one that it runs:
//
//   - A kill before a step that changes nothing is equivalent to a kill after it.
//   - A preemption before a step is equivalent to a preemption after it, unless the
//     step conflicts with another peer's in some run that has the later preemption.
//     They conflict if the other peer changes or frees the step's word, or reads a
//     word that the step changes.
//
// Copies, system calls and marks name no word, and are never left out. Nor is a stop.

import (
	"fmt"
	"math/bits"
	"slices"

	"github.com/casement/casement/internal/shm"
)

// Level is one action, to be tried at every step after the last level's.
type Level struct {
	Action Action
	// Recoverer limits it to the steps of tasks that begin AfterKill.
	Recoverer bool
	// OneIn, if above 1, takes only a sample of the steps.
	OneIn int
}

// Sweep says which schedules to run: the empty one, all with an event of the first
// level, all with events of the first two levels, and so on.
// If the first is a Preempt, they include every choice of who
// begins, and of who goes on when a peer finishes or sleeps.
type Sweep struct {
	Levels []Level
	// Literal runs the schedules that are equivalent to others too.
	Literal bool
}

// Counts says what a sweep has done.
type Counts struct {
	Runs int
	// Points is how many runs had an event for the last level, and Steps how many
	// steps those stand for.
	Points, Steps int
}

// Failure is a run that failed.
type Failure struct {
	Schedule Schedule
	Err      error
}

func (f *Failure) Error() string { return fmt.Sprintf("schedule %v: %v", f.Schedule, f.Err) }

// Run runs a scenario under each schedule, until one fails.
func (s Sweep) Run(scenario func(*World)) (Counts, *Failure) {
	e := explorer{Sweep: s, scenario: scenario}
	e.visit(nil, s.Levels)
	return e.Counts, e.failure
}

type explorer struct {
	Sweep
	Counts
	scenario   func(*World)
	failure    *Failure
	traces     [][]Step     // by the length of the schedule
	footprints []*footprint // one for each preemption in the schedule
	sampled    int
}

func (e *explorer) visit(s Schedule, levels []Level) {
	if len(e.traces) == len(s) {
		e.traces = append(e.traces, nil)
	}
	trace, err := run(s, e.scenario, e.traces[len(s)], nil)
	e.traces[len(s)] = trace
	e.Runs++
	first := 0
	if len(s) > 0 {
		first = s[len(s)-1].At + 1
		if err == nil && !slices.Equal(trace[:min(first-1, len(trace))], e.traces[len(s)-1][:first-1]) {
			err = fmt.Errorf("the scenario is not deterministic: its first %d steps have changed", first-1)
		}
	}
	if err != nil {
		e.failure = &Failure{slices.Clone(s), err}
		return
	}
	for _, f := range e.footprints {
		f.add(trace)
	}
	for at := first; at < len(trace) && e.Levels[0].Action == Preempt; at++ {
		for others := trace[at].others; trace[at].switchIsFree && others != 0 && e.failure == nil; others &= others - 1 {
			e.visit(append(s, Event{at, Preempt, bits.TrailingZeros16(others)}), levels)
		}
	}
	switch {
	case len(levels) == 0:
	case levels[0].Action == Preempt:
		var others uint16
		for _, step := range trace {
			others |= step.others
		}
		for ; others != 0; others &= others - 1 {
			e.preempt(s, levels, trace, first, bits.TrailingZeros16(others))
		}
	default:
		for at := first; at < len(trace); at++ {
			step := trace[at]
			if e.wanted(levels, step, levels[0].Action == Kill && step.word != 0 && !step.changed) {
				e.visit(append(s, Event{At: at, Action: levels[0].Action}), levels[1:])
			}
		}
	}
}

// wanted reports whether to act before a step, and counts it.
func (e *explorer) wanted(levels []Level, step Step, redundant bool) bool {
	l, run := levels[0], e.Literal || !redundant
	if e.failure != nil || l.Recoverer && step.trigger != AfterKill {
		return false
	}
	if l.OneIn > 1 && run {
		e.sampled++ // scrambled, so as not to fall into step with a loop
		if uint32(e.sampled)*0x9e3779b9 > ^uint32(0)/uint32(l.OneIn) {
			return false
		}
	}
	if len(levels) == 1 && run {
		e.Points++
	}
	if len(levels) == 1 && (run || l.OneIn <= 1) {
		e.Steps++
	}
	return run
}

// preempt tries a preemption before each step. It goes backwards, because the runs
// with a later preemption show whether an earlier one is equivalent to it.
func (e *explorer) preempt(s Schedule, levels []Level, trace []Step, first, to int) {
	var later *footprint
	for at := len(trace) - 1; at >= first; at-- {
		step := trace[at]
		if step.others&(1<<to) == 0 || step.switchIsFree && e.Levels[0].Action == Preempt {
			later = nil
			continue
		}
		redundant := later != nil && later.peer == step.peer && !later.conflicts(step)
		if e.wanted(levels, step, redundant) {
			later = &footprint{peer: step.peer, from: at, changed: map[shm.Offset]bool{}}
			e.footprints = append(e.footprints, later)
			e.visit(append(s, Event{at, Preempt, to}), levels[1:])
			e.footprints = e.footprints[:len(e.footprints)-1]
		}
	}
}

// footprint is what the others do after a peer has been preempted.
type footprint struct {
	peer, from int
	changed    map[shm.Offset]bool // for each word that they access, whether they change it
	freed      []Extent
}

func (f *footprint) add(trace []Step) {
	for _, step := range trace[f.from:] {
		if step.peer == f.peer {
			continue
		}
		if was, seen := f.changed[step.word]; !seen || step.changed && !was {
			f.changed[step.word] = step.changed
		}
		if step.freed.Size != 0 && !slices.Contains(f.freed, step.freed) {
			f.freed = append(f.freed, step.freed)
		}
	}
}

func (f *footprint) conflicts(step Step) bool {
	changed, seen := f.changed[step.word]
	return step.word == 0 || step.freed.Size != 0 || changed || seen && step.changed ||
		slices.ContainsFunc(f.freed, func(e Extent) bool { return e.contains(step.word) })
}
