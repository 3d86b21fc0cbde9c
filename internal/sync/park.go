package sync

import (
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
	q.endStaleBatch(0)
	switch {
	case w.Limit != 0:
		w.dismissProxy()    // which would take a wake-up that is meant for us
		if !shm.Simulated { // the scheduler would take the time-out for a lost wake-up
			q.futexWait(ctx, uint32(w.armed), w.Limit)
		}
	case w.skippedYields:
		w.skippedYields = false
		w.sleepInsteadOfYielding(ctx)
	case w.timedOut:
		w.timedOut = w.sleepByProxy(ctx)
	default:
		w.timedOut = q.futexWait(ctx, uint32(w.armed), MaxSleep)
	}
	q.endStaleBatch(1)
	w.sleptAsLead = true
	if w.OwnCondition && !w.timedOut {
		w.resign() // our look may take long, and meanwhile nobody would watch for the followers
	}
	err := q.ended(ctx)
	if err != nil && !w.timedOut {
		sys.FutexWakeOne(q.count.word.Futex()) // we may have been the one woken, and will not look
	}
	return err
}

// sleepInsteadOfYielding is a waiter's first sleep on a busy machine. While such sleeps are brief, as in
// request and reply, it hides them from the runtime as a yield is hidden. Otherwise the runtime's monitor
// thread would take a sixth of the process's time. The price is that a cancellation, and goroutines that
// need this thread, may wait for as long as a yield would have taken.
func (w *Waiter) sleepInsteadOfYielding(ctx context.Context) {
	const brief = 100 * time.Microsecond
	const longestHidden = 5 * time.Millisecond // a timer that ends before the kernel's next tick is costly to set
	q, began := w.Queue, now()
	if q.sleepsAreBrief && !runQueue.isInUse(began) {
		sys.FutexWaitRaw(q.count.word.Futex(), uint32(w.armed), longestHidden)
	} else {
		w.timedOut = q.futexWait(ctx, uint32(w.armed), MaxSleep)
	}
	q.sleepsAreBrief = now()-began < brief
}

// proxy is a goroutine that sleeps in the kernel for an idle leader, while the leader
// keeps time with a timer. Each entry to a system call makes the runtime's monitor thread
// poll for 10 ms, which at one entry per MaxSleep would cost more than all else in an
// idle process. Timers do not.
type proxy struct {
	cancel context.CancelFunc
	woken  chan struct{} // closed when its futex wait has ended
	timer  *time.Timer
}

// sleepByProxy keeps its proxy from one sleep to the next: once in the kernel, it
// can be woken whatever the word has become.
func (w *Waiter) sleepByProxy(ctx context.Context) (timedOut bool) {
	if w.proxy == nil {
		w.proxy = w.Queue.startProxy(uint32(w.armed))
	}
	if w.proxy == nil {
		return false
	}
	w.proxy.timer.Reset(UntilTick())
	select {
	case <-w.proxy.woken:
		w.dismissProxy()
	case <-w.proxy.timer.C:
		return true
	case <-ctx.Done():
	}
	return false
}

// startProxy returns nil if the host is closed.
func (q *WaitQueue) startProxy(armed uint32) *proxy {
	if !q.host.Retain() {
		return nil
	}
	ctx, cancel := context.WithCancel(context.Background())
	p := &proxy{cancel, make(chan struct{}), time.NewTimer(MaxSleep)}
	go func() {
		defer close(p.woken)
		defer q.host.Release()
		q.futexWait(ctx, armed, time.Hour)
	}()
	return p
}

func (w *Waiter) dismissProxy() {
	if w.proxy != nil {
		w.proxy.cancel()
		w.proxy.timer.Stop()
		w.proxy = nil
	}
}

// Go aborts at 10,000 threads, and each futex wait takes one. Beyond maxThreads,
// leaders look once a tick instead.
const maxThreads = 1000

var threadsAsleep atomic.Int32

// futexWait sleeps in the kernel while the word is value, until ctx or the queue's life ends.
func (q *WaitQueue) futexWait(ctx context.Context, value uint32, limit time.Duration) (timedOut bool) {
	defer threadsAsleep.Add(-1)
	if threadsAsleep.Add(1) > maxThreads {
		time.Sleep(min(limit, UntilTick()))
		return false
	}
	word := q.count.word.Futex() // taken now: interrupt may outlive the mapping, when even this would fault
	var awake atomic.Bool
	defer awake.Store(true)
	interrupt := func() {
		for !awake.Load() { // the first wake-up may come before the sleep has begun
			sys.FutexWake(word)
			time.Sleep(200 * time.Microsecond)
		}
	}
	if !shm.Simulated {
		defer context.AfterFunc(q.life, interrupt)()
		if ctx.Done() != nil {
			defer context.AfterFunc(ctx, interrupt)()
		}
	}
	return sys.FutexWait(word, value, limit)
}
