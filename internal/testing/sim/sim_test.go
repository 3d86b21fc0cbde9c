//go:build sim

package sim_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/sys"
	"github.com/casement/casement/internal/testing/sim"
	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/segment"
)

// words are global, so that they have the same addresses in every run.
var words [4]shm.Counter

func reset() {
	for i := range words {
		words[i].Store(0)
	}
}

func TestKilledPeerRunsNoFurther(t *testing.T) {
	for at, want := range []uint64{0, 1, 3, 7} {
		_, err := sim.Run(sim.Schedule{{At: at, Action: sim.Kill}}, func(w *sim.World) {
			reset()
			w.Peer("victim").Go(sim.AtOnce, func() {
				defer words[0].Add(4)
				words[0].Add(1)
				words[0].Add(2)
			})
			w.Race()
		})
		if got := words[0].Load(); err != nil || got != want {
			t.Errorf("killed before step %d: the word is %d, not %d (%v)", at, got, want, err)
		}
	}
}

func TestOnlyTheKilledLoseTheirLocks(t *testing.T) {
	for action, want := range map[sim.Action]bool{sim.Kill: false, sim.Stop: true} {
		_, err := sim.Run(sim.Schedule{{Action: action}}, func(w *sim.World) {
			must := func(err error) {
				if err != nil {
					w.Failf("%v", err)
				}
			}
			victim, watcher := w.Peer("victim"), w.Peer("watcher")
			var a, b *segment.Segment
			var err error
			victim.Do(func() { a, err = segment.Anonymous(4 << 20) })
			must(err)
			f, err := a.File()
			must(err)
			defer f.Close()
			watcher.Do(func() { b, err = segment.FromFile(f) })
			must(err)
			victim.Go(sim.AtOnce, func() {})
			alive := !want
			watcher.Go(sim.AtOnce, func() {
				must(b.Recover())
				stats, err := b.Stats()
				must(err)
				alive = len(stats.Peers) == 2
			})
			w.Race()
			if alive != want {
				w.Failf("alive is %t", alive)
			}
		})
		if err != nil {
			t.Errorf("%v: %v", sim.Event{Action: action}, err)
		}
	}
}

func TestFailureReplays(t *testing.T) {
	lostUpdate := func(w *sim.World) {
		reset()
		for range 2 {
			w.Peer("adder").Go(sim.AtOnce, func() { words[0].Store(words[0].Load() + 1) })
		}
		w.Race()
		if words[0].Load() != 2 {
			w.Failf("lost")
		}
	}
	_, failure := sim.Sweep{Levels: []sim.Level{{Action: sim.Preempt}}}.Run(lostUpdate)
	if failure == nil {
		t.Fatal("no schedule loses an update")
	}
	var parsed sim.Schedule
	if err := parsed.Set(failure.Schedule.String()); err != nil {
		t.Fatal(err)
	}
	if err := sim.Replay(parsed, lostUpdate, t.Logf); err == nil || err.Error() != "lost" {
		t.Errorf("replaying %v: %v", parsed, err)
	}
	for _, bad := range []string{"", "1", "x:kill", "1:kill:2", "1:preempt", "1:preempt:-1", "1:", "1:delay:1", "1:delay:1:-1", "1:preempt:1:1"} {
		if parsed.Set(bad) == nil {
			t.Errorf("%q is taken for a schedule", bad)
		}
	}
}

func TestSpinningAndPanicsFail(t *testing.T) {
	for want, task := range map[string]func(){
		"steps in one call": func() {
			for words[0].Load() == 0 {
				shm.Spin(1)
			}
		},
		"panic: oops": func() { panic("oops") },
	} {
		_, err := sim.Run(nil, func(w *sim.World) {
			reset()
			w.Peer("a").Go(sim.AtOnce, task)
			w.Race()
		})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestSleeperTimesOutUnlessWoken(t *testing.T) {
	for _, wake := range []bool{false, true} {
		timedOut := false
		_, err := sim.Run(nil, func(w *sim.World) {
			reset()
			sleeper := w.Peer("sleeper")
			sleeper.TimedOut = func() { timedOut = true }
			sleeper.Go(sim.AtOnce, func() { sys.FutexWait(words[0].Futex(), 0, 0) })
			w.Peer("waker").Go(sim.AtOnce, func() {
				if wake {
					sys.FutexWake(words[0].Futex())
				}
			})
			w.Race()
		})
		if err != nil || timedOut == wake {
			t.Errorf("woken %t: timed out %t, %v", wake, timedOut, err)
		}
	}
}

// The schedules that a sweep leaves out must have no outcome of their own.
func TestSweepLosesNoOutcome(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		programs := rapid.SliceOfN(rapid.SliceOfN(rapid.IntRange(0, instructions*len(words)-1), 1, 5), 2, 3).Draw(t, "programs")
		actions := rapid.SampledFrom([][2]sim.Action{
			{sim.Preempt, sim.Preempt}, {sim.Kill, sim.Kill}, {sim.Stop, sim.Kill}, {sim.Kill, sim.Stop},
			{sim.Preempt, sim.Delay}, {sim.Delay, sim.Preempt}, {sim.Delay, sim.Delay},
		}).Draw(t, "actions")
		outcomes := func(literal bool) map[string]bool {
			seen := map[string]bool{}
			sweep := sim.Sweep{Levels: []sim.Level{{Action: actions[0]}, {Action: actions[1]}}, Literal: literal}
			if _, failure := sweep.Run(func(w *sim.World) { seen[interpret(w, programs)] = true }); failure != nil {
				t.Fatal(failure)
			}
			return seen
		}
		if diff := cmp.Diff(outcomes(true), outcomes(false)); diff != "" {
			t.Fatal(diff)
		}
	})
}

