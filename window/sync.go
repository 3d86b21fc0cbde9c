package window

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"runtime"
	"sync/atomic"

	"github.com/casement/casement/window/internal/collective"
	"github.com/casement/casement/window/internal/node"
	"github.com/casement/casement/window/internal/rma"
)

// Flush completes this rank's puts and accumulates to a rank. It is a full memory
// barrier, so it publishes plain stores too. It waits for a round trip if any of
// them went to another process.
func (w *Window) Flush(ctx context.Context, rank int) error {
	// Adding zero is the memory barrier. See node.FastPath.
	if uint64(rank)|atomic.AddUint64(w.slowFlush, 0) < atomic.LoadUint64(w.fastFlushRanks) {
		return nil
	}
	return w.flushSlow(ctx, rank)
}

func (w *Window) flushSlow(ctx context.Context, rank int) error {
	rma.Fence()
	node.RaceSync()
	if part, ok := w.region.Index(rank); ok && w.region.Watched(part).Load() == 0 {
		runtime.KeepAlive(w)
		return nil
	}
	err := w.check(rank)
	if _, part, ok := w.mapped(rank); ok {
		w.region.NotifyChange(part)
	} else if err == nil {
		err = w.g.job.Client.Flush(ctx, w.target(rank).Server)
	}
	return w.fail("Flush", rank, err)
}

// FlushAll is Flush for every rank.
func (w *Window) FlushAll(ctx context.Context) error {
	if err := w.publish(); err != nil {
		return w.wrap("FlushAll", err)
	}
	return w.wrap("FlushAll", w.g.job.Client.FlushAll(ctx))
}

// publish makes plain stores visible, and wakes the ranks that wait for them.
func (w *Window) publish() error {
	rma.Fence()
	node.RaceSync()
	for part := range w.region.Parts() {
		w.region.NotifyChange(part)
	}
	return w.err()
}

// Fence is FlushAll and a barrier: what any rank stored or put before it is
// visible to all after it. It is collective.
func (w *Window) Fence(ctx context.Context) error {
	if err := w.publish(); err != nil {
		return w.wrap("Fence", err)
	}
	return w.wrap("Fence", w.g.synchronize(ctx, w.g.call(collective.Fence, w.id, 0)))
}

// WaitUntil waits until ready accepts the int64 at disp in this rank's own part, and
// returns that value. What the value's writer had completed before is then visible. A put,
// an atomic operation or a flush wakes the call at once; a bare store is noticed within
// about 100 ms. WaitUntil cannot know whose write it awaits, so only ctx, Free or Close
// ends a wait for a rank that has died.
func (w *Window) WaitUntil(ctx context.Context, disp int64, ready func(int64) bool) (int64, error) {
	rma.Fence()
	mem, _, _ := w.mapped(w.g.rank)
	words, err := rma.Words(mem, disp, rma.WordSize)
	if ready == nil {
		err = fmt.Errorf("there is no condition: %w", fs.ErrInvalid)
	}
	if err == nil {
		var v int64
		v, err = w.region.Await(ctx, w.life, &words[0], disp, ready)
		if err == nil {
			return v, nil
		}
	}
	return 0, w.wrap("WaitUntil", cmp.Or(context.Cause(w.life), err))
}

// Lock waits for the exclusive lock on a rank's part, which is held exactly if err
// is nil. It excludes other holders, on any node or in this process, and nothing
// else: operations need no lock. It works also when that rank has died.
//
// A lock whose holder dies or closes its group passes on. If the holder had it exclusively,
// ownerDied is true for everyone who takes the lock until the next Unlock, as the data may
// be half changed. The lock of a stopped process is never taken away.
func (w *Window) Lock(ctx context.Context, rank int) (ownerDied bool, err error) {
	ownerDied, err = w.lock(ctx, rank, false)
	return ownerDied, w.fail("Lock", rank, err)
}

// RLock is Lock for any number of holders at once. As with [sync.RWMutex], it
// waits behind a Lock that is waiting, so a holder must not call it again.
func (w *Window) RLock(ctx context.Context, rank int) (ownerDied bool, err error) {
	ownerDied, err = w.lock(ctx, rank, true)
	return ownerDied, w.fail("RLock", rank, err)
}

func (w *Window) lock(ctx context.Context, rank int, shared bool) (ownerDied bool, err error) {
	if err := cmp.Or(w.check(rank), ctx.Err()); err != nil {
		return false, err
	}
	t, hold := w.lockTarget(rank), node.Hold{Rank: w.g.job.Rank, Shared: shared}
	if t.Server != w.leader {
		ownerDied, err = w.g.job.Client.Lock(ctx, t, shared)
		node.RaceSync()
		return ownerDied, cmp.Or(w.err(), err)
	}
	ownerDied, err = w.region.Lock(ctx, w.life, t.Part, hold)
	if err == nil && !w.live() { // too late for Close to have given it up
		w.region.Abandon(hold.Rank)
	}
	return ownerDied, cmp.Or(context.Cause(w.life), err)
}

// Unlock completes this rank's puts, as FlushAll does, and then releases the lock that any
// of its goroutines took. It waits for a round trip for each of the two steps that involves
// another process. It takes no context, so that it can be deferred.
func (w *Window) Unlock(rank int) error { return w.fail("Unlock", rank, w.unlock(rank, false)) }

// RUnlock is Unlock for RLock.
func (w *Window) RUnlock(rank int) error { return w.fail("RUnlock", rank, w.unlock(rank, true)) }

func (w *Window) unlock(rank int, shared bool) error {
	if err := w.check(rank); err != nil {
		return err
	}
	node.RaceSync()
	failure, t := w.g.job.Client.FlushAll(w.life), w.lockTarget(rank)
	if t.Server != w.leader {
		return cmp.Or(w.g.job.Client.Unlock(w.life, t, shared), failure)
	}
	defer w.region.NotifyChange(t.Part)
	return cmp.Or(w.region.Unlock(t.Part, node.Hold{Rank: w.g.job.Rank, Shared: shared}), failure)
}
