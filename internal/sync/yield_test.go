//go:build !sim

package sync

import (
	"context"
	"errors"
	"runtime"
	"sync/atomic"
	"testing"
	"time"
)

func TestBreaker(t *testing.T) {
	const slow, quick = time.Millisecond, time.Microsecond
	b, clock := yieldBackoff{slow: slow}, uptime(0)
	// yield returns for how long the yieldBackoff then suspends yields, and waits that out.
	yield := func(took time.Duration) (suspended time.Duration) {
		b.record(clock, took)
		for clock += took; !b.allows(clock); clock += slow {
			suspended += slow
		}
		return suspended
	}
	for i, want := range []time.Duration{0, 64 * slow, 512 * slow, 1024 * slow, 1024 * slow} {
		yield(quick)
		if got := yield(slow); got != want {
			t.Errorf("slow yield %d suspends for %v, want %v", i, got, want)
		}
	}
	for range quickToForget {
		yield(quick)
	}
	if got := yield(time.Hour); got != 0 {
		t.Errorf("one slow yield on an idle machine suspends for %v", got)
	}
	began := clock
	b.record(began, slow)
	b.record(began, slow)
	if !b.allows(began + 65*slow) {
		t.Error("one delay, seen by two goroutines, has counted twice")
	}
}

func TestYieldThreadRunsOtherGoroutines(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	threadYields.resumeAt.Store(0)
	runQueue.askedAt.Store(int64(-time.Hour))
	var ran atomic.Bool
	go ran.Store(true)
	for range 2 { // the scheduler now and then resumes the yielder first
		new(Waiter).yieldThread(now())
	}
	if !ran.Load() {
		t.Error("a runnable goroutine has not run")
	}
}

type plainHost struct{ count EventCount }

func (*plainHost) Retain() bool   { return true }
func (*plainHost) Release()       {}
func (*plainHost) Deaths() uint64 { return 0 }

// busyQueue suspends both kinds of yield until the test ends.
func busyQueue(t *testing.T) *WaitQueue {
	for _, b := range []*yieldBackoff{&coreYields, &threadYields} {
		b.wariness.Store(quickToForget)
		b.resumeAt.Store(int64(now() + time.Hour))
		t.Cleanup(func() { b.resumeAt.Store(0) })
	}
	runQueue.foundAt.Store(0)
	h := new(plainHost)
	return NewWaitQueue(t.Context(), h, &h.count)
}

func pausesBeforeParking(t *testing.T, q *WaitQueue) (n int) {
	w := Waiter{Queue: q, Spun: true}
	defer w.Done()
	for ; !w.AboutToPark(); n++ {
		if err := w.Wait(t.Context(), 1); err != nil {
			t.Fatal(err)
		}
	}
	return n
}

func TestOnABusyMachineOnlyAStreamYields(t *testing.T) {
	q := busyQueue(t)
	for run, want := range map[int]int{1: 1, 100_000: yields + 1} {
		q.NoteRun(run)
		if got := pausesBeforeParking(t, q); got != want {
			t.Errorf("after a run of %d a waiter waits %d times before it parks, want %d", run, got, want)
		}
	}
}

func TestASleepInsteadOfYieldingCanBeCancelled(t *testing.T) {
	q := busyQueue(t)
	q.lastSleep = 0
	ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
	defer cancel()
	w := Waiter{Queue: q, Spun: true}
	defer w.Done()
	var err error
	for err == nil {
		w.Arm()
		err = w.Wait(ctx, 1)
	}
	if !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("the wait ended with %v", err)
	}
}
