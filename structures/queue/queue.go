// Package queue is a first-in, first-out queue in shared memory, for any number
// of producers and consumers in any number of processes.
//
//	jobs, err := queue.Open[Job](s, "jobs") // s is a *segment.Segment
//	err = jobs.Push(ctx, Job{ID: 1})
//	d, err := jobs.Receive(ctx) // in any process
//	work(d.Value())
//	err = d.Ack()
//
// It is lock-free: a process that is killed or stopped holds up nobody, except briefly as
// package segment says under Waiting. A push that is cut short happened whole or not at
// all. There are two ways to consume:
//
//   - [Queue.Pop] is at most once: the message dies with its taker.
//   - [Queue.Receive] and [Delivery.Ack] are at least once: if the taker dies, the message
//     is delivered again, ahead of the rest, within about 100 ms. [Queue.Consume] receives
//     and acks in a pool of goroutines, and retries what fails.
//
// Messages are copied in and out. Their type may hold, at any depth: numbers, bools,
// strings, offptr pointers, time.Time, types with MarshalBinary and UnmarshalBinary, and
// structs, arrays, slices, maps and pointers. A time comes back in UTC, an empty slice as
// nil, and a field tagged `casement:"-"` as zero. docs/types.md has the rules, and
// [WithCodec] lifts them. A push refuses a cyclic value with fs.ErrInvalid. A busy
// consumer's short []byte messages share allocations of at most 4 KiB, so clone the few
// that you keep for long.
//
// A call that takes a context fails at once if the context has ended. A call that returns
// its context's error has added or taken no message, except the messages that a batch call
// counts in its result.
package queue

import (
	"context"
	"errors"
	"io"
	"iter"
	"time"

	"github.com/casement/casement/codec"
	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/object"
	iqueue "github.com/casement/casement/internal/structures/queue"
	"github.com/casement/casement/segment"
)

var (
	// ErrEmpty is returned, unwrapped, when there is no message to take now.
	ErrEmpty = errEmpty()
	// ErrFull is returned, unwrapped, when the queue is at its limit.
	ErrFull = errFull()
	// ErrSendClosed is the error of a push after CloseSend.
	ErrSendClosed = errSendClosed()
	// ErrExpired is the error of settling or extending a delivery whose ack deadline has passed.
	ErrExpired = errExpired()
)

// As in io/fs, these keep an internal name out of the documentation.
func errEmpty() error      { return fault.ErrEmpty }
func errFull() error       { return fault.ErrFull }
func errSendClosed() error { return fault.ErrSendClosed }
func errExpired() error    { return fault.ErrExpired }

// Queue is a handle on a queue of Ts. Any number of goroutines may use it.
type Queue[T any] struct {
	typed *iqueue.Typed[T]
}

// Option changes how a queue is created or opened.
type Option func(*options)

type options = iqueue.Options

// WithLimit bounds the number of messages, including unacknowledged and delayed messages.
// Open applies it to a queue that exists too, for every process; Lookup does not. A lower
// limit drops no message. Concurrent pushes may overshoot it by what they push. Zero leaves
// the limit as it is, and gives a new queue no limit.
func WithLimit(n int) Option { return func(o *options) { o.Limit = n } }

// WithMaxBytes is WithLimit in bytes of the segment, delayed messages included. Messages take memory
// in blocks, so the queue may be over by one block's rounding. A message that is larger than the bound, with
// about 250 bytes for its block, gives segment.ErrNeverFits.
func WithMaxBytes(n int64) Option { return func(o *options) { o.MaxBytes = n } }

// WithCodec makes messages go through c. The queue then records c's name in place of a
// layout, so any type may open it with a codec of that name, and []byte may open it with no
// codec. A nil c is no codec.
func WithCodec(c codec.Codec) Option { return func(o *options) { o.Codec = c } }

// Open finds or constructs a queue. It fails with segment.ErrTypeMismatch if the
// name belongs to anything but a queue whose elements are laid out like T.
func Open[T any](s *segment.Segment, name string, opts ...Option) (*Queue[T], error) {
	return open[T](s, name, object.Configure(opts))
}

// Lookup is Open for a queue that must exist: it fails with fs.ErrNotExist if there is none.
func Lookup[T any](s *segment.Segment, name string, opts ...Option) (*Queue[T], error) {
	o := object.Configure(opts)
	o.MustExist = true
	return open[T](s, name, o)
}

