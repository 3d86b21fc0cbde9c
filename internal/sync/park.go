package sync

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/sys"
)

// park sleeps once, as a follower or as the leader.
func (w *Waiter) park(ctx context.Context) error {
	q := w.Queue
	if !q.host.Retain() {
		return fault.ErrClosed
	}
	defer q.host.Release()
	if !w.leading {
		w.leading = q.follow(ctx, w.armed)
	}
	if !w.leading {
		return q.ended(ctx)
	}
	q.endStaleBatches()
	w.sleep(ctx)
	q.endStaleBatches()
	q.endOldestBatch()
	w.sleptAsLead = true
	if w.OwnCondition && (!w.timedOut || q.inLine.Load() > 0) {
		w.resign() // our look may take long, and meanwhile nobody would watch for the followers
	}
	err := q.ended(ctx)
	if err != nil && !w.timedOut {
		sys.FutexWakeOne(q.count.word.Futex()) // we may have taken NotifyOne's wake-up, and will not look
	}
	return err
}

// sleep is the leader's sleep. It chooses among a futex wait, a watch and a channel.
func (w *Waiter) sleep(ctx context.Context) {
	q := w.Queue
	if shm.Simulated {
		if w.Limit == 0 || w.Limit >= MaxSleep { // the scheduler would take a time-out for a lost wake-up
			q.futexWait(ctx, uint32(w.armed), MaxSleep)
		}
		return
	}
	if q.pace != nil {
		w.sleepInProcess(ctx)
		return
	}
	began, limit := now(), min(cmp.Or(w.Limit, MaxSleep), MaxSleep)
	switch {
	case w.skippedYields && w.Limit == 0 && q.lastSleep < briefSleep && !runQueue.isInUse(began):
		w.sleepHidden()
	case (!w.timedOut || limit < MaxSleep) && takeThread(q.lastSleep < MaxSleep):
		w.withdrawWatch() // the watch would take a wake-up that is meant for us
		w.timedOut = q.futexWait(ctx, uint32(w.armed), limit) && limit == MaxSleep
		threadsAsleep.Add(-1)
	default:
		w.sleepWatched(ctx)
	}
	w.skippedYields, w.wasWoken, q.lastSleep = false, !w.timedOut, now()-began
	if w.timedOut {
		q.lastSleep = MaxSleep
	}
}

// sleepInProcess is the leader's sleep on a segment in memory.
func (w *Waiter) sleepInProcess(ctx context.Context) {
	q := w.Queue
	b := listen(q.count)
	defer b.stopListening(q.count)
	isNotified := func() bool { return uint32(q.count.word.Load()) != uint32(w.armed) }
	if !isNotified() {
		var timeUp <-chan time.Time
		if w.Limit != 0 {
			timeUp = time.After(w.Limit)
		}
		select {
		case <-b.rung:
		case <-w.nextLook:
		case <-timeUp:
		case <-ctx.Done():
		case <-q.life.Done():
		}
	}
	w.timedOut = !isNotified()
}

const briefSleep = 100 * time.Microsecond

// sleepHidden is a waiter's first sleep on a busy machine, while such sleeps are brief, as in request and reply.
// The sleep is hidden from the Go runtime, as a yield is. Otherwise the runtime's monitor thread would take a sixth
// of the process's time. The price is that a cancellation, and goroutines that need this thread, may wait for as
// long as a yield would have taken.
func (w *Waiter) sleepHidden() {
	const longest = 5 * time.Millisecond // a timer that ends before the kernel's next tick is costly to set
	w.withdrawWatch()
	sys.FutexWaitRaw(w.Queue.count.word.Futex(), uint32(w.armed), longest)
	w.timedOut = false
}

// threadsAsleep is how many leaders are in futex waits of their own.
var threadsAsleep atomic.Int32

// takeThread reports whether a leader may make a futex wait of its own, which ends sooner than a watch does. Go never
// ends a thread, so when many threads are asleep, only a queue that is in steady use gets another.
func takeThread(isInSteadyUse bool) bool {
	most := int32(4)
	if isInSteadyUse {
		most = 32
	}
	if threadsAsleep.Add(1) <= most {
		return true
	}
	threadsAsleep.Add(-1)
	return false
}

// sleepWatched sleeps on a watch. It keeps the watch from one sleep to the next, until the watch ends.
func (w *Waiter) sleepWatched(ctx context.Context) {
	if w.watch == nil {
		w.watch = w.Queue.postWatch(uint32(w.armed))
	}
	if w.watch == nil {
		return
	}
	limit := w.Limit
	if w.Queue.Polls || w.wasWoken { // the change that woke the waiter may yet give it a limit
		limit = min(cmp.Or(limit, MaxSleep), MaxSleep)
	}
	var timeUp <-chan time.Time
	if limit != 0 {
		timeUp = time.After(limit)
	}
	select {
	case <-w.watch.signal:
	case <-timeUp:
	case <-ctx.Done():
	case <-w.Queue.life.Done():
	}
	w.timedOut = !w.watch.hasEnded.Load()
	if !w.timedOut {
		w.watch.withdraw()
		w.watch = nil
	}
}

// withdrawWatch drops the waiter's watch, and passes on any wake-up that the watch has taken since the last sleep.
func (w *Waiter) withdrawWatch() {
	if w.watch != nil && w.watch.withdraw() {
		sys.FutexWakeOne(w.watch.word.Word)
	}
	w.watch = nil
}
