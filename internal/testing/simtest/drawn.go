//go:build sim

package simtest

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/casement/casement/internal/testing/sim"
)

// generator draws the scenarios of one subject.
type generator struct {
	name string
	draw func(*rapid.T) func(*sim.World)
}

// drawn draws programs, and schedules with many preemptions and delays, and some stops and kills.
func (r *runner) drawn(t *testing.T) {
	setDefault(t, "rapid.seed", "1") // so that the runs repeat exactly
	setDefault(t, "rapid.checks", "1000")
	setDefault(t, "rapid.shrinktime", "3s")
	setDefault(t, "rapid.nofailfile", "true")
	for _, g := range r.generators {
		if !r.claimJob() {
			continue
		}
		t.Run(g.name, func(t *testing.T) {
			runs := 0
			rapid.Check(t, func(t *rapid.T) {
				checkDrawn(t, g.draw(t))
				runs++
			})
			r.count(t, "drawn schedules", sim.Counts{Points: runs})
		})
	}
}

// setDefault gives a flag a value until t ends, unless the command line has given it one.
func setDefault(t *testing.T, name, value string) {
	given := false
	flag.Visit(func(f *flag.Flag) { given = given || f.Name == name })
	if given {
		return
	}
	v := flag.Lookup(name).Value
	old := v.String()
	if err := v.Set(value); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = v.Set(old) })
}

// checkDrawn runs a scenario undisturbed, to learn its length, and then under a drawn schedule.
func checkDrawn(t *rapid.T, scenario func(*sim.World)) {
	var schedule sim.Schedule
	undisturbed, err := sim.Run(nil, scenario)
	if err == nil {
		schedule = drawSchedule(t, len(undisturbed))
		_, err = sim.Run(schedule, scenario)
	}
	if err == nil {
		return
	}
	var steps strings.Builder
	if replay != nil {
		_ = sim.Replay(schedule, scenario, func(format string, args ...any) { fmt.Fprintf(&steps, "\n"+format, args...) })
	}
	t.Fatalf("schedule %v (add -sim.replay none to see its steps): %v%s", schedule, err, &steps)
}

func drawSchedule(t *rapid.T, steps int) (s sim.Schedule) {
	// Gaps rather than places, since rapid favours small numbers.
	gaps := rapid.IntRange(1, 2+steps/4)
	actions := rapid.SampledFrom(append(slices.Repeat([]sim.Action{sim.Preempt, sim.Delay}, 6), sim.Stop, sim.Kill, sim.Kill))
	for at := 0; at < steps && len(s) < 60; {
		at += gaps.Draw(t, "gap") + steps/60
		e := sim.Event{At: at, Action: actions.Draw(t, "action"), To: rapid.IntRange(0, 3).Draw(t, "to")}
		if e.Action == sim.Delay {
			e.Stores = sim.MaxSteps // all that its buffer has
		}
		s = append(s, e)
	}
	return s
}

func (sub *Subject[H, S]) drawScenario(t *rapid.T) func(*sim.World) {
	type C = Client[H, S]
	ops := append(slices.Repeat(sub.Random, 2), (*C).Recover, (*C).tick, (*C).Audit, (*C).Trim, (*C).Detach)
	if sub.Close != nil {
		ops = append(ops, (*C).Close)
	}
	if sub.Close != nil && !sub.IsSeveral {
		ops = append(ops, Seq[H, S]((*C).Close, (*C).Remove))
	}
	program := func(label string, least, most int) Op[H, S] {
		var chosen []Op[H, S]
		// A wide range, folded, evens out rapid's liking for small numbers.
		for _, i := range rapid.SliceOfN(rapid.IntRange(0, 16*len(ops)), least, most).Draw(t, label) {
			chosen = append(chosen, ops[i%len(ops)])
		}
		return Seq(chosen...)
	}
	sc := Scenario[H, S]{Cold: rapid.Bool().Draw(t, "cold") && !sub.IsSeveral, Full: rapid.IntRange(0, 7).Draw(t, "full") == 3}
	for range rapid.IntRange(2, 4).Draw(t, "peers") {
		sc.Before = append(sc.Before, program("before", 0, 4))
		sc.Race = append(sc.Race, program("race", 2, 6))
	}
	mode := rapid.SampledFrom([]recoveryMode{byTicks, byRecover, byReopen}).Draw(t, "recovery mode")
	return func(w *sim.World) { sub.runTrial(w, sc, mode) }
}
