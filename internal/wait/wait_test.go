package wait_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"unsafe"

	"github.com/casement/casement/internal/fault"
	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/wait"
)

// host stands in for a segment with one signal in it.
type host struct {
	signal wait.Signal
	refs   atomic.Int64
}

func (h *host) Retain() bool   { return h.refs.Add(1) > 0 }
func (h *host) Release()       { h.refs.Add(-1) }
func (h *host) Deaths() uint64 { return 0 }

func (h *host) word() uint64 { return atomic.LoadUint64((*uint64)(unsafe.Pointer(&h.signal))) }

func until(ctx context.Context, g *wait.Gate, own bool, ready func() bool) error {
	w := wait.Waiter{Gate: g, Own: own}
	defer w.Done()
	for {
		if w.Arm(); ready() {
			return nil
		}
		if err := w.Pause(ctx, 1); err != nil {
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
	h.signal.Notify()
	env.Equal(t, "the word", h.word(), 0)

	ctx, cancel := context.WithCancel(t.Context())
	gone := env.Go(func() error { return until(ctx, wait.NewGate(t.Context(), &h, &h.signal), false, never) })
	env.AwaitSleepers(t, 1)
	cancel()
	env.Is(t, gone(), context.Canceled)
	h.signal.Notify() // one needless wake-up, as after a sleeper's death
	after := h.word()
	h.signal.Notify()
	env.Equal(t, "the word", h.word(), after)
}

// So many sleeps of MaxSleep would outlast the deadline for a hang.
func TestNotifyEndsASleep(t *testing.T) {
	bothWays(t, func(t *testing.T, h *host, own bool) {
		const rounds = 2 * int64(env.Patience/wait.MaxSleep)
		g := wait.NewGate(t.Context(), h, &h.signal)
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
				h.signal.Notify()
			}
			return err
		})
		env.OK(t, ended())
	})
}

func TestLostWakeUpOnlyDelays(t *testing.T) {
	bothWays(t, func(t *testing.T, h *host, own bool) {
		const waiters = 20
		g := wait.NewGate(t.Context(), h, &h.signal)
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
		g := wait.NewGate(life, h, &h.signal)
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
