package node

import (
	"context"
	"runtime"
	"sync/atomic"

	isync "github.com/casement/casement/internal/sync"
	"github.com/casement/casement/window/internal/rma"
)

// A member that is about to sleep on a word of its part says which word, and what value it last saw
// there. Then it looks once more. A writer writes, and then wakes the member if the watched word no
// longer has that value. So either the member sees the write, or the writer sees the watch. Writes
// to other words make no system call.

// watch says which word of a part has waiters: zero for none, else its displacement
// plus one, or several if there is more than one waiter.
type watch uint64

const several = ^watch(0)

// NotifyChange wakes the goroutines that wait for a change in part i.
func (r *Region) NotifyChange(i int) {
	c := &r.controls[i]
	if c.watched.Load() == 0 {
		return
	}
	mem, _ := r.Part(i)
	if word := rma.Word(mem, int64(c.watched.Load()-1)); word == nil || uint64(word.Load()) != c.seen.Load() {
		c.changed.Notify()
	}
	runtime.KeepAlive(r)
}

// Await waits until ready accepts word, which is at disp in our own part. It gives
// up when either context ends, and life must be the same in every call.
func (r *Region) Await(ctx, life context.Context, word *atomic.Int64, disp int64, ready func(int64) bool) (int64, error) {
	c := &r.controls[r.arena.self]
	r.mu.Lock()
	if r.waitQueue == nil {
		r.waitQueue = r.mapping.newWaitQueue(life, &c.changed)
	}
	w := isync.Waiter{Queue: r.waitQueue, OwnCondition: true}
	r.mu.Unlock()
	defer w.Done()
	for {
		v := word.Load()
		if r.Enabled() && ready(v) {
			RaceSync()
			return v, nil
		}
		if w.AboutToPark() {
			return r.sleepUntil(ctx, &w, word, disp, v, ready)
		}
		if err := w.Wait(ctx, 1); err != nil {
			return 0, err
		}
	}
}

// sleepUntil is the rest of Await, once spinning has failed. ready has just refused v.
func (r *Region) sleepUntil(
	ctx context.Context, w *isync.Waiter, word *atomic.Int64, disp, v int64, ready func(int64) bool,
) (int64, error) {
	c := &r.controls[r.arena.self]
	r.watch(c, watch(disp+1))
	defer r.unwatch(c)
	for {
		c.seen.Store(uint64(v))
		w.Arm()
		if word.Load() == v || ctx.Err() != nil {
			if err := w.Wait(ctx, 1); err != nil {
				return 0, err
			}
		}
		v = word.Load()
		if r.Enabled() && ready(v) {
			RaceSync()
			return v, nil
		}
	}
}

func (r *Region) watch(c *control, w watch) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.slowFlushSet {
		for i := range r.controls {
			atomic.StoreUint64(&r.controls[i].slowFlush, ^uint64(0))
		}
		r.slowFlushSet = true
	}
	r.watchers++
	if r.watchers > 1 {
		w = several
	}
	c.watched.Store(w)
}

func (r *Region) unwatch(c *control) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.watchers--
	if r.watchers == 0 {
		c.watched.Store(0)
	}
}
