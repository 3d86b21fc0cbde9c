//go:build !sim

package sync

import (
	"context"
	"errors"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/casement/casement/internal/sys"
	env "github.com/casement/casement/internal/testing/testenv"
)

// mortalHost is a host whose peers may die, with a condition to wait for.
type mortalHost struct {
	plainHost
	polls   bool
	deaths  atomic.Uint64
	isReady atomic.Bool
	looks   atomic.Int64
}

func (h *mortalHost) Deaths() uint64 { return h.deaths.Load() }

// await waits through a handle of its own, and counts its looks once it has stopped polling.
func (h *mortalHost) await(ctx context.Context, w Waiter) error {
	w.Queue = NewWaitQueue(context.Background(), h, &h.count)
	w.Queue.Polls = h.polls
	defer w.Done()
	for {
		w.Arm()
		isReady := h.isReady.Load()
		if w.AboutToPark() {
			h.looks.Add(1)
		}
		if isReady {
			return nil
		}
		if err := w.Wait(ctx, 1); err != nil {
			return err
		}
	}
}

func countWatches() (all, watchers int) {
	watches.Lock()
	defer watches.Unlock()
	return len(watches.all), len(watches.watchers)
}

func awaitWatches(t *testing.T, n int) {
	t.Helper()
	env.Eventually(t, "the watches are posted", func() bool {
		all, watchers := countWatches()
		return all == n && (n > 0 || watchers == 0)
	})
}

// withoutTicks makes every leader post a watch, and leaves the ticks to the test. So no time-out hides a lost wake-up.
func withoutTicks(t *testing.T) {
	env.Eventually(t, "the ticks have ended", func() bool {
		watches.Lock()
		defer watches.Unlock()
		wasTicking := watches.isTicking
		watches.isTicking = true
		return !wasTicking
	})
	threadsAsleep.Add(1000)
	t.Cleanup(func() {
		threadsAsleep.Add(-1000)
		awaitWatches(t, 0)
		tickWatches()
	})
}

func leaders(t *testing.T, n int) (hosts []mortalHost, ended func() error) {
	hosts = make([]mortalHost, n)
	ended = env.Together(n, func(i int) error { return hosts[i].await(t.Context(), Waiter{}) })
	awaitWatches(t, n)
	return hosts, ended
}

func TestLeadersShareThreads(t *testing.T) {
	const n = 1000
	if !sys.CanWaitForAny() {
		env.Lacks(t, "futex_waitv", errors.ErrUnsupported)
	}
	withoutTicks(t)
	hosts, ended := leaders(t, n)
	_, watchers := countWatches()
	env.Equal(t, "threads", watchers, n/(sys.MostFutexes-1)+1)
	for i := range hosts {
		hosts[i].isReady.Store(true)
		hosts[i].count.NotifyOne()
	}
	env.OK(t, ended())
}

func TestWatchesWorkOnAnOldKernel(t *testing.T) {
	awaitWatches(t, 0)
	before := sys.CanWaitForAny
	sys.CanWaitForAny = func() bool { return false }
	t.Cleanup(func() { sys.CanWaitForAny = before })
	withoutTicks(t)
	ctx, cancel := context.WithCancel(t.Context())
	hosts, ended := leaders(t, 20)
	cancelled := env.Go(func() error { return new(mortalHost).await(ctx, Waiter{}) })
	awaitWatches(t, 21)
	cancel()
	env.Is(t, cancelled(), context.Canceled)
	for i := range hosts {
		hosts[i].isReady.Store(true)
		hosts[i].count.NotifyOne()
	}
	env.OK(t, ended())
}

func TestFewLeadersLookAtATickAndAllAfterADeath(t *testing.T) {
	const n = 10 * looksPerTick
	withoutTicks(t)
	hosts, ended := leaders(t, n)
	for turn := 1; turn <= 2; turn++ {
		tickWatches()
		looked := 0
		env.Eventually(t, "some have looked", func() bool {
			looked = 0
			for i := range hosts {
				looked += int(min(hosts[i].looks.Load()-1, 1))
			}
			return looked >= turn*looksPerTick
		})
		env.Equal(t, "leaders that have looked", looked, turn*looksPerTick)
	}
	for i := range hosts { // each notifier dies before it notifies
		hosts[i].isReady.Store(true)
		hosts[i].deaths.Add(1)
	}
	tickWatches()
	env.OK(t, ended())
}

func TestLimitEndsASleepOnAWatch(t *testing.T) {
	withoutTicks(t)
	h := new(mortalHost)
	ended := env.Go(func() error { return h.await(t.Context(), Waiter{Limit: MaxSleep + time.Millisecond}) })
	awaitWatches(t, 1)
	h.isReady.Store(true)
	env.OK(t, ended())
}

func TestPollingLeaderNeedsNoTurn(t *testing.T) {
	withoutTicks(t)
	h := &mortalHost{polls: true}
	ended := env.Go(func() error { return h.await(t.Context(), Waiter{}) })
	awaitWatches(t, 1)
	h.isReady.Store(true)
	env.OK(t, ended())
}

func TestHandlesShareALeaderAndLookInTurn(t *testing.T) {
	const n = 100 * looksPerTick
	withoutTicks(t)
	h := new(mortalHost)
	l := lineOf(h, &h.count)
	ended := env.Together(n, func(int) error { return h.await(t.Context(), Waiter{OwnCondition: true}) })
	allFollow := func() bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		following := 0
		for _, b := range l.batches {
			following += int(b.size.Load())
		}
		return following == n-1
	}
	env.Eventually(t, "all but one follow", allFollow)
	awaitWatches(t, 1)
	before := h.looks.Load()
	tickWatches()
	env.Eventually(t, "some have looked", func() bool { return h.looks.Load() > before+1 && allFollow() })
	env.Require(h.looks.Load() <= before+1+looksPerTick, "%d have looked at one tick", h.looks.Load()-before)
	h.isReady.Store(true)
	h.count.Notify()
	env.OK(t, ended())
}

func TestWaitersThatStartTogetherDoNotKeepYielding(t *testing.T) {
	const n = 5000
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	threadYields.resumeAt.Store(0)
	ctx, cancel := context.WithCancel(t.Context())
	hosts, start := make([]mortalHost, n), make(chan struct{})
	ended := env.Together(n, func(i int) error {
		<-start
		return hosts[i].await(ctx, Waiter{Spun: true})
	})
	before := threadYieldCount.Load()
	close(start)
	for i := range hosts {
		env.Eventually(t, "it has stopped yielding", func() bool { return hosts[i].looks.Load() > 0 })
	}
	each := (threadYieldCount.Load() - before) / n
	cancel()
	env.Is(t, ended(), context.Canceled)
	env.Require(each < 40, "each has yielded %d times", each)
}