func open[T any](s *segment.Segment, name string, o options) (*Queue[T], error) {
	q := new(struct { // in one allocation
		public Queue[T]
		typed  iqueue.Typed[T]
	})
	if err := q.typed.Open(object.Of(s), name, o); err != nil {
		return nil, err
	}
	q.public.typed = &q.typed
	return &q.public, nil
}

// Remove removes a queue and frees its messages. It fails with segment.ErrBusy
// while a live process has it open, and with fs.ErrNotExist if there is none.
func Remove(s *segment.Segment, name string) error {
	return object.Of(s).Remove(iqueue.Kind, name)
}

// Push adds a message. It waits while the queue is at its limit. If the caller dies in
// Push, the whole message is in the queue or none of it.
//
// Producers leave at least a sixteenth of the segment's room to everything else. When only that
// room is left, Push waits while the queue is not empty. Into an empty queue it uses what room
// there is, or fails with segment.ErrNoSpace. A message that is too large gives
// segment.ErrNeverFits at once. A push that has waited for room for 75 ms makes shorter
// messages wait behind it.
func (q *Queue[T]) Push(ctx context.Context, v T) error { return q.typed.PushValue(ctx, true, &v) }

// PushAfter is Push for a message that is delivered when the delay has passed on the wall
// clock, counted from the call. A delay of zero or less is Push. Delayed messages come in
// the order of their times. While messages without a delay are waiting too, the two kinds
// take turns. A delayed message counts in Len and the limit, and withholds io.EOF.
func (q *Queue[T]) PushAfter(ctx context.Context, v T, delay time.Duration) error {
	return q.typed.PushValueAfter(ctx, &v, delay)
}

// TryPush is Push without waiting: it fails with ErrFull or segment.ErrNoSpace.
func (q *Queue[T]) TryPush(v T) error { return q.typed.PushValue(context.Background(), false, &v) }

// PushBatch pushes vs in order, waiting as Push does, and returns how many it
// pushed. Others' messages may come between them. A death leaves a prefix.
func (q *Queue[T]) PushBatch(ctx context.Context, vs []T) (int, error) {
	return q.typed.PushValues(ctx, vs)
}

// Pop waits for the oldest message and takes it. If the caller dies afterwards, the message
// is lost. It returns io.EOF once the queue is closed for sending and every message is
// popped or acknowledged. A message that it cannot decode is taken all the same, and gives
// a *codec.DecodeError that has its bytes.
func (q *Queue[T]) Pop(ctx context.Context) (v T, err error) {
	err = q.typed.TakeValue(ctx, iqueue.Wait, &v, nil)
	return v, err
}

// TryPop is Pop without waiting: it fails with ErrEmpty.
func (q *Queue[T]) TryPop() (v T, err error) {
	err = q.typed.TakeValue(context.Background(), 0, &v, nil)
	return v, err
}

// PopBatch waits for one message, takes as many as are there and fit, and returns their
// number. Like Pop, it is at most once. If it cannot decode some messages, it returns the
// others, and joins a *codec.DecodeError for each undecodable message with errors.Join.
func (q *Queue[T]) PopBatch(ctx context.Context, into []T) (int, error) {
	return q.typed.PopValues(ctx, into)
}

// All pops messages, waiting for each, until Pop would return io.EOF. Any other
// error is yielded, with a zero T, and ends the loop unless it is codec.ErrDecode.
func (q *Queue[T]) All(ctx context.Context) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for {
			v, err := q.Pop(ctx)
			if err == io.EOF || !yield(v, err) { //nolint:errorlint // it comes bare
				return
			}
			if err != nil && !errors.Is(err, codec.ErrDecode) {
				return
			}
		}
	}
}

// CloseSend ends the queue for every producer, for good. Consumers get what is in
// it, and then io.EOF. It does not wait, and a second call does nothing.
func (q *Queue[T]) CloseSend() error { return q.typed.Untyped.CloseSend() }

// Len returns the number of messages, including unacknowledged and delayed messages. It
// walks the queue, and is exact whenever nothing is running, also after deaths. Otherwise
// the result is a length that the queue had during the call, give or take the calls in
// flight. While thousands of deliveries are held, it may be short by the acks made
// meanwhile.
func (q *Queue[T]) Len() (int, error) { return q.typed.Untyped.Len() }

// Close closes this handle only, and gives its deliveries back. It does not wait for other
// calls on it: they return segment.ErrClosed, and the last call to return gives the
// deliveries back.
func (q *Queue[T]) Close() error { return q.typed.Untyped.Close() }
