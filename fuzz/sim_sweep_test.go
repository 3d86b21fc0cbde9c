//go:build sim

package fuzz_test

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/casement/casement/internal/testing/sim"
)

var (
	replay  sim.Schedule
	long    = flag.Bool("sim.long", false, "sample nothing, and try two preemptions in every scenario")
	literal = flag.Bool("sim.literal", false, "also run the schedules that are equivalent to others")
)

// race is a scenario of any subject.
type race struct {
	name       string
	play       func(*sim.World, aftermath)
	aftermaths []aftermath
	small      bool
}

// drawer draws the scenarios of one subject.
type drawer struct {
	name string
	draw func(*rapid.T) func(*sim.World)
}

var (
	races   []race
	drawers []drawer
)

// join puts a subject through every test in this file.
func join[H any, S comparable](sub subject[H, S]) bool {
	aftermaths := []aftermath{recovered, ticked, reopened}
	if sub.close != nil {
		aftermaths = append(aftermaths, removed)
	}
	for _, sc := range sub.scenarios {
		play := func(w *sim.World, after aftermath) { sub.play(w, sc, after) }
		races = append(races, race{sub.name + "/" + sc.name, play, aftermaths, sc.small})
	}
	drawers = append(drawers, drawer{sub.name, sub.draw})
	return true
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

// exactly returns the -run pattern for one test.
func exactly(name string) string { return "^" + strings.ReplaceAll(name, "/", "$/^") + "$" }

func sweep(t *testing.T, r race, after aftermath, what string, levels ...sim.Level) {
	if !slices.Contains(r.aftermaths, after) || !claim() {
		return
	}
	t.Run(r.name+"/"+string(after), func(t *testing.T) {
		scenario := func(w *sim.World) { r.play(w, after) }
		if replay != nil {
			if err := sim.Replay(replay, scenario, func(format string, args ...any) { fmt.Printf(format+"\n", args...) }); err != nil {
				t.Fatal(err)
			}
			return
		}
		counts, failure := sim.Sweep{Levels: levels, Literal: *literal}.Run(scenario)
		if failure != nil {
			t.Fatalf("%v\nreplay: go test -tags sim ./fuzz/ -run '%s' -sim.replay %v", failure, exactly(t.Name()), failure.Schedule)
		}
		if levels[len(levels)-1].Action == sim.Preempt {
			counts = sim.Counts{Points: counts.Runs}
		}
		count(t, what, counts)
	})
}

// TestKill kills each peer at each of its steps, with each aftermath.
func TestKill(t *testing.T) {
	for _, r := range races {
		for _, after := range r.aftermaths {
			if after == ticked || !testing.Short() {
				sweep(t, r, after, "kill points", sim.Level{Action: sim.Kill})
			}
		}
	}
}

// TestKillRecoverer follows each kill with a kill of the recoverer at each of its steps.
func TestKillRecoverer(t *testing.T) {
	const what = "recoverer kill points"
	second := sim.Level{Action: sim.Kill, Rescuer: true}
	for _, r := range races {
		sweep(t, r, recovered, what, sim.Level{Action: sim.Kill, OneIn: oneIn(1, 40)}, second)
		sweep(t, r, reopened, what, sim.Level{Action: sim.Kill, OneIn: oneIn(40, 400)}, second)
	}
}

// TestStop stops each peer at each of its steps, while the others finish and churn.
func TestStop(t *testing.T) {
	for _, r := range races {
		sweep(t, r, ticked, "stop points", sim.Level{Action: sim.Stop, OneIn: oneIn(1, 8)})
	}
}

// TestStopAndKill has a peer recover while another is in mid-call, and the other way round.
func TestStopAndKill(t *testing.T) {
	const what = "schedules with a stop and a kill"
	sample := oneIn(15, 50)
	for _, r := range races {
		sweep(t, r, recovered, what, sim.Level{Action: sim.Stop, OneIn: sample}, sim.Level{Action: sim.Kill, OneIn: sample})
		sweep(t, r, reopened, what, sim.Level{Action: sim.Kill, OneIn: sample}, sim.Level{Action: sim.Stop, OneIn: sample, Rescuer: true})
	}
}

// TestPreempt runs every schedule with up to two preemptions, or one in a large scenario.
func TestPreempt(t *testing.T) {
	once := sim.Level{Action: sim.Preempt}
	for _, r := range races {
		if *long || r.small && !testing.Short() {
			sweep(t, r, ticked, "schedules with up to two preemptions", once, once)
		} else {
			sweep(t, r, ticked, "schedules with up to one preemption", once)
		}
	}
}

// TestDrawn draws programs, and schedules with many preemptions and some stops and kills.
func TestDrawn(t *testing.T) {
	for _, d := range drawers {
		if !claim() {
			continue
		}
		t.Run(d.name, func(t *testing.T) {
			runs := 0
			rapid.Check(t, func(t *rapid.T) {
				scenario := d.draw(t)
				var schedule sim.Schedule
				undisturbed, err := sim.Run(nil, scenario)
				if err == nil {
					schedule = drawSchedule(t, len(undisturbed))
					_, err = sim.Run(schedule, scenario)
				}
				if err != nil {
					var steps strings.Builder
					if replay != nil {
						_ = sim.Replay(schedule, scenario, func(format string, args ...any) { fmt.Fprintf(&steps, "\n"+format, args...) })
					}
					t.Fatalf("schedule %v (add -sim.replay none to see its steps): %v%s", schedule, err, &steps)
				}
				runs++
			})
			count(t, "drawn schedules", sim.Counts{Points: runs})
		})
	}
}

func drawSchedule(t *rapid.T, steps int) (s sim.Schedule) {
	// Gaps rather than places, since rapid favours small numbers.
	gaps := rapid.IntRange(1, 2+steps/4)
	actions := rapid.SampledFrom(append(slices.Repeat([]sim.Action{sim.Preempt}, 12), sim.Stop, sim.Kill, sim.Kill))
	for at := 0; at < steps && len(s) < 60; {
		at += gaps.Draw(t, "gap") + steps/60
		s = append(s, sim.Event{At: at, Action: actions.Draw(t, "action"), To: rapid.IntRange(0, 3).Draw(t, "to")})
	}
	return s
}

func (sub *subject[H, S]) draw(t *rapid.T) func(*sim.World) {
	type C = client[H, S]
	ops := append(slices.Repeat(sub.random, 2), (*C).recover, (*C).tick, (*C).audit, (*C).detach)
	if sub.close != nil {
		ops = append(ops, (*C).close, seq[H, S]((*C).close, (*C).remove))
	}
	program := func(label string, least, most int) op[H, S] {
		var chosen []op[H, S]
		for _, i := range rapid.SliceOfN(rapid.IntRange(0, 16*len(ops)), least, most).Draw(t, label) {
			chosen = append(chosen, ops[i%len(ops)])
		}
		return seq(chosen...)
	}
	sc := scenario[H, S]{cold: rapid.Bool().Draw(t, "cold"), full: rapid.IntRange(0, 7).Draw(t, "full") == 3}
	for range rapid.IntRange(2, 4).Draw(t, "peers") {
		sc.before, sc.race = append(sc.before, program("before", 0, 4)), append(sc.race, program("race", 2, 6))
	}
	after := rapid.SampledFrom([]aftermath{ticked, recovered, reopened}).Draw(t, "aftermath")
	return func(w *sim.World) { sub.play(w, sc, after) }
}
