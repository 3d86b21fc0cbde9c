package queue

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"runtime/debug"
	"sync"

	"github.com/casement/casement/internal/fault"
)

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
				_ = q.logPanic(recover()) // its delivery has failed already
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
	if result == io.EOF { //nolint:errorlint // it comes bare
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
	q.handle.Attachment().Segment.Log.Report(slog.LevelError, "a queue's consumer has panicked", "", "error", q.Wrap(err), "stack", string(debug.Stack()))
	return err
}

var errCutShort = errors.New("the handler has panicked, or ended its goroutine")

// Handle runs one of Consume's handlers, and settles its delivery unless the handler has. Its error is the queue's.
func (d *Delivery) Handle(ctx context.Context, handle func(context.Context) error) (err error) {
	h, handling := d.holding, ctx
	if h.queue.ackDeadline != 0 {
		var cancel context.CancelCauseFunc
		handling, cancel = context.WithCancelCause(ctx)
		defer cancel(nil)
		h.onExpiry = cancel
		d.StartDeadline()
	}
	hasReturned := false
	var failure error
	defer func() {
		if !hasReturned {
			failure = h.queue.logPanic(recover())
		}
		switch {
		case d.IsSettled():
		case failure == nil:
			err = d.Ack()
		case hasReturned && ctx.Err() != nil:
			err = d.Postpone(0)
		default:
			err = d.Fail(failure)
		}
		if errors.Is(err, fault.ErrExpired) || errors.Is(err, errSettled) {
			err = nil
		}
	}()
	failure = handle(handling)
	hasReturned = true
	return nil
}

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
			_ = d.Fail(failure) // it fails if the message has gone back already
		}
	}()
	d.StartDeadline()
	failure = handle(taken.Bytes())
	return failure
}
