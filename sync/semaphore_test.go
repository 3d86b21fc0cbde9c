package sync_test

import (
	"context"
	"errors"
	"io/fs"
	"math"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"github.com/casement/casement/internal/object"
	isync "github.com/casement/casement/internal/sync"
	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/sync"
)

func semaphoreIn(s *segment.Segment, n int) *sync.Semaphore {
	return env.Must(sync.OpenSemaphore(s, "gpu", n))
}

// takeAll takes permits until none is left.
func takeAll(m *sync.Semaphore) (permits []*sync.Permit) {
	for p := env.Must(m.TryAcquire()); p != nil; p = env.Must(m.TryAcquire()) {
		permits = append(permits, p)
	}
	return permits
}

// heldOf returns the number of permits that are held, and the number that there are.
func heldOf(s *segment.Segment) [2]int {
	objects := env.Must(s.QuickStats()).Objects
	o := objects[slices.IndexFunc(objects, func(o segment.ObjectStats) bool { return o.Kind == "semaphore" })]
	return [2]int{o.Len, o.Limit}
}

// starvingIn returns a function that reports whether some waiter has set the hint.
func starvingIn(s *segment.Segment) func() bool {
	const eventCountAt = 24
	var count *isync.EventCount
	env.Check(object.Of(s).Directory.Use(object.Spec{Name: "gpu"}, func(e object.Entry) error {
		count = (*isync.EventCount)(unsafe.Add(s.Base(), e.Body(0)+eventCountAt))
		return nil
	}))
	return func() bool { return count.Hint() != 0 }
}

func TestSemaphoreRefusesBadInput(t *testing.T) {
	s := testseg.New(t, env.MiB)
	for _, n := range []int{-1, 65537, math.MaxInt, math.MinInt} {
		env.Is(t, env.Err(sync.OpenSemaphore(s, "gpu", n)), fs.ErrInvalid, `semaphore "gpu"`, "65536")
	}
	env.Is(t, env.Err(sync.OpenSemaphore(s, "gpu", 0)), fs.ErrNotExist, "at least 1")
	env.Is(t, env.Err(sync.OpenSemaphore(s, "", 1)), fs.ErrInvalid, "name")
	env.Is(t, sync.RemoveSemaphore(s, "gpu"), fs.ErrNotExist)
	env.Equal(t, "objects made", len(testseg.Rest(t, s).Objects), 0)
	viewOf(s)
	env.Is(t, env.Err(sync.OpenSemaphore(s, "state", 1)), segment.ErrTypeMismatch, "value")

	m := semaphoreIn(s, 1)
	env.Is(t, sync.RemoveSemaphore(s, "gpu"), segment.ErrBusy)
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	env.Equal(t, "Acquire with an ended context", env.Err(m.Acquire(ended)), context.Canceled)
	first := env.Must(m.TryAcquire())
	env.Is(t, env.Must(m.TryAcquire()).Release(), fs.ErrInvalid, "no permit")
	env.Is(t, new(sync.Permit).Release(), fs.ErrInvalid, "no permit")
	env.OK(t, first.Release())
	env.Must(m.TryAcquire())
	env.Is(t, first.Release(), fs.ErrInvalid, "already")
	env.Equal(t, "the next holder's permit", heldOf(s), [2]int{1, 1})
}

func TestClosingFreesOnlyTheHandlesPermits(t *testing.T) {
	for _, what := range []string{"handle", "segment"} {
		t.Run(what, func(t *testing.T) {
			s := testseg.New(t, env.MiB)
			other := map[string]*segment.Segment{"handle": s, "segment": testseg.Attach(t, s)}[what]
			stays, goes := semaphoreIn(s, 3), semaphoreIn(other, 0)
			kept, lost := env.Must(stays.TryAcquire()), takeAll(goes)
			waits := env.Together(5, func(int) error {
				env.Is(env.Panicking{}, env.Err(goes.Acquire(context.Background())), segment.ErrClosed)
				return nil
			})
			env.Eventually(t, "a waiter is starving", starvingIn(s))
			env.OK(t, map[string]func() error{"handle": goes.Close, "segment": other.Close}[what]())
			env.Equal(t, "permits freed", len(takeAll(stays)), 2)
			env.OK(t, waits())
			for _, err := range []error{lost[0].Release(), env.Err(goes.TryAcquire()), env.Err(goes.Acquire(t.Context())), goes.Close()} {
				env.Is(t, err, segment.ErrClosed)
			}
			env.Equal(t, "permits held", heldOf(s), [2]int{3, 3})
			env.OK(t, kept.Release())
		})
	}
}

