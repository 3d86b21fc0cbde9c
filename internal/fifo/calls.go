package fifo

// The calls that may wait. Each tries at once, and then, if block is set, again
// whenever its waiter says so.

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/casement/casement/internal/core"
	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/wait"
)

// Push pushes count messages, which lie end to end in payload, and returns how
// many it pushed. If their width varies, count is one.
func (q *Queue) Push(ctx context.Context, block bool, payload []byte, count int) (int, error) {
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	if q.width >= 0 && len(payload) != count*q.width || q.width < 0 && count > 1 {
		return 0, q.Wrap(fmt.Errorf("%w: %d bytes are not %d of its messages", fs.ErrInvalid, len(payload), count))
	}
	if g := q.Grip(); g != nil {
		var room shm.Memory
		ok := count > 0
		if ok {
			room, ok = g.Reserve(len(payload), count)
		}
		if ok {
			shm.Copy(room.All(), payload)
			ok = g.Publish()
		}
		if g.Release(); ok {
			return count, nil
		}
	}
	return q.pushSlow(ctx, block, payload, count)
}

func (q *Queue) pushSlow(ctx context.Context, block bool, payload []byte, count int) (done int, err error) {
	each := len(payload) / max(count, 1)
	for {
		err = q.produce(ctx, block, new(wait.Waiter), each, func(w *worker) error {
			for before := done; done < count; {
				n, err := w.push(payload[done*each:], shm.Offset(each), count-done)
				if done += n; err != nil && done == before {
					return err
				} else if err != nil {
					break // the next wait starts afresh
				}
			}
			return nil
		})
		if err != nil || done >= count {
			return done, err
		}
	}
}

// PushFilled pushes a message of size bytes that fill writes in place, over zeroes.
// If fill fails, nothing is pushed.
func (q *Queue) PushFilled(ctx context.Context, size int, fill func([]byte) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if size < 0 {
		return q.Wrap(fmt.Errorf("%w: size %d is negative", fs.ErrInvalid, size))
	}
	var failure, err error
	var waiter wait.Waiter
	filled := func(b []byte) bool {
		waiter.StepAside()
		failure = fill(b)
		return failure == nil
	}
	again, done := q.fillQuickly(size, filled)
	if !done {
		err = q.produce(ctx, true, &waiter, size, func(w *worker) (err error) {
			again, err = w.pushFilled(shm.Offset(size), filled)
			return err
		})
	}
	if failure != nil {
		return failure
	}
	if again != nil {
		_, err = q.pushSlow(ctx, true, again, 1)
	}
	return err
}

func (q *Queue) fillQuickly(size int, fill func([]byte) bool) (cancelledMessage []byte, done bool) {
	g := q.Grip()
	if g == nil {
		return nil, false
	}
	defer g.Release()
	room, ok := g.Reserve(size, 1)
	if !ok {
		return nil, false
	}
	return g.V.Local.fill(room.All(), fill), true
}

const (
	// fullGap keeps a producer that waits for room off the consumers' cache line for
	// some microseconds, and gives it a run of pushes when it returns.
	fullGap = 128
	// linger is how long a producer waits for memory when the queue is empty, but a
	// chunk has yet to be freed.
	linger = time.Second
)

