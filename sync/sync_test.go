package sync_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os/exec"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/offptr"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/sync"
)

func TestMain(m *testing.M) { env.Main(m) }

type state struct {
	mutex   sync.Mutex
	event   sync.Event
	plain   int
	counter atomic.Int64
}

// view is the state through one attachment.
type view struct {
	*state
	s *segment.Segment
}

func viewOf(s *segment.Segment) view {
	return view{env.Must(offptr.Named[state](s, "state", nil)).Deref(s), s}
}

func views(t *testing.T) (a, b view) {
	s := testseg.New(t, env.MiB)
	return viewOf(s), viewOf(testseg.Attach(t, s))
}

const increments = 2000

func (v view) increment(goroutines int) error {
	return env.Together(goroutines, func(int) error {
		for i := range increments {
			died, err := v.mutex.Lock(context.Background(), v.s)
			if died || err != nil {
				return errors.Join(errors.New("nobody died, and nothing was closed"), err)
			}
			n := v.plain
			if i%64 == 0 {
				runtime.Gosched()
			}
			v.plain = n + 1
			env.Check(v.mutex.Unlock(v.s))
		}
		return nil
	})()
}

var incrementer = env.NewRole("incrementer", func([]string) {
	v := viewOf(testseg.Inherited(0))
	env.Say("ready")
	env.Check(v.increment(4))
})

func TestMutexExcludesGoroutines(t *testing.T) {
	a, b := views(t)
	other := env.Go(func() error { return b.increment(8) })
	env.OK(t, errors.Join(a.increment(8), other()))
	env.Equal(t, "count", a.plain, 16*increments)
}

func TestMutexExcludesProcesses(t *testing.T) {
	v, _ := views(t)
	env.Must(v.mutex.Lock(t.Context(), v.s))
	first, second := incrementer.Start(t, v.s).Expect("ready"), incrementer.Start(t, v.s).Expect("ready")
	env.OK(t, errors.Join(v.mutex.Unlock(v.s), v.increment(4)))
	first.Wait()
	second.Wait()
	env.Equal(t, "count", v.plain, 12*increments)
}

func TestOnlyTheOwningAttachmentUnlocks(t *testing.T) {
	a, b := views(t)
	env.Is(t, a.mutex.Unlock(a.s), sync.ErrNotOwner)
	env.Must(a.mutex.Lock(t.Context(), a.s))
	env.Is(t, b.mutex.Unlock(b.s), sync.ErrNotOwner)
	env.OK(t, env.Go(func() error { return a.mutex.Unlock(a.s) })())
	env.Is(t, a.mutex.Unlock(a.s), sync.ErrNotOwner)
}

func TestFailedLockHoldsNothing(t *testing.T) {
	a, b := views(t)
	env.Must(a.mutex.Lock(t.Context(), a.s))
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Millisecond)
	defer cancel()
	env.Equal(t, "error", env.Err(a.mutex.Lock(ctx, a.s)), context.DeadlineExceeded) // it is not recursive
	env.OK(t, a.mutex.Unlock(a.s))
	env.Equal(t, "error", env.Err(a.mutex.Lock(ctx, a.s)), context.DeadlineExceeded)
	env.Equal(t, "ownerDied", env.Must(b.mutex.Lock(env.Context(t), b.s)), false)
}

func TestExactlyOneWaiterIsTold(t *testing.T) {
	const waiters = 8
	a, b := views(t)
	env.Must(a.mutex.Lock(t.Context(), a.s))
	sides := []view{b, viewOf(testseg.Attach(t, b.s))}
	var told atomic.Int32
	ended := env.Together(waiters, func(i int) error {
		v := sides[i%2]
		if env.Must(v.mutex.Lock(t.Context(), v.s)) {
			told.Add(1)
		}
		return v.mutex.Unlock(v.s)
	})
	env.AwaitSleepers(t, waiters)
	env.OK(t, errors.Join(a.s.Close(), ended()))
	env.Equal(t, "waiters told", told.Load(), 1)
}

