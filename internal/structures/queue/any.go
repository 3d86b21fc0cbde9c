package queue

// A futex wait is on one word, and ReceiveAny waits for several queues. So each handle that it waits on has a lookout: a
// goroutine that waits for arrivals as a consumer would. A listener is a call of ReceiveAny that is waiting. Where a
// consumer would look at the queue, the lookout signals the handle's first listener. The lookout ends at the first wake-up
// that finds no listener.
//
// Invariant: each wake-up that the lookout takes leads to a look at the queue, or is passed on.
//
//   - The lookout arms the eventcount before it signals, so the listener's look follows the arming.
//   - A listener joins before its last look, so a message that the look misses comes with a signal.
//   - A listener that leaves may not have used a signal, and a lookout that ends has not. Each then looks
//     whether the queue may have something, and if so signals the next listener or wakes another process.
//
// A death at any step loses one wake-up at most, as any consumer's does.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"sync"
	"time"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/delayed"
	isync "github.com/casement/casement/internal/sync"
)

// RequireChoice returns an error, with the index of the queue at fault or -1, unless ReceiveAny can wait on all of n queues.
func RequireChoice(n int, queueAt func(int) *Queue) (index int, err error) {
	if n == 0 {
		return -1, fmt.Errorf("%w: there is no queue to receive from", fs.ErrInvalid)
	}
	var first *Queue
	for i := range n {
		q := queueAt(i)
		if q == nil {
			return i, fmt.Errorf("%w: queue %d is nil", fs.ErrInvalid, i)
		}
		first = cmp.Or(first, q)
		if q.heap != first.heap {
			return i, q.Wrap(fmt.Errorf("%w: it was opened through another Segment than the first", fs.ErrInvalid))
		}
	}
	return -1, nil
}

// ReceiveAny waits until one of the queues has a message, and in each pass prefers the earlier.
// take must take from the queue of that index in that mode. The index is -1 unless it names the
// queue that has given a message or an error.
func ReceiveAny(ctx context.Context, queues []*Queue, take func(index int, mode Mode) error) (index int, err error) {
	open := slices.Clone(queues) // in which a queue that has given io.EOF is nil
	var l listener
	pass := func() (isDone bool) {
		hasOpen := false
		for index = range open {
			if open[index] == nil {
				continue
			}
			switch err = take(index, Lease|WaitsElsewhere); {
			case !IsWorthAnotherPass(err):
				return true
			case err == io.EOF: //nolint:errorlint // io.EOF is never wrapped
				l.leave(open[index])
				open[index] = nil
			}
			hasOpen = hasOpen || open[index] != nil
		}
		index, err = -1, io.EOF
		return !hasOpen
	}
	if pass() || queues[0].arrivals().Spin(pass) {
		return index, err
	}
	l = make(listener, 1)
	eachOpen := func(f func(*Queue)) {
		for _, q := range open {
			if q != nil {
				f(q)
			}
		}
	}
	eachOpen(l.join)
	defer eachOpen(l.leave)
	last := &queues[len(queues)-1].lookout
	standIn := last.newWaiter()
	defer standIn.Done()
	for !pass() {
		if shm.Simulated { // a peer is one goroutine, so it is the last queue's lookout itself
			_ = last.awaitWakeUp(ctx, standIn)
		} else {
			eachOpen(func(q *Queue) { q.lookout.start() })
			l.await(ctx, whenDue(open))
		}
		if err := ctx.Err(); err != nil {
			return -1, err
		}
	}
	return index, err
}

// IsWorthAnotherPass reports whether ReceiveAny goes on after this error of one queue's.
func IsWorthAnotherPass(err error) bool {
	return err == fault.ErrEmpty || err == io.EOF || errors.Is(err, errNoLease) //nolint:errorlint // the queue never wraps these errors, and always wraps a codec's
}

// listener is a call that waits. It has room for one signal, and is nil until it joins its queues.
type listener chan struct{}

func (l listener) signal() {
	select {
	case l <- struct{}{}:
	default:
	}
}

