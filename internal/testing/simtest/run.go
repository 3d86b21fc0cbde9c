//go:build sim

package simtest

import (
	"flag"
	"fmt"
	"maps"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/casement/casement/internal/testing/sim"
)

var (
	replay  sim.Schedule // nil unless the flag is given
	long    = flag.Bool("sim.long", false, "sample nothing, and try two preemptions in every scenario")
	literal = flag.Bool("sim.literal", false, "also run the schedules that are equivalent to others")
)

func init() { flag.Var(&replay, "sim.replay", "run only this schedule, and log its steps") }

// Suite is a [Subject] or a [Custom].
type Suite interface{ addTo(*runner) }

// Custom is a scenario with no subject and no model. Run makes its own segment and
// peers, calls Race, and checks the outcome.
type Custom struct {
	Name  string
	Small bool // as in a Scenario
	Run   func(*sim.World)
}

func (c Custom) addTo(r *runner) {
	run := func(w *sim.World, _ recoveryMode) { c.Run(w) }
	r.races = append(r.races, race{name: c.Name, small: c.Small, run: run, modes: []recoveryMode{byTicks}})
}

func (sub Subject[H, S]) addTo(r *runner) {
	modes := []recoveryMode{byRecover, byTicks, byReopen}
	if sub.Close != nil {
		modes = append(modes, byRemove)
	}
	for _, sc := range sub.Scenarios {
		run := func(w *sim.World, mode recoveryMode) { sub.runTrial(w, sc, mode) }
		modes := modes
		if sc.Patrolled {
			modes = append(slices.Clip(modes), byPatrol)
		}
		r.races = append(r.races, race{sub.Name + "/" + sc.Name, run, modes, sc.Small, sc.Long})
	}
	r.generators = append(r.generators, generator{sub.Name, sub.drawScenario})
}

// runner is the state of one call of Run.
type runner struct {
	races      []race
	generators []generator
	jobs       int                   // how many have been offered to claimJob
	totals     map[string]sim.Counts // by what was counted
}

// Run puts the suites through the subtests Kill, KillRecoverer, Stop, StopAndKill,
// Preempt, Delay, PreemptAndDelay and Drawn, and prints a "total:" line for each kind of run.
// t must be a top-level test that is not parallel, and should be named TestSim.
func Run(t *testing.T, suites ...Suite) {
	r := &runner{totals: map[string]sim.Counts{}}
	for _, s := range suites {
		s.addTo(r)
	}
	switch {
	case isWorker():
		r.runHere(t)
		r.saveTotals(t)
		return
	case needsOneProcess():
		r.runHere(t)
	default:
		r.runInWorkers(t)
	}
	for _, what := range slices.Sorted(maps.Keys(r.totals)) {
		fmt.Println("total:", describe(what, r.totals[what]))
	}
}

// runHere runs the subtests in this process. It restores the settings that it
// changes, for the sake of the package's other tests.
func (r *runner) runHere(t *testing.T) {
	threads := runtime.GOMAXPROCS(1) // more threads only make unmapping slow
	defer runtime.GOMAXPROCS(threads)
	percent := debug.SetGCPercent(1000)
	defer debug.SetGCPercent(percent)
	t.Run("Kill", r.kill)
	t.Run("KillRecoverer", r.killRecoverer)
	t.Run("Stop", r.stop)
	t.Run("StopAndKill", r.stopAndKill)
	t.Run("Preempt", r.preempt)
	t.Run("Delay", r.delay)
	t.Run("PreemptAndDelay", r.preemptAndDelay)
	t.Run("Drawn", r.drawn)
}

// count logs a subtest's counts, and adds them to the totals.
func (r *runner) count(t *testing.T, what string, c sim.Counts) {
	t.Helper()
	t.Log(describe(what, c))
	r.addTotal(what, c)
}

func (r *runner) addTotal(what string, c sim.Counts) {
	total := r.totals[what]
	total.Points += c.Points
	total.Steps += c.Steps
	r.totals[what] = total
}

// describe gives the text that .ci/run parses to sum the totals.
func describe(what string, c sim.Counts) string {
	if c.Steps > c.Points {
		return fmt.Sprintf("%d %s, standing for %d steps", c.Points, what, c.Steps)
	}
	return fmt.Sprintf("%d %s", c.Points, what)
}

// RunPattern returns the -run pattern for one test and its subtests.
func RunPattern(name string) string { return "^" + strings.ReplaceAll(name, "/", "$/^") + "$" }

// replayCommand returns the command that runs t again under one schedule, from the module's root.
func replayCommand(t *testing.T, s sim.Schedule) string {
	pkg := "."
	if info, ok := debug.ReadBuildInfo(); ok {
		pkg += strings.TrimPrefix(strings.TrimSuffix(info.Path, ".test"), info.Main.Path)
	}
	return fmt.Sprintf("go test -tags sim %s -v -run '%s' -sim.replay %v", pkg, RunPattern(t.Name()), s)
}