func TestSuccessorInTheOwnersPlaceIsNotTheOwner(t *testing.T) {
	a, b := views(t)
	for range 3 {
		env.Must(a.mutex.Lock(env.Context(t), a.s))
		env.OK(t, a.s.Close())
		a = viewOf(testseg.Attach(t, b.s))
		env.Is(t, a.mutex.Unlock(a.s), sync.ErrNotOwner)
	}
	env.Equal(t, "ownerDied", env.Must(a.mutex.Lock(env.Context(t), a.s)), true)
}

func TestOutsideTheSegmentIsRefused(t *testing.T) {
	a, b := views(t)
	if env.InMemory { // where all attachments of a segment have one address
		b, _ = views(t)
	}
	for _, stray := range []*state{new(state), b.state} {
		env.Is(t, env.Err(stray.mutex.Lock(t.Context(), a.s)), fs.ErrInvalid, "mapping")
		env.Is(t, stray.mutex.Unlock(a.s), fs.ErrInvalid)
		env.Is(t, stray.event.Wait(t.Context(), a.s, func() bool { return true }), fs.ErrInvalid)
		stray.event.Notify(a.s)
	}
}

// Each waiter wants another value of the counter. If wake-ups were lost, the bounded sleeps would
// add up to more than the deadline for a hang.
func TestEventWakesEachForItsOwnCondition(t *testing.T) {
	const players, rounds = 6, 300
	a, b := views(t)
	env.OK(t, env.Together(players, func(i int) error {
		v := []view{a, b}[i/3]
		for n := range rounds {
			mine := int64(n*players + i)
			if err := v.event.Wait(t.Context(), v.s, func() bool { return v.counter.Load() == mine }); err != nil {
				return err
			}
			for end := time.Now().Add(200 * time.Microsecond); time.Now().Before(end); { // let the others fall asleep
				runtime.Gosched()
			}
			v.counter.Add(1)
			v.event.Notify(v.s)
		}
		return nil
	})())
}

func TestEventSurvivesAMissingNotify(t *testing.T) {
	const waiters = 100
	a, b := views(t)
	ended := env.Together(waiters, func(int) error {
		return a.event.Wait(t.Context(), a.s, func() bool { return a.counter.Load() == 1 })
	})
	env.AwaitSleepers(t, waiters)
	b.counter.Store(1)
	env.OK(t, ended())
}

// A waiter that has timed out a few times sleeps in another way, which is cheaper when idle.
// It must still look now and then, and must leave no thread asleep that keeps the mapping.
func TestLongIdleWaiterStillLooksAndLetsGo(t *testing.T) {
	for _, end := range []string{"no Notify", "cancel", "Close"} {
		t.Run(end, func(t *testing.T) {
			v, _ := views(t)
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			var looks atomic.Int64
			ended := env.Go(func() error {
				return v.event.Wait(ctx, v.s, func() bool {
					looks.Add(1)
					return v.counter.Load() == 1
				})
			})
			env.AwaitSleepers(t, 1)
			idle := looks.Load() + 3
			env.Eventually(t, "it has looked three more times", func() bool { return looks.Load() >= idle })
			switch end {
			case "no Notify":
				v.counter.Store(1)
				env.OK(t, errors.Join(ended(), v.s.Close()))
			case "cancel":
				cancel()
				env.Is(t, ended(), context.Canceled)
				env.OK(t, v.s.Close())
			case "Close":
				env.OK(t, v.s.Close())
				env.Is(t, ended(), segment.ErrClosed)
			}
			env.Eventually(t, "it is unmapped", func() bool { return v.s.Base() == nil })
		})
	}
}

