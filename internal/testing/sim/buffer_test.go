//go:build sim

package sim_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/sys"
	"github.com/casement/casement/internal/testing/sim"
)

var x, y, spare = &words[0], &words[1], &words[2]

// race runs each program as a peer, and returns what they have returned.
func race(w *sim.World, programs ...func() uint64) string {
	reset()
	results := make([]uint64, len(programs))
	for i, program := range programs {
		w.Peer("p").Go(sim.AtOnce, func() { results[i] = program() })
	}
	w.Race()
	return fmt.Sprint(results)
}

// requireOutcomes compares the outcomes under all schedules of up to two of the actions with those wanted, which are sorted.
func requireOutcomes(t *testing.T, actions []sim.Action, want []string, programs ...func() uint64) {
	t.Helper()
	seen := map[string]bool{}
	for _, first := range actions {
		for _, second := range actions {
			sweep := sim.Sweep{Levels: []sim.Level{{Action: first}, {Action: second}}}
			if _, failure := sweep.Run(func(w *sim.World) { seen[race(w, programs...)] = true }); failure != nil {
				t.Fatal(failure)
			}
		}
	}
	if diff := cmp.Diff(want, slices.Sorted(maps.Keys(seen))); diff != "" {
		t.Error(diff)
	}
}

var preemptAndDelay = []sim.Action{sim.Preempt, sim.Delay}

// storeBuffering is the litmus test of that name: each peer sets its own word, and reads the other's.
func storeBuffering(set func(*shm.Counter)) []func() uint64 {
	return []func() uint64{
		func() uint64 { set(x); return y.Load() },
		func() uint64 { set(y); return x.Load() },
	}
}

func release(word *shm.Counter) { word.StoreRelease(1) }

func TestLoadPassesOnlyAReleaseStoreThatIsDelayed(t *testing.T) {
	consistent := []string{"[0 1]", "[1 0]", "[1 1]"}
	requireOutcomes(t, preemptAndDelay, append([]string{"[0 0]"}, consistent...), storeBuffering(release)...)
	requireOutcomes(t, []sim.Action{sim.Preempt}, consistent, storeBuffering(release)...)
	for name, set := range map[string]func(*shm.Counter){
		"store":       func(word *shm.Counter) { word.Store(1) },
		"fence":       func(word *shm.Counter) { release(word); shm.Fence() },
		"failed CAS":  func(word *shm.Counter) { release(word); spare.CompareAndSwap(1, 2) },
		"system call": func(word *shm.Counter) { release(word); sys.FutexWake(spare.Futex()) },
	} {
		t.Run(name, func(t *testing.T) { requireOutcomes(t, preemptAndDelay, consistent, storeBuffering(set)...) })
	}
}

func TestDelayedStoresLandInOrder(t *testing.T) {
	requireOutcomes(t, []sim.Action{sim.Delay}, []string{"[0 0]", "[0 11]", "[0 1]", "[1 0]"},
		func() uint64 { release(x); release(y); return spare.Load() },
		func() uint64 { spare.Store(1); return 10*y.Load() + x.Load() })
}

func TestDelayedPeerSeesItsOwnStoresAndTheyLandLast(t *testing.T) {
	var got string
	_, err := sim.Run(sim.Schedule{{At: 3, Action: sim.Delay, To: 1, Stores: 2}}, func(w *sim.World) {
		got = race(w,
			func() uint64 { x.StoreRelease(1); x.StoreRelease(2); return 10*x.Load() + x.Load() },
			func() uint64 { return x.Swap(7) })
	})
	if err != nil || got != "[22 0]" || x.Load() != 2 {
		t.Errorf("they have read %s, and left %d (%v)", got, x.Load(), err)
	}
}

func TestStoresOfAPeerThatIsSwitchedOutLand(t *testing.T) {
	for action, want := range map[sim.Action]string{sim.Kill: "[0 1]", sim.Stop: "[0 1]", sim.Preempt: "[0 1]", sim.Delay: "[0 0]"} {
		event := sim.Event{At: 2, Action: action, To: 1}
		if action == sim.Delay {
			event.Stores = 1
		}
		var got string
		_, err := sim.Run(sim.Schedule{event}, func(w *sim.World) {
			got = race(w, func() uint64 { release(x); return y.Load() + y.Load() }, x.Load)
		})
		if err != nil || got != want {
			t.Errorf("%v: they have read %s, not %s (%v)", event, got, want, err)
		}
	}
}

func TestStoresLandWhenADelayedPeerIsKilled(t *testing.T) {
	var before, after uint64
	_, err := sim.Run(sim.Schedule{{At: 2, Action: sim.Delay, To: 1, Stores: 1}}, func(w *sim.World) {
		reset()
		victim := w.Peer("victim")
		victim.Go(sim.AtOnce, func() { release(x); y.Load() })
		w.Peer("killer").Go(sim.AtOnce, func() {
			before = x.Load()
			victim.Kill()
			after = x.Load()
		})
		w.Race()
	})
	if err != nil || before != 0 || after != 1 {
		t.Errorf("the word was %d before the kill, and %d after it (%v)", before, after, err)
	}
}

func TestDelayIsReplayed(t *testing.T) {
	bothMiss := func(w *sim.World) {
		if race(w, storeBuffering(release)...) == "[0 0]" {
			w.Failf("both miss")
		}
	}
	_, failure := sim.Sweep{Levels: []sim.Level{{Action: sim.Delay}}}.Run(bothMiss)
	if failure == nil {
		t.Fatal("no schedule lets a load pass a store")
	}
	var parsed sim.Schedule
	if err := parsed.Set(failure.Schedule.String()); err != nil {
		t.Fatal(err)
	}
	if err := sim.Replay(parsed, bothMiss, t.Logf); err == nil || err.Error() != "both miss" {
		t.Errorf("replaying %v: %v", parsed, err)
	}
}

func TestStoresStayHiddenFromATaskThatBeginsDuringAStop(t *testing.T) {
	var seen []uint64
	_, err := sim.Run(sim.Schedule{{At: 2, Action: sim.Delay, To: 1, Stores: 1}}, func(w *sim.World) {
		reset()
		look := func() { seen = append(seen, x.Load()) }
		w.Peer("delayed").Go(sim.AtOnce, func() { release(x); y.Load(); look() })
		w.Peer("rival").Go(sim.AtOnce, look)
		w.Peer("churner").Go(sim.DuringStop, look)
		w.Race()
	})
	if err != nil || !slices.Equal(seen, []uint64{0, 0, 1}) {
		t.Errorf("they have seen %v (%v)", seen, err)
	}
}
