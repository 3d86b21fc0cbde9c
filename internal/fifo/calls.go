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
	if l, err := q.handle.Lanes.Acquire(); err == nil {
		ok := count > 0 && l.V.Local.put(payload, count)
		if q.handle.Lanes.Release(l); ok {
			return count, nil
		}
	}
	return q.pushSlow(ctx, block, payload, count)
}

func (q *Queue) pushSlow(ctx context.Context, block bool, payload []byte, count int) (done int, err error) {
	each := len(payload) / max(count, 1)
	if q.width >= 0 && len(payload) != count*q.width || q.width < 0 && count > 1 {
		return 0, q.Wrap(fmt.Errorf("%w: %d bytes are not %d of its messages", fs.ErrInvalid, len(payload), count))
	}
	for {
		err = q.produce(ctx, block, each, func(w *worker) error {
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
	var failure error
	var again []byte
	err := q.produce(ctx, true, size, func(w *worker) (err error) {
		again, err = w.pushFilled(shm.Offset(size), func(b []byte) bool {
			failure = fill(b)
			return failure == nil
		})
		return err
	})
	if failure != nil {
		return failure
	}
	if again != nil {
		_, err = q.pushSlow(ctx, true, again, 1)
	}
	return err
}

const (
	// fullGap keeps a producer that waits for room off the consumers' cache line for
	// some microseconds, and gives it a run of pushes when it returns.
	fullGap = 128
	// linger is how long a producer waits for memory when the queue is empty, but a
	// chunk has yet to be freed.
	linger = time.Second
)

func (q *Queue) produce(ctx context.Context, block bool, size int, push func(*worker) error) error {
	if err := q.fits(size); err != nil {
		return q.Wrap(err)
	}
	waiter := wait.Waiter{Gate: q.departures}
	defer waiter.Done()
	var emptySince time.Time
	for {
		var retry, hopeless bool
		err := q.do(func(w *worker) error {
			waiter.Arm()
			err := push(w)
			if err == nil || !errors.Is(err, fault.ErrNoSpace) || errors.Is(err, core.ErrNeverFits) {
				hopeless = err != ErrFull //nolint:errorlint // it comes bare
				return err
			}
			// Room may have come since the attempt, so only a second one on an empty queue is final.
			waiter.SkipSpin()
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
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	if l, err := q.handle.Lanes.Acquire(); err == nil {
		w := &l.V.Local
		n := w.get(into, most)
		for got := n; got > 0 && n < most; n += got {
			got = w.get(into[n*q.width:], most-n)
		}
		if q.handle.Lanes.Release(l); n == most {
			return n, nil
		} else if n > 0 {
			more, _ := q.popSlow(ctx, false, into[n*q.width:], most-n) // the next call meets the same error
			return n + more, nil
		}
	}
	return q.popSlow(ctx, block, into, most)
}

func (q *Queue) popSlow(ctx context.Context, block bool, into []byte, most int) (int, error) {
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
	err = q.consume(ctx, block, func(w *worker) (err error) {
		for err == nil && done < most {
			err = w.pop(most-done, func(messages []byte, n int) {
				read(messages, n)
				done += n
			})
		}
		if done > 0 {
			return nil
		}
		return err
	})
	return done, err
}

// Receive takes a lease on a message, which read is shown in place.
func (q *Queue) Receive(ctx context.Context, block bool, read func(message []byte)) (t Ticket, err error) {
	if err := ctx.Err(); err != nil {
		return t, err
	}
	err = q.consume(ctx, block, func(w *worker) (err error) {
		var message []byte
		if message, t, err = w.receive(); err == nil {
			read(message)
		}
		return err
	})
	return t, err
}

// A consumer that has caught up with a stream would take each cache line from
// under the producer. So it stays away in proportion to its last streak, in units
// of shm.Pause; after a single message, as in request and reply, not at all.
const awayPerRecord, maxAway = 4, 256

func (q *Queue) consume(ctx context.Context, block bool, take func(*worker) error) error {
	waiter := wait.Waiter{Gate: q.arrivals}
	defer waiter.Done()
	for {
		streak := 0
		err := q.do(func(w *worker) error {
			waiter.Arm()
			err := take(w)
			if err != nil {
				streak, w.streak = w.streak, 0
			}
			return err
		})
		if err != ErrEmpty || !block { //nolint:errorlint // it comes bare
			return q.Wrap(err)
		}
		if streak > 1 && !waiter.Drowsy() && !shm.Simulated {
			shm.Pause(min(awayPerRecord*streak, maxAway))
		} else if err := waiter.Pause(ctx, 1); err != nil {
			return q.Wrap(err)
		}
	}
}
