package queue

// This file has the calls that take messages, and wait for messages. Their steps are in consumer.go.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"runtime/debug"
	"sync"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/shm"
	isync "github.com/casement/casement/internal/sync"
)

// Mode says how to take messages.
type Mode uint8

// The flags of a Mode.
const (
	Wait           Mode = 1 << iota // for a message, if there is none
	Lease                           // keep the message in the queue until it is acknowledged
	WaitsElsewhere                  // the caller will wait, though not in this call
)

// WaitIf returns Wait if wait is set.
func WaitIf(wait bool) Mode {
	if wait {
		return Wait
	}
	return 0
}

// Taken is messages that have just been taken, in place. They are valid until Done, whatever becomes of
// their delivery. A Taken keeps a per-call context, so a closed handle does not finish before then.
type Taken struct {
	lent     *lentCall
	messages shm.Memory
	// Count is the number of messages, which is one unless their width is fixed.
	Count int
}

// Bytes returns the messages, end to end.
func (t Taken) Bytes() []byte { return t.messages.All() }

// Deliver makes a new Delivery stand for the message, which was taken on lease.
func (t Taken) Deliver(d *Delivery) {
	made := &t.lent.State.Local.consumer.delivery
	d.owned, d.ticket, d.past = made.owned, made.ticket, made.past // a copy of the whole would stall on the stores
}

// StepOut is for a caller that keeps the messages while a user's code runs. That code then holds up no backup.
func (t Taken) StepOut() { t.lent.StepOut() }

// StepIn must follow StepOut, before Done.
func (t Taken) StepIn() { t.lent.StepIn() }

// Done must follow each Take that succeeds.
func (t Taken) Done() {
	if c := &t.lent.State.Local; c.consumer.usedSlowPath {
		c.consumer.usedSlowPath = false
		c.guard.ClearHazard(messageSlot)
		c.quietly(c.tidy)
	}
	t.lent.Release()
}

// Take takes the oldest message, and further messages of the same record, up to most in all. On lease, most must be one.
func (q *Queue) Take(ctx context.Context, mode Mode, most int) (Taken, error) {
	if err := ctx.Err(); err != nil {
		return Taken{}, err
	}
	return q.takeWith(ctx, q.handle.Calls.TryAcquire(), mode, most)
}

// takeWith is Take for a caller that has tried to get a per-call context, and hands it over.
func (q *Queue) takeWith(ctx context.Context, lent *lentCall, mode Mode, most int) (Taken, error) {
	if lent == nil {
		return q.takeSlow(ctx, mode, most)
	}
	const retries = 7
	c := &lent.State.Local.consumer
	messages, n, result := c.tryTake(mode, most)
	for i := 0; result != took && i < retries && c.awaitRetry(mode, result); i++ {
		messages, n, result = c.tryTake(mode, most)
	}
	if result == took {
		return Taken{lent, messages, n}, nil
	}
	lent.Release()
	if result == noMessage && mode&Wait == 0 {
		return Taken{}, fault.ErrEmpty
	}
	return q.takeSlow(ctx, mode, most)
}

// errNoLease tells a receiver to wait: every lease is in use, and there is no memory for more.
var errNoLease = fmt.Errorf("%w for another lease", fault.ErrNoSpace)

// takeSlow is the slow path of Take. It waits for producers only if the mode says so.
func (q *Queue) takeSlow(ctx context.Context, mode Mode, most int) (Taken, error) {
	waiter := isync.Waiter{Queue: q.arrivals(), Spun: true}
	defer waiter.Done()
	for {
		taken, err := q.attemptTake(&waiter, mode, most)
		if !isWorthWaiting(err) || mode&Wait == 0 {
			return taken, q.Wrap(err)
		}
		q.returns.beforeSleep(&waiter)
		if errors.Is(err, errNoLease) {
			waiter.SkipSpin()
			waiter.Requeue()                                                         // a Pop needs no lease
			waiter.Limit = min(cmp.Or(waiter.Limit, isync.MaxSleep), isync.MaxSleep) // nobody notifies when other objects free memory
		}
		if err := waiter.Wait(ctx, 1); err != nil {
			return Taken{}, q.Wrap(err)
		}
	}
}

func isWorthWaiting(err error) bool {
	return err == fault.ErrEmpty || err == errNoLease //nolint:errorlint // these errors are never wrapped
}