func (l listener) await(ctx context.Context, due <-chan time.Time) {
	select {
	case <-l:
	case <-due:
	case <-ctx.Done():
	}
}

// whenDue returns nil, or a timer for the first delayed message that the last pass has found. A lookout may go to
// sleep before its listener has looked, and so learn of that time a tick late. A test on a fake clock would see that.
func whenDue(queues []*Queue) <-chan time.Time {
	first := delayed.Never
	for _, q := range queues {
		if q != nil && q.isInMemory {
			first = min(first, cmp.Or(shm.Instant(q.returns.nextDue.Load()), first))
		}
	}
	if first == delayed.Never {
		return nil
	}
	return time.After(max(first.Sub(shm.Now()), time.Microsecond))
}

func (l listener) join(q *Queue) {
	q.lookout.mu.Lock()
	defer q.lookout.mu.Unlock()
	q.lookout.listeners = append(q.lookout.listeners, l)
}

func (l listener) leave(q *Queue) {
	if l == nil {
		return
	}
	w := &q.lookout
	w.mu.Lock()
	w.listeners = slices.DeleteFunc(w.listeners, func(other listener) bool { return other == l })
	w.mu.Unlock()
	w.passOnWakeUp()
}

// lookout is a handle's listeners, longest waiting first, and the goroutine that waits for them.
type lookout struct {
	queue     *Queue
	mu        sync.Mutex // guards the rest
	listeners []listener
	isRunning bool
}

// start starts the goroutine, unless it is running.
func (w *lookout) start() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.isRunning {
		w.isRunning = true
		go w.run()
	}
}

// run ends by signalling all listeners, which have either just come or must learn of an error. Each listener looks, and
// starts the goroutine again if it must go on waiting.
func (w *lookout) run() {
	waiter := w.newWaiter()
	for w.awaitWakeUp(context.Background(), waiter) == nil && w.signalFirst() {
		waiter.Requeue() // the handle's other consumers have their turns
	}
	waiter.Done()
	w.mu.Lock()
	w.isRunning = false
	for _, l := range w.listeners {
		l.signal()
	}
	w.mu.Unlock()
	w.passOnWakeUp()
}

// signalFirst reports false if there is no listener.
func (w *lookout) signalFirst() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.listeners) > 0 {
		w.listeners[0].signal()
	}
	return len(w.listeners) > 0
}

func (w *lookout) newWaiter() *isync.Waiter {
	waiter := &isync.Waiter{Queue: w.queue.arrivals(), Spun: true}
	waiter.SkipSpin()
	return waiter
}

// awaitWakeUp returns when the queue is worth a look, and has armed the eventcount for that look.
func (w *lookout) awaitWakeUp(ctx context.Context, waiter *isync.Waiter) (err error) {
	for isIdle := true; isIdle && err == nil; {
		w.queue.returns.beforeSleep(waiter)
		if err := waiter.Wait(ctx, 0); err != nil {
			return err
		}
		err = w.do(func(c *call) error {
			waiter.Arm()
			// After a time-out the lookout looks for itself, since a listener would look at all of its queues.
			isIdle = waiter.IsIdle() && w.hasListeners() && c.consumer.untilMessage() > 0
			return nil
		})
	}
	return err
}

func (w *lookout) hasListeners() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.listeners) > 0
}

// passOnWakeUp wakes another consumer, if the queue may have a message. After an error the other consumers look when their
// sleep ends.
func (w *lookout) passOnWakeUp() {
	_ = w.do(func(c *call) error {
		c.consumer.seekFront()
		if c.consumer.mayHaveMore() && !w.signalFirst() {
			c.root.arrivals.NotifyOne()
		}
		return nil
	})
}

// do is Queue.do for the library's own goroutine, which must not keep a closed handle from finishing.
func (w *lookout) do(f func(*call) error) (err error) {
	w.queue.handle.Calls.InBackground(func() { err = w.queue.do(f) })
	return err
}
