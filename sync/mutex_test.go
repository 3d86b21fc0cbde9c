package sync_test

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/segment"
)

// try returns TryLock's locked and ownerDied.
func (v view) try() [2]bool {
	locked, ownerDied, err := v.mutex.TryLock(v.s)
	env.Check(err)
	return [2]bool{locked, ownerDied}
}

var refused, taken, takenOver = [2]bool{}, [2]bool{true, false}, [2]bool{true, true}

func (v view) eventCount() *atomic.Uint64 { return &(*[2]atomic.Uint64)(unsafe.Pointer(&v.mutex))[1] }

func (v view) hasHint() bool { return v.eventCount().Load()>>32 != 0 }

var locker = env.NewRole("locker", func([]string) {
	v := viewOf(testseg.Inherited(0))
	env.Must(v.mutex.Lock(context.Background(), v.s))
	env.Say("locked")
	env.Await()
})

func TestTryLock(t *testing.T) {
	a, b := views(t)
	env.Equal(t, "a free mutex", a.try(), taken)
	env.Equal(t, "our own", a.try(), refused)
	env.Equal(t, "another's", b.try(), refused)
	env.OK(t, a.mutex.Unlock(a.s))
	env.Equal(t, "an unlocked one", b.try(), taken)

	if !env.InMemory { // where all attachments have one address
		_, _, err := b.mutex.TryLock(a.s)
		env.Is(t, err, fs.ErrInvalid)
	}
	mutex := &b.mutex // Go reads the struct, to test for nil, and Close unmaps that
	env.OK(t, b.s.Close())
	_, _, err := mutex.TryLock(b.s)
	env.Is(t, err, segment.ErrClosed)
	env.Equal(t, "a closed attachment's", a.try(), takenOver)
}

func TestTryLockTakesOverFromTheDeadOnly(t *testing.T) {
	v, _ := views(t)
	owner := locker.Start(t, v.s).Expect("locked")
	owner.Stop()
	env.Equal(t, "a stopped process's", v.try(), refused)
	owner.Kill()
	env.Equal(t, "a dead one's", v.try(), takenOver)
	env.OK(t, v.mutex.Unlock(v.s))
	env.Equal(t, "the next time", v.try(), taken)
}

// retake holds the mutex for 200 µs at a time, and counts its turns, until the counter is negative.
func (v view) retake() error {
	for {
		env.Must(v.mutex.Lock(context.Background(), v.s))
		turns := v.counter.Add(1)
		for began := time.Now(); time.Since(began) < 200*time.Microsecond; {
			continue
		}
		err := v.mutex.Unlock(v.s)
		if err != nil || turns < 0 {
			return err
		}
	}
}

var retaker = env.NewRole("retaker", func([]string) { env.Check(viewOf(testseg.Inherited(0)).retake()) })

// A waiter is starving after five turns. Without the hint it sits out thousands.
func TestWaiterGetsItsTurn(t *testing.T) {
	const rounds, most = 21, 200
	for _, rival := range []string{"process", "goroutine"} {
		t.Run(rival, func(t *testing.T) {
			v, _ := views(t)
			if rival == "process" {
				defer retaker.Start(t, v.s).Wait()
			} else {
				ended := env.Go(v.retake)
				defer func() { env.OK(t, ended()) }()
			}
			defer v.counter.Store(-1 << 62)
			var missed []int64
			for range rounds {
				last := v.counter.Load()
				env.Eventually(t, "the rival has the mutex", func() bool { return v.counter.Load() > last })
				before := v.counter.Load()
				env.Must(v.mutex.Lock(t.Context(), v.s))
				missed = append(missed, v.counter.Load()-before)
				env.OK(t, v.mutex.Unlock(v.s))
			}
			slices.Sort(missed)
			if missed[rounds/2] > most {
				t.Errorf("the rival's turns during each wait: %v", missed)
			}
		})
	}
}

func TestHintOfAStoppedOrDeadWaiterIsClearedByOneLock(t *testing.T) {
	for fate, befall := range map[string]func(*env.Child){"stopped": (*env.Child).Stop, "killed": (*env.Child).Kill} {
		t.Run(fate, func(t *testing.T) {
			v, _ := views(t)
			env.Equal(t, "TryLock", v.try(), taken)
			waiter := locker.Start(t, v.s)
			env.Eventually(t, "the waiter is starving", v.hasHint)
			befall(waiter)
			env.OK(t, v.mutex.Unlock(v.s))
			env.Equal(t, "TryLock beside the hint", v.try(), taken)
			env.OK(t, v.mutex.Unlock(v.s))
			env.Equal(t, "ownerDied", env.Must(v.mutex.Lock(env.Context(t), v.s)), false)
			env.Equal(t, "a hint is left", v.hasHint(), false)
		})
	}
}

func TestCancelledWaiterClearsItsHint(t *testing.T) {
	a, b := views(t)
	env.Equal(t, "TryLock", a.try(), taken)
	ctx, cancel := context.WithCancel(t.Context())
	ended := env.Go(func() error { return env.Err(b.mutex.Lock(ctx, b.s)) })
	env.Eventually(t, "the waiter is starving", a.hasHint)
	cancel()
	env.Is(t, ended(), context.Canceled)
	env.Equal(t, "a hint is left", a.hasHint(), false)
}

func TestCarryIntoTheHintIsHarmless(t *testing.T) {
	a, b := views(t)
	a.eventCount().Store(1<<32 - 1)
	env.Equal(t, "TryLock", a.try(), taken)
	env.OK(t, a.mutex.Unlock(a.s))
	env.Equal(t, "the carry is a hint", a.hasHint(), true)
	env.OK(t, errors.Join(env.Err(b.mutex.Lock(env.Context(t), b.s)), b.mutex.Unlock(b.s)))
	env.Equal(t, "a hint is left", a.hasHint(), false)
}