// attemptTake keeps its per-call context, in the result, only if it succeeds.
func (q *Queue) attemptTake(waiter *isync.Waiter, mode Mode, most int) (taken Taken, err error) {
	if taken.lent, err = q.handle.Calls.Acquire(); err != nil {
		return Taken{}, err
	}
	succeeded := false
	defer func() {
		if !succeeded { // also after a panic
			taken.Done()
			taken = Taken{}
		}
	}()
	c := &taken.lent.State.Local
	c.consumer.usedSlowPath = true
	err = c.try(func() (err error) {
		waiter.Arm()
		taken.messages, taken.Count, err = c.consumer.take(mode, most)
		if waiter.AboutToPark() && !isWorthWaiting(err) && c.consumer.mayHaveMore() {
			q.root.arrivals.NotifyOne() // pass on the wake-up that we may have had
		}
		return err
	})
	succeeded = err == nil
	return taken, err
}

// PopBatch pops up to most messages, and at least one unless it fails. It calls read for each run of n messages, in place,
// and returns the total.
func (q *Queue) PopBatch(ctx context.Context, wait bool, most int, read func(messages []byte, n int)) (done int, err error) {
	if most == 0 {
		return 0, cmp.Or(ctx.Err(), q.Wrap(q.do(nothing)))
	}
	taken, err := q.Take(ctx, WaitIf(wait), most)
	if err != nil {
		return 0, err
	}
	return q.popOn(taken, most, read), nil
}

// popOn does the rest of a PopBatch that has taken its first messages. It drops any error, which the next call meets again.
func (q *Queue) popOn(taken Taken, most int, read func(messages []byte, n int)) (done int) {
	defer func() {
		if taken.lent != nil { // also if read panics
			taken.Done()
		}
	}()
	for taken.lent != nil {
		read(taken.Bytes(), taken.Count)
		done += taken.Count
		if done == most {
			break
		}
		last := taken
		taken = Taken{}
		if last.lent.State.Local.consumer.usedSlowPath {
			last.Done()
			last.lent = q.handle.Calls.TryAcquire()
		}
		taken, _ = q.takeWith(context.Background(), last.lent, 0, most-done)
	}
	return done
}

// Consume runs next again and again on so many goroutines, until one of them meets an error of the queue's.
// next receives a message, waiting with the context that it is given, and handles it.
func (q *Queue) Consume(ctx context.Context, goroutines int, next func(waiting context.Context) error) error {
	if goroutines < 1 {
		return q.Wrap(fmt.Errorf("%w: it needs at least one goroutine to consume, not %d", fs.ErrInvalid, goroutines))
	}
	waiting, stop := context.WithCancel(ctx)
	defer stop()
	var workers sync.WaitGroup
	var once sync.Once
	var result error
	var work func()
	work = func() {
		var err error
		defer func() {
			if err == nil { // a panic in a decoder or a runtime.Goexit in a handler has cut next short
				_ = q.logPanic(recover()) // the delivery has been failed already
				workers.Go(work)
			}
		}()
		for err == nil || errors.Is(err, fault.ErrDecode) {
			err = ctx.Err() // a handler may see ctx end before waiting does
			if err == nil {
				err = next(waiting)
			}
		}
		once.Do(func() { result = err })
		stop()
	}
	for range goroutines {
		workers.Go(work)
	}
	workers.Wait()
	if result == io.EOF { //nolint:errorlint // io.EOF is never wrapped
		return nil
	}
	return result
}

// logPanic returns the error for what has been recovered.
func (q *Queue) logPanic(recovered any) error {
	if recovered == nil {
		return errCutShort
	}
	err := fmt.Errorf("panic: %v", recovered)
	q.log().Report(slog.LevelError, "a queue's consumer has panicked", "", "error", q.Wrap(err), "stack", string(debug.Stack()))
	return err
}

var errCutShort = errors.New("the handler has panicked, or ended its goroutine")

// ReceiveInPlace takes a message on lease as d, and shows it to handle. Unless handle has settled d,
// it acks if handle returns nil, and fails d after an error or a panic.
func (q *Queue) ReceiveInPlace(ctx context.Context, d *Delivery, handle func(message []byte) error) (err error) {
	taken, err := q.Take(ctx, Wait|Lease, 1)
	if err != nil {
		return err
	}
	taken.Deliver(d)
	failure := errCutShort
	defer func() {
		taken.Done()
		switch {
		case d.IsSettled():
		case failure == nil:
			err = d.Ack()
		default:
			_ = d.Fail(failure) // an error means that the message has gone back already
		}
	}()
	d.StartDeadline()
	failure = isync.Outside(&taken.lent.Lending, handle, taken.Bytes())
	return failure
}
