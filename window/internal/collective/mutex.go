package collective

import (
	"context"
	"sync/atomic"

	"github.com/casement/casement/internal/fault"
)

// cancelMutex is a mutex whose waiters can give up. A bare channel would add a quarter
// to the time of a barrier.
type cancelMutex struct {
	locked   atomic.Bool
	waiters  atomic.Int32
	unlocked chan struct{} // holds one token, which wakes a waiter
}

func (m *cancelMutex) lock(ctx, life context.Context) error {
	if !m.locked.Swap(true) {
		return nil
	}
	m.waiters.Add(1)
	defer m.waiters.Add(-1)
	for m.locked.Swap(true) {
		select {
		case <-m.unlocked:
		case <-ctx.Done():
			return ctx.Err()
		case <-life.Done():
			return fault.ErrClosed
		}
	}
	return nil
}

func (m *cancelMutex) unlock() {
	m.locked.Store(false)
	if m.waiters.Load() > 0 {
		select {
		case m.unlocked <- struct{}{}:
		default:
		}
	}
}