// The second peer's step names no word. The first peer's access to that word must still be tried on both sides of it.
func TestSweepSeesWhatCopiesAndSleepsTouch(t *testing.T) {
	const at, size = 64, 4096
	type party func(word *shm.Counter, bytes []byte, outcome *uint64)
	store := func(word *shm.Counter, _ []byte, _ *uint64) { word.Store(1) }
	for name, parties := range map[string][2]party{
		"a copy to the word": {
			func(word *shm.Counter, _ []byte, outcome *uint64) { *outcome = word.Load() },
			func(_ *shm.Counter, bytes []byte, _ *uint64) { shm.Copy(bytes, []byte{1}) },
		},
		"a copy from the word": {store, func(_ *shm.Counter, bytes []byte, outcome *uint64) {
			var copied [1]byte
			shm.Copy(copied[:], bytes)
			*outcome = uint64(copied[0])
		}},
		"a sleep on the word": {store, func(word *shm.Counter, _ []byte, _ *uint64) { sys.FutexWait(word.Futex(), 0, 0) }},
	} {
		seen := map[uint64]bool{}
		_, failure := sim.Sweep{Levels: []sim.Level{{Action: sim.Stop}}}.Run(func(w *sim.World) {
			file := env.Must(sys.CreateAnonymous())
			defer file.Close()
			env.Check(file.Commit(0, size))
			var outcome uint64
			for _, party := range parties {
				p := w.Peer("p")
				p.TimedOut = func() { outcome = 1 }
				var m shm.Memory
				p.Do(func() { m = env.Must(file.Map(0, size)) })
				p.Go(sim.AtOnce, func() { party(shm.At[shm.Counter](m, at), m.Bytes(at, 1), &outcome) })
			}
			w.Race()
			seen[outcome] = true
		})
		if failure != nil || len(seen) != 2 {
			t.Errorf("%s: the outcomes are %v, and the failure is %v", name, seen, failure)
		}
	}
}

// instructions is how many interpret knows. Loads and release stores have two each, so that they often meet.
const instructions = 6

// interpret races programs whose every step depends on all that they have read. It
// returns the words, and what the programs that were not killed have read.
func interpret(w *sim.World, programs [][]int) (outcome string) {
	reset()
	reads := make([]uint64, len(programs))
	for i, program := range programs {
		p := w.Peer("p")
		p.Killed = func() { reads[i] = 0 }
		p.Go(sim.AtOnce, func() {
			for _, instruction := range program {
				word := &words[(uint64(instruction/instructions)+reads[i])%uint64(len(words))]
				switch instruction % instructions {
				case 0, 4:
					reads[i] = 7*reads[i] + word.Load()
				case 1:
					word.Store(reads[i] + uint64(i))
				case 2:
					if word.CompareAndSwap(0, uint64(i+1)) {
						reads[i]++
					}
				case 3, 5:
					word.StoreRelease(reads[i] + uint64(i) + 1)
				}
			}
		})
	}
	w.Race()
	for i := range words {
		outcome += fmt.Sprint(words[i].Load(), " ")
	}
	return fmt.Sprint(outcome, reads)
}

func TestSweepMovesTheClockBetweenAnyTwoReadings(t *testing.T) {
	seen := map[[2]time.Duration]bool{}
	sweep := sim.Sweep{Levels: []sim.Level{{Action: sim.Preempt}, {Action: sim.Preempt}}}
	_, failure := sweep.Run(func(w *sim.World) {
		w.Peer("reader").Go(sim.AtOnce, func() {
			seen[[2]time.Duration{shm.Now().Sub(sim.Epoch), shm.Now().Sub(sim.Epoch)}] = true
		})
		w.Peer("mover").Go(sim.AtOnce, func() {
			w.MoveClock(2)
			w.MoveClock(-3)
		})
		w.Race()
	})
	want := map[[2]time.Duration]bool{{0, 0}: true, {0, 2}: true, {0, -1}: true, {2, 2}: true, {2, -1}: true, {-1, -1}: true}
	if diff := cmp.Diff(want, seen); failure != nil || diff != "" {
		t.Fatal(failure, diff)
	}
}
