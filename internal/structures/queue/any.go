package queue

// A futex wait is on one word, and ReceiveAny waits for several queues. So each of its handles has
// a relay: a goroutine that waits for arrivals as a consumer would, and in place of each look signals
// the first of the handle's listeners. It ends at the first wake-up that finds none.
//
// Invariant: each wake-up that the relay takes leads to a look at the queue, or is passed on.
//
//   - The relay arms the eventcount before it signals, so the listener's look follows the arming.
//   - A listener joins before its last look, so a message that this misses comes with a signal.
//   - A listener that leaves may not have used a signal, and a relay that ends has not. Each then looks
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

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/shm"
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
		if first = cmp.Or(first, q); q.heap != first.heap {
			return i, q.Wrap(fmt.Errorf("%w: it was opened through another Segment than the first", fs.ErrInvalid))
		}
	}
	return -1, nil
}

// ReceiveAny waits until one of the queues has a message, and in each pass prefers the earlier.
// take must take from the queue of that index in that mode. The index is -1 unless it names the
// queue that has given a message or an error.
func ReceiveAny(ctx context.Context, queues []*Queue, take func(index int, mode Mode) error) (index int, err error) {
	c := choice{queues: queues, take: take, mode: Lease | WaitsElsewhere}
	if !c.pass() && !queues[0].arrivals().Spin(c.pass) {
		c.wait(ctx)
	}
	return c.index, c.err
}

// IsWorthAnotherPass reports whether ReceiveAny goes on after this error of one queue's.
func IsWorthAnotherPass(err error) bool {
	return err == fault.ErrEmpty || err == io.EOF || errors.Is(err, errNoLease) //nolint:errorlint // those come bare, unlike a codec's
}

// choice is one call of ReceiveAny.
type choice struct {
	queues []*Queue
	take   func(int, Mode) error
	mode   Mode
	ended  map[int]bool // the queues that have given io.EOF
	signal listener     // nil until the call waits

	index int
	err   error
}

// pass tries each queue once, and reports whether the call has its result.
func (c *choice) pass() (isDone bool) {
	for i := range c.queues {
		if c.ended[i] {
			continue
		}
		err := c.take(i, c.mode)
		switch {
		case err == fault.ErrEmpty: //nolint:errorlint // it comes bare
		case errors.Is(err, errNoLease):
			c.mode |= again
		case err == io.EOF: //nolint:errorlint // it comes bare, unlike a codec's
			c.noteEnded(i)
		default:
			c.index, c.err = i, err
			return true
		}
	}
	c.index, c.err = -1, io.EOF
	return len(c.ended) == len(c.queues)
}

func (c *choice) noteEnded(i int) {
	if c.ended == nil {
		c.ended = map[int]bool{}
	}
	c.ended[i] = true
	if c.signal != nil {
		c.queues[i].stopListening(c.signal)
	}
}

func (c *choice) eachOpen(f func(*Queue, listener)) {
	for i, q := range c.queues {
		if !c.ended[i] {
			f(q, c.signal)
		}
	}
}

// wait makes a pass at each signal from the queues' relays, until the call has its result.
func (c *choice) wait(ctx context.Context) {
	c.signal = make(listener, 1)
	c.eachOpen((*Queue).listen)
	defer c.eachOpen((*Queue).stopListening)
	last := c.queues[len(c.queues)-1]
	standIn := last.newRelayWaiter()
	defer standIn.Done()
	for !c.pass() {
		if shm.Simulated { // a peer is one goroutine, so it is the last queue's relay itself
			_ = last.awaitWakeUp(ctx, standIn)
		} else {
			c.eachOpen(func(q *Queue, _ listener) { q.startRelay() })
			c.signal.await(ctx)
		}
		if err := ctx.Err(); err != nil {
			c.index, c.err = -1, err
			return
		}
	}
}

// listener has room for one signal.
type listener chan struct{}

func (l listener) signal() {
	select {
	case l <- struct{}{}:
	default:
	}
}

func (l listener) await(ctx context.Context) {
	select {
	case <-l:
	case <-ctx.Done():
	}
}

// relay is a handle's listeners, longest waiting first.
type relay struct {
	mu        sync.Mutex
	listeners []listener
	isRunning bool
}

func (q *Queue) listen(l listener) {
	q.relay.mu.Lock()
	defer q.relay.mu.Unlock()
	q.relay.listeners = append(q.relay.listeners, l)
}

func (q *Queue) stopListening(l listener) {
	r := &q.relay
	r.mu.Lock()
	r.listeners = slices.DeleteFunc(r.listeners, func(other listener) bool { return other == l })
	r.mu.Unlock()
	q.passOnArrival()
}

// signalFirst reports false if there is no listener.
func (r *relay) signalFirst() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.listeners) == 0 {
		return false
	}
	r.listeners[0].signal()
	return true
}

// passOnArrival wakes another consumer, if there may be something for it.
func (q *Queue) passOnArrival() {
	_ = q.doInBackground(func(c *call) error { // after an error the others look when their sleep ends
		c.consumer.seekFront()
		if c.consumer.mayHaveMore() && !q.relay.signalFirst() {
			q.root.arrivals.NotifyOne()
		}
		return nil
	})
}

// startRelay starts the goroutine, unless it is running.
func (q *Queue) startRelay() {
	q.relay.mu.Lock()
	defer q.relay.mu.Unlock()
	if !q.relay.isRunning {
		q.relay.isRunning = true
		go q.runRelay()
	}
}

func (q *Queue) runRelay() {
	waiter := q.newRelayWaiter()
	for q.awaitWakeUp(context.Background(), waiter) == nil && q.relay.signalFirst() {
		waiter.Requeue() // the handle's other consumers have their turns
	}
	waiter.Done()
	q.relay.stop()
	q.passOnArrival()
}

// stop signals all listeners: those that have just come, or that must learn of an error. Each
// looks, and starts another relay if it must wait on.
func (r *relay) stop() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.isRunning = false
	for _, l := range r.listeners {
		l.signal()
	}
}

func (q *Queue) newRelayWaiter() *isync.Waiter {
	waiter := &isync.Waiter{Queue: q.arrivals(), Spun: true}
	waiter.SkipSpin()
	return waiter
}

// awaitWakeUp returns when the queue is worth a look, and has armed the eventcount for it.
func (q *Queue) awaitWakeUp(ctx context.Context, waiter *isync.Waiter) error {
	q.limitSleep(waiter)
	if err := waiter.Pause(ctx, 0); err != nil {
		return err
	}
	return q.doInBackground(func(*call) error {
		waiter.Arm()
		return nil
	})
}
