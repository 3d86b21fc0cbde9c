package collective

import (
	"context"
	"sync/atomic"

	"github.com/casement/casement/internal/fault"
)

// turn is a mutex whose waiters can give up. A bare channel would add a quarter
// to the time of a barrier.
type turn struct {
	taken   atomic.Bool
	waiters atomic.Int32
	freed   chan struct{} // has room for one token
}

func (t *turn) take(ctx, life context.Context) error {
	if !t.taken.Swap(true) {
		return nil
	}
	t.waiters.Add(1)
	defer t.waiters.Add(-1)
	for t.taken.Swap(true) {
		select {
		case <-t.freed:
		case <-ctx.Done():
			return ctx.Err()
		case <-life.Done():
			return fault.ErrClosed
		}
	}
	return nil
}

func (t *turn) pass() {
	t.taken.Store(false)
	if t.waiters.Load() > 0 {
		select {
		case t.freed <- struct{}{}:
		default:
		}
	}
}
