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
	"context"
	"slices"
	"sync"

	isync "github.com/casement/casement/internal/sync"
)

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
	waiter := &isync.Waiter{Queue: q.arrivals, Spun: true}
	waiter.SkipSpin()
	return waiter
}

// awaitWakeUp returns when the queue is worth a look, and has armed the eventcount for it.
func (q *Queue) awaitWakeUp(ctx context.Context, waiter *isync.Waiter) error {
	if err := waiter.Pause(ctx, 0); err != nil {
		return err
	}
	return q.doInBackground(func(*call) error {
		waiter.Arm()
		return nil
	})
}
