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
//   - A delay is equivalent to a preemption before the first store that it hides, unless a
//     load or a copy has passed that store. So it is tried only straight after one of those.
//   - A delay is equivalent to a later one that hides the same stores and all since, unless a
//     step between the two conflicts, as above. A hidden store conflicts with nothing.
//   - A stop changes nothing if no other peer has anything to do. Of such stops in a row, the first stands for all.
//   - A stop before a step is equivalent to a stop after it, as a preemption is. But the step must change nothing if a
//     kill may follow, since that may come just before the step. And no task must begin DuringStop, since
//     such a task also works on memory outside the trace.
//
// A copy, a system call or a mark names no word, so a switch before it is always tried. Of the other peers' such steps,
// shm.Copy, shm.Clear and a sleep say which bytes they touch. The rest are taken to touch no word that is in use.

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
// If the first is a Preempt or a Delay, they include every choice of who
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
	footprints []*footprint // one for each preemption, delay or stop in the schedule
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
	for at := first; at < len(trace) && e.Levels[0].Action.isSwitch(); at++ {
		for others := trace[at].others; trace[at].switchIsFree && others != 0 && e.failure == nil; others &= others - 1 {
			e.visit(append(s, Event{At: at, Action: Preempt, To: bits.TrailingZeros16(others)}), levels)
		}
	}
	switch {
	case len(levels) == 0:
	case levels[0].Action.isSwitch():
		try := e.preempt
		if levels[0].Action == Delay {
			try = e.delay
		}
		var others uint16
		for _, step := range trace {
			others |= step.others
		}
		for ; others != 0; others &= others - 1 {
			try(s, levels, trace, first, bits.TrailingZeros16(others))
		}
	case levels[0].Action == Stop:
		e.stop(s, levels, trace, first)
	default:
		e.kill(s, levels, trace, first)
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

// kill tries a kill before each step.
func (e *explorer) kill(s Schedule, levels []Level, trace []Step, first int) {
	for at := first; at < len(trace); at++ {
		step := trace[at]
		if e.wanted(levels, step, step.word != 0 && !step.changed) {
			e.visit(append(s, Event{At: at, Action: Kill}), levels[1:])
		}
	}
}

// stop tries a stop before each step. It goes backwards, as preempt does.
func (e *explorer) stop(s Schedule, levels []Level, trace []Step, first int) {
	var later *footprint
	for at := len(trace) - 1; at >= first; at-- {
		step := trace[at]
		var redundant bool
		if step.isAlone {
			redundant = at > first && trace[at-1].isAlone && trace[at-1].peer == step.peer
			later = nil
		} else if later != nil && later.peer == step.peer && !later.hasTaskOfStop {
			redundant = !later.conflicts(step) && (len(levels) == 1 || !step.changed)
		}
		if e.wanted(levels, step, redundant) {
			later = e.visitSwitch(s, levels, step.peer, Event{At: at, Action: Stop})
		} else if !redundant {
			later = nil
		}
	}
}

// preempt tries a preemption before each step. It goes backwards, because the runs
// with a later preemption show whether an earlier one is equivalent to it.
func (e *explorer) preempt(s Schedule, levels []Level, trace []Step, first, to int) {
	// Delayed stores land at no step, and so are in no footprint. And a store that a
	// preemption has drained cannot be delayed.
	followsDelay := s.hasDelay()
	precedesDelay := slices.ContainsFunc(levels, func(l Level) bool { return l.Action == Delay })
	var later *footprint
	for at := len(trace) - 1; at >= first; at-- {
		step := trace[at]
		if step.others&(1<<to) == 0 || step.switchIsFree && e.Levels[0].Action.isSwitch() {
			later = nil
			continue
		}
		redundant := later != nil && later.peer == step.peer && !later.conflicts(step)
		if followsDelay || precedesDelay && step.op == shm.Release {
			redundant = false
		}
		if e.wanted(levels, step, redundant) {
			later = e.visitSwitch(s, levels, step.peer, Event{At: at, Action: Preempt, To: to})
		}
	}
}

// delay tries a delay after each step that has passed buffered stores, with each number of
// them hidden. It goes backwards, as preempt does.
func (e *explorer) delay(s Schedule, levels []Level, trace []Step, first, to int) {
	// A further event could come between two delays, and an earlier delay is in no footprint.
	hasEquivalents := len(levels) == 1 && !s.hasDelay()
	later := map[int]*footprint{} // by the place in the buffer of the oldest store that is hidden
	for at := len(trace) - 1; at >= max(first, 1); at-- {
		step := trace[at-1]
		if step.op == shm.Release {
			delete(later, step.buffered-1) // that place had another store before
		}
		if !passesStores(step.op) || step.others&(1<<to) == 0 {
			continue
		}
		for oldest := range step.buffered {
			if e.wanted(levels, step, later[oldest] != nil && hasEquivalents) {
				later[oldest] = e.visitSwitch(s, levels, step.peer, Event{At: at, Action: Delay, To: to, Stores: step.buffered - oldest})
			}
			if f := later[oldest]; f != nil && f.conflicts(step) {
				delete(later, oldest)
			}
		}
	}
}

// visitSwitch visits a schedule with one more event, which switches away from a peer. It returns what the others then do.
func (e *explorer) visitSwitch(s Schedule, levels []Level, peer int, event Event) *footprint {
	f := &footprint{peer: peer, from: event.At, changed: map[shm.Offset]bool{}}
	e.footprints = append(e.footprints, f)
	e.visit(append(s, event), levels[1:])
	e.footprints = e.footprints[:len(e.footprints)-1]
	return f
}

// footprint is what the others do after a peer has been preempted, delayed or stopped.
type footprint struct {
	peer, from int
	changed    map[shm.Offset]bool // for each word that they access, whether they change it
	read       []Extent            // by copies and sleeps
	lost       []Extent            // freed, or overwritten by copies

	hasTaskOfStop bool // a task that begins DuringStop has run
}

func (f *footprint) add(trace []Step) {
	for _, step := range trace[f.from:] {
		if step.peer == f.peer {
			continue
		}
		f.hasTaskOfStop = f.hasTaskOfStop || step.trigger == DuringStop
		if was, seen := f.changed[step.word]; !seen || step.changed && !was {
			f.changed[step.word] = step.changed
		}
		f.read = withExtent(f.read, step.read)
		f.lost = withExtent(withExtent(f.lost, step.freed), step.wrote)
	}
}

func withExtent(set []Extent, e Extent) []Extent {
	if e.Size == 0 || slices.Contains(set, e) {
		return set
	}
	return append(set, e)
}

func (f *footprint) conflicts(step Step) bool {
	hasWord := func(e Extent) bool { return e.contains(step.word) }
	isChanged, isSeen := f.changed[step.word]
	if step.word == 0 || step.freed.Size != 0 || isChanged || slices.ContainsFunc(f.lost, hasWord) {
		return true
	}
	return step.changed && (isSeen || slices.ContainsFunc(f.read, hasWord))
}