func (q *Queue) produce(ctx context.Context, block bool, waiter *wait.Waiter, size int, push func(*worker) error) error {
	if err := q.fits(size); err != nil {
		return q.Wrap(err)
	}
	waiter.Gate = q.departures
	defer waiter.Done()
	var emptySince time.Time
	for {
		var retry, hopeless bool
		err := q.do(func(w *worker) error {
			if block && !waiter.Begun() {
				w.pace()
			}
			waiter.Arm()
			err := push(w)
			if waiter.Drowsy() && (err == nil && w.credit(1) > 0 || errors.Is(err, ErrSendClosed)) {
				w.root.departures.NotifyOne()
			}
			if err == nil || !errors.Is(err, fault.ErrNoSpace) || errors.Is(err, core.ErrNeverFits) {
				hopeless = err != ErrFull //nolint:errorlint // it comes bare
				return err
			}
			// Room may have come since the attempt, so only a second one on an empty queue is final.
			if waiter.SkipSpin(); q.width < 0 {
				waiter.Requeue() // a shorter message may fit
			}
			switch c, h := w.peek(); {
			case h.phase() == published || !w.settled(c):
				emptySince = time.Time{}
			case emptySince.IsZero():
				emptySince, retry = time.Now(), true
			default:
				hopeless = shm.Simulated || !w.domain.Backlog() || time.Since(emptySince) > linger
			}
			return err
		})
		if retry {
			continue
		}
		if hopeless || !block || err != ErrFull && !errors.Is(err, fault.ErrNoSpace) { //nolint:errorlint // it comes bare
			return q.Wrap(err)
		}
		if err := waiter.Pause(ctx, fullGap); err != nil {
			return q.Wrap(err)
		}
	}
}

// Pop pops up to most messages of fixed width into a buffer, and at least one
// unless it fails.
func (q *Queue) Pop(ctx context.Context, block bool, into []byte, most int) (int, error) {
	return q.PopFunc(ctx, block, most, func(messages []byte, _ int) {
		shm.Copy(into[:len(messages)], messages)
		into = into[len(messages):]
	})
}

// PopFunc is Pop for any width: read is shown the messages in place, n at a time.
func (q *Queue) PopFunc(ctx context.Context, block bool, most int, read func(messages []byte, n int)) (done int, err error) {
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	done, empty := q.popQuickly(block, most, read)
	if done > 0 && (empty || done == most) {
		return done, nil
	}
	if empty {
		return 0, ErrEmpty
	}
	var waiter wait.Waiter
	err = q.consume(ctx, block, &waiter, func(w *worker) (err error) {
		for err == nil && done < most {
			err = w.pop(most-done, func(messages []byte, n int) {
				waiter.StepAside()
				read(messages, n)
				done += n
			})
		}
		if done > 0 {
			return nil
		}
		return err
	})
	if done > 0 {
		return done, nil // the next call meets the same error
	}
	return 0, err
}

func (q *Queue) popQuickly(block bool, most int, read func(messages []byte, n int)) (done int, empty bool) {
	g := q.Grip()
	if g == nil {
		return 0, false
	}
	defer g.Release()
	var mode Mode
	if block {
		mode = Block
	}
	for ; done < most; mode = 0 {
		messages, n := g.Take(mode, most-done)
		if n <= 0 {
			return done, n == Empty
		}
		read(messages.All(), n)
		done += n
	}
	return done, false
}

// PopOne pops a message, which read is shown in place. Like Receive, it is for
// when Take has declined, and does not spin.
func (q *Queue) PopOne(ctx context.Context, block bool, read func(message []byte)) error {
	return q.consume(ctx, block, new(wait.Waiter), func(w *worker) error {
		return w.pop(1, func(message []byte, _ int) { read(message) })
	})
}

// Receive takes a lease on a message, which read is shown in place.
func (q *Queue) Receive(ctx context.Context, block bool, read func(message []byte)) (t Ticket, err error) {
	if err := ctx.Err(); err != nil {
		return t, err
	}
	err = q.consume(ctx, block, new(wait.Waiter), func(w *worker) (err error) {
		var message []byte
		if message, t, err = w.receive(); err == nil {
			read(message)
		}
		return err
	})
	return t, err
}

func (q *Queue) consume(ctx context.Context, block bool, waiter *wait.Waiter, take func(*worker) error) error {
	waiter.Gate, waiter.Spun = q.arrivals, true
	defer waiter.Done()
	for {
		err := q.do(func(w *worker) error {
			waiter.Arm()
			err := take(w)
			if waiter.Drowsy() && err != ErrEmpty && w.more() { //nolint:errorlint // it comes bare
				w.root.arrivals.NotifyOne()
			}
			return err
		})
		if err != ErrEmpty || !block { //nolint:errorlint // it comes bare
			return q.Wrap(err)
		}
		if err := waiter.Pause(ctx, 1); err != nil {
			return q.Wrap(err)
		}
	}
}