func TestEventOutlivesTheWaiterThatSlept(t *testing.T) {
	v, _ := views(t)
	ctx, cancel := context.WithCancel(t.Context())
	ready := func() bool { return v.counter.Load() == 1 }
	first := env.Go(func() error { return v.event.Wait(ctx, v.s, ready) })
	env.AwaitSleepers(t, 1)
	second := env.Go(func() error { return v.event.Wait(t.Context(), v.s, ready) })
	env.AwaitSleepers(t, 2)
	cancel()
	env.Equal(t, "error", first(), context.Canceled)
	env.AwaitSleepers(t, 1) // the second has become the leader
	v.counter.Store(1)
	v.event.Notify(v.s)
	env.OK(t, second())
}

func TestPanicInReadyLeavesNothingHeld(t *testing.T) {
	v, _ := views(t)
	looks := 0
	env.Panics(t, "ready", func() {
		_ = v.event.Wait(t.Context(), v.s, func() bool {
			looks++
			if looks == 3 {
				panic("mine")
			}
			return false
		})
	})
	env.OK(t, v.s.Close())
	env.Eventually(t, "it is unmapped", func() bool { return v.s.Base() == nil })
}

//go:noinline
func noFence() {}

// Each side stores its flag and then loads the other's. With a fence between, at least one
// sees the other. That proves something only on a machine that would reorder the two, so
// every other round has no fence, and the test goes on until many of those were reordered.
func TestFenceOrdersAStoreBeforeALoad(t *testing.T) {
	const enough = 20 // a Fence that did nothing would escape so many once in a million runs
	if testing.Short() || env.Race {
		t.Skip("it needs the processor's own stores, with no emulator or race detector between")
	}
	barriers, reordered := [2]func(){sync.Fence, noFence}, 0
	for deadline := time.Now().Add(env.Patience); reordered < enough; {
		if time.Now().After(deadline) {
			env.Lacks(t, "two cores that reorder", fmt.Errorf("without a fence, only %d rounds were reordered", reordered))
		}
		counts := storeThenLoad(t, barriers)
		env.Equal(t, "rounds in which both loads passed the fence", counts[0], 0)
		reordered += counts[1]
	}
}

// storeThenLoad uses the barriers by turns, and counts for each the rounds in which neither side saw the other.
func storeThenLoad(t *testing.T, barriers [2]func()) (reordered [2]int) {
	type flag struct {
		set, saw uint64
		_        [14]uint64 // cache lines of its own
	}
	s := testseg.New(t, env.MiB) // which the race detector does not watch
	rounds := env.Must(offptr.MakeSlice[[2]flag](s, 2000)).Deref(s)
	var arrived atomic.Int64
	env.OK(t, env.Together(2, func(me int) error {
		defer env.PinToCore(me)()
		for i := range rounds {
			mine, theirs := &rounds[i][me], &rounds[i][1-me]
			mine.saw = theirs.set // with their line cached here, their store is slow and our load fast
			arrived.Add(1)
			for spins := 0; arrived.Load() < int64(2*(i+1)) && spins < 100_000; { // the other may have no core
				spins++
			}
			mine.set = 1
			barriers[i%2]()
			mine.saw = theirs.set
		}
		return nil
	})())
	for i, r := range rounds {
		if r[0].saw == 0 && r[1].saw == 0 {
			reordered[i%2]++
		}
	}
	return reordered
}

func TestSizesAreTheFormats(t *testing.T) {
	env.Equal(t, "sizes", [2]uintptr{unsafe.Sizeof(sync.Mutex{}), unsafe.Sizeof(sync.Event{})}, [2]uintptr{16, 8})
}

func TestVetReportsACopy(t *testing.T) {
	if _, err := exec.LookPath("go"); err != nil || testing.Short() {
		t.Skip("runs the go command")
	}
	out, _ := exec.Command("go", "vet", "-copylocks", "./testdata/copies").CombinedOutput()
	for _, name := range []string{"copyMutex", "copyEvent", "copyAtomic"} {
		if !strings.Contains(string(out), name+" passes lock by value") {
			t.Errorf("go vet does not report %s:\n%s", name, out)
		}
	}
}