func TestOpenChangesTheNumberOfPermits(t *testing.T) {
	s := testseg.New(t, 4*env.MiB)
	m, admin := semaphoreIn(s, 4), testseg.Attach(t, s)
	permits := takeAll(m)
	semaphoreIn(admin, 2)
	semaphoreIn(admin, 0)
	env.Equal(t, "after lowering", heldOf(s), [2]int{4, 2})
	for _, p := range permits[:2] {
		env.OK(t, p.Release())
		env.Equal(t, "permits while two or more are held", len(takeAll(m)), 0)
	}
	env.OK(t, permits[2].Release())
	env.Equal(t, "permits once one is held", len(takeAll(m)), 1)

	waits := env.Together(3, func(int) error { return env.Err(m.Acquire(env.Context(t))) })
	env.Eventually(t, "a waiter is starving", starvingIn(s))
	semaphoreIn(admin, 5)
	env.OK(t, waits())
	for n := 6; n < 100; n++ {
		env.OK(t, semaphoreIn(admin, n).Close())
		env.Equal(t, "permits gained", len(takeAll(m)), 1)
	}
	semaphoreIn(admin, 65536)
	env.Equal(t, "permits gained at the most", len(takeAll(m)), 65536-99)
	testseg.Rest(t, s, admin)
	env.OK(t, errors.Join(m.Close(), admin.Close(), sync.RemoveSemaphore(s, "gpu")))
	env.Equal(t, "bytes in use", testseg.Rest(t, s).Used, 0)
}

// crowd has goroutines in three attachments take turns with some permits, and returns the most that held one at once.
func crowd(t *testing.T, s *segment.Segment, goroutines int, before func(), take func(*sync.Semaphore) (*sync.Permit, error)) int64 {
	handles := []*sync.Semaphore{semaphoreIn(s, 0), semaphoreIn(testseg.Attach(t, s), 0), semaphoreIn(testseg.Attach(t, s), 0)}
	before()
	var holders atomic.Int64
	most := make([]int64, goroutines)
	env.OK(t, env.Together(goroutines, func(i int) error {
		for turn := range env.Scale(40_000, 8000) / goroutines {
			p, err := take(handles[i%3])
			if err != nil {
				return err
			}
			most[i] = max(most[i], holders.Add(1))
			if turn%4 == 0 {
				runtime.Gosched()
			}
			holders.Add(-1)
			if err := p.Release(); err != nil { // as for a permit that is nil
				return err
			}
		}
		return nil
	})())
	env.Equal(t, "permits left held", heldOf(s)[0], 0)
	return slices.Max(most)
}

func TestHundredsShareASemaphoreInAFullSegment(t *testing.T) {
	s, ctx := testseg.New(t, env.MiB), env.Context(t)
	semaphoreIn(s, 3)
	fill := func() { testseg.Fill(t, s) }
	most := crowd(t, s, 500, fill, func(m *sync.Semaphore) (*sync.Permit, error) { return m.Acquire(ctx) })
	env.Equal(t, "the most holders", most, 3)
	env.Is(t, env.Err(sync.OpenSemaphore(s, "gpu", 1000)), segment.ErrNoSpace)
	env.Equal(t, "after a failure to grow", heldOf(s), [2]int{0, 3})
	semaphoreIn(s, 1)
	env.Equal(t, "after lowering", heldOf(s), [2]int{0, 1})
}

func TestTryAcquireNeverFailsWhileAPermitIsFree(t *testing.T) {
	s := testseg.New(t, env.MiB)
	semaphoreIn(s, 6)
	crowd(t, s, 6, func() {}, (*sync.Semaphore).TryAcquire)
}

func TestOnePermitOrdersPlainMemory(t *testing.T) {
	v, _ := views(t)
	handles := []*sync.Semaphore{semaphoreIn(v.s, 1), semaphoreIn(v.s, 1)}
	plain := 0
	env.OK(t, env.Together(4, func(i int) error {
		for range increments {
			p := env.Must(handles[i%2].Acquire(context.Background()))
			plain++
			env.Check(p.Release())
		}
		return nil
	})())
	env.Equal(t, "increments", plain, 4*increments)
}

var permitHolder = env.NewRole("permit holder", func([]string) {
	m := semaphoreIn(testseg.Inherited(0), 0)
	env.Must(m.Acquire(context.Background()))
	env.Say("holds", 1+len(takeAll(m)))
	env.Await()
})

func TestADeathFreesPermitsAndAStopDoesNot(t *testing.T) {
	s := testseg.New(t, env.MiB)
	m := semaphoreIn(s, 3)
	holder := permitHolder.Start(t, s).Expect("holds 3")
	holder.Stop()
	env.Equal(t, "a stopped holder's permits", len(takeAll(m)), 0)
	holder.Kill()
	env.Equal(t, "a dead holder's, at once", len(takeAll(m)), 3)
	env.OK(t, m.Close())

	holder = permitHolder.Start(t, s).Expect("holds 3")
	waits := env.Together(3, func(int) error { return env.Err(semaphoreIn(testseg.Attach(t, s), 0).Acquire(env.Context(t))) })
	env.Eventually(t, "a waiter is starving", starvingIn(s))
	holder.Kill()
	env.OK(t, waits())
	env.Equal(t, "permits held", heldOf(s), [2]int{3, 3})
}

