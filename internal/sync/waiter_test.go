package sync_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"unsafe"

	"github.com/casement/casement/internal/fault"
	isync "github.com/casement/casement/internal/sync"
	env "github.com/casement/casement/internal/testing/testenv"
)

// host stands in for a segment with one count in it.
type host struct {
	count isync.EventCount
	refs  atomic.Int64
}

func (h *host) Retain() bool   { return h.refs.Add(1) > 0 }
func (h *host) Release()       { h.refs.Add(-1) }
func (h *host) Deaths() uint64 { return 0 }

func (h *host) word() uint64 { return atomic.LoadUint64((*uint64)(unsafe.Pointer(&h.count))) }

func until(ctx context.Context, g *isync.WaitQueue, own bool, ready func() bool) error {
	w := isync.Waiter{Queue: g, OwnCondition: own}
	defer w.Done()
	for {
		if w.Arm(); ready() {
			return nil
		}
		if err := w.Wait(ctx, 1); err != nil {
			return err
		}
	}
}

func never() bool { return false }

func bothWays(t *testing.T, test func(t *testing.T, h *host, own bool)) {
	for name, own := range map[string]bool{"in line": false, "each for itself": true} {
		t.Run(name, func(t *testing.T) {
			h := new(host)
			test(t, h, own)
			env.Equal(t, "references kept", h.refs.Load(), 0)
		})
	}
}

func TestNotifyWritesOnlyForSleepers(t *testing.T) {
	var h host
	h.count.Notify()
	env.Equal(t, "the word", h.word(), 0)

	ctx, cancel := context.WithCancel(t.Context())
	gone := env.Go(func() error { return until(ctx, isync.NewWaitQueue(t.Context(), &h, &h.count), false, never) })
	env.AwaitSleepers(t, 1)
	cancel()
	env.Is(t, gone(), context.Canceled)
	h.count.Notify() // one needless wake-up, as after a sleeper's death
	after := h.word()
	h.count.Notify()
	env.Equal(t, "the word", h.word(), after)
}

// So many sleeps of MaxSleep would outlast the deadline for a hang.
func TestNotifyEndsASleep(t *testing.T) {
	bothWays(t, func(t *testing.T, h *host, own bool) {
		const rounds = 2 * int64(env.Patience/isync.MaxSleep)
		g := isync.NewWaitQueue(t.Context(), h, &h.count)
		var sent, got atomic.Int64
		ended := env.Together(2, func(side int) (err error) {
			for n := int64(1); n <= rounds && err == nil; n++ {
				if side == 0 {
					err = until(t.Context(), g, own, func() bool { return sent.Load() == n })
					got.Store(n)
					continue
				}
				env.Eventually(env.Panicking{}, "it is about to sleep", func() bool { return got.Load() == n-1 && h.refs.Load() != 0 })
				sent.Store(n)
				h.count.Notify()
			}
			return err
		})
		env.OK(t, ended())
	})
}

func TestLostWakeUpOnlyDelays(t *testing.T) {
	bothWays(t, func(t *testing.T, h *host, own bool) {
		const waiters = 20
		g := isync.NewWaitQueue(t.Context(), h, &h.count)
		var ready atomic.Bool
		ended := env.Together(waiters, func(int) error { return until(t.Context(), g, own, ready.Load) })
		env.AwaitSleepers(t, waiters)
		ready.Store(true)
		env.OK(t, ended())
	})
}

func TestEndOfLifeEndsEveryWait(t *testing.T) {
	bothWays(t, func(t *testing.T, h *host, own bool) {
		const waiters = 20
		life, end := context.WithCancel(t.Context())
		g := isync.NewWaitQueue(life, h, &h.count)
		ended := env.Together(waiters, func(int) error {
			if err := until(context.Background(), g, own, never); !errors.Is(err, fault.ErrClosed) {
				return errors.Join(errors.New("want ErrClosed"), err)
			}
			return nil
		})
		env.AwaitSleepers(t, waiters)
		end()
		env.OK(t, ended())
	})
}