func TestAStoppedOrDeadWaiterKeepsNobodyFromAPermit(t *testing.T) {
	takes := map[string]func(*sync.Semaphore) (*sync.Permit, error){
		"Acquire":    func(m *sync.Semaphore) (*sync.Permit, error) { return m.Acquire(env.Context(t)) },
		"TryAcquire": (*sync.Semaphore).TryAcquire,
	}
	for fate, befall := range map[string]func(*env.Child){"stopped": (*env.Child).Stop, "killed": (*env.Child).Kill} {
		for call, take := range takes {
			t.Run(fate+"/"+call, func(t *testing.T) {
				s := testseg.New(t, env.MiB)
				m, isStarving := semaphoreIn(s, 1), starvingIn(s)
				p := env.Must(m.TryAcquire())
				waiter := permitHolder.Start(t, s)
				env.Eventually(t, "the waiter is starving", isStarving)
				befall(waiter)
				env.OK(t, p.Release())
				began := time.Now()
				env.OK(t, env.Must(take(m)).Release())
				env.Equal(t, "it has first given way", time.Since(began) >= isync.StarvationTime, true) // no load can shorten that
				env.Equal(t, "a hint is left", isStarving(), false)
			})
		}
	}
}

func TestACancelledAcquireTakesNothingAndClearsItsHint(t *testing.T) {
	s := testseg.New(t, env.MiB)
	m, isStarving := semaphoreIn(s, 1), starvingIn(s)
	p := env.Must(m.TryAcquire())
	ctx, cancel := context.WithCancel(t.Context())
	ended := env.Go(func() error { return env.Err(m.Acquire(ctx)) })
	env.Eventually(t, "the waiter is starving", isStarving)
	cancel()
	env.Equal(t, "error", ended(), context.Canceled)
	env.Equal(t, "a hint is left", isStarving(), false)
	env.OK(t, p.Release())
	env.Equal(t, "permits held", heldOf(s), [2]int{0, 1})
}

// permitRetaker is the retaker of a semaphore. Its argument names the call that it uses.
var permitRetaker = env.NewRole("permit retaker", func(args []string) {
	v := viewOf(testseg.Inherited(0))
	m := semaphoreIn(v.s, 0)
	take := func() (*sync.Permit, error) { return m.Acquire(context.Background()) }
	if args[0] == "TryAcquire" {
		take = m.TryAcquire
	}
	for v.counter.Load() >= 0 {
		p := env.Must(take())
		if p == nil {
			runtime.Gosched()
			continue
		}
		v.counter.Add(1)
		for began := time.Now(); time.Since(began) < 200*time.Microsecond; {
			continue
		}
		env.Check(p.Release())
	}
})

// A waiter is starving after five turns.
func TestAcquireGetsItsTurn(t *testing.T) {
	const rounds, most = 21, 200
	for _, call := range []string{"Acquire", "TryAcquire"} {
		t.Run("beside "+call, func(t *testing.T) {
			v, _ := views(t)
			m := semaphoreIn(v.s, 2)
			env.Must(m.TryAcquire())
			defer permitRetaker.Start(t, v.s, call).Wait()
			defer v.counter.Store(-1 << 62)
			var missed []int64
			for range rounds {
				last := v.counter.Load()
				env.Eventually(t, "the rival has the permit", func() bool { return v.counter.Load() > last })
				before := v.counter.Load()
				p := env.Must(m.Acquire(env.Context(t)))
				missed = append(missed, v.counter.Load()-before)
				env.OK(t, p.Release())
			}
			slices.Sort(missed)
			if missed[rounds/2] > most {
				t.Errorf("the rival's turns during each wait: %v", missed)
			}
		})
	}
}

// permitChurner takes and releases permits, and changes their number between 2 and 5, until it is killed.
var permitChurner = env.NewRole("permit churner", func([]string) {
	v := viewOf(testseg.Inherited(0))
	m := semaphoreIn(v.s, 0)
	for {
		p := env.Must(m.Acquire(context.Background()))
		if turn := v.counter.Add(1); turn%16 == 0 {
			env.Check(semaphoreIn(v.s, 2+int(turn/16%4)).Close())
		}
		env.Check(p.Release())
	}
})

func TestKillsAtRandomLoseNoPermit(t *testing.T) {
	v, _ := views(t)
	m := semaphoreIn(v.s, 2)
	var churners [4]*env.Child
	for i := range env.Scale(60, 12) {
		if old := churners[i%4]; old != nil {
			old.Kill()
		}
		churners[i%4] = permitChurner.Start(t, v.s)
		last := v.counter.Load()
		env.Eventually(t, "the churners go on", func() bool { return v.counter.Load() > last+1000 })
	}
	for _, c := range churners {
		c.Kill()
	}
	semaphoreIn(v.s, 5)
	env.Equal(t, "permits", len(takeAll(m)), 5)
	testseg.Rest(t, v.s)
}
