package queue

import (
	"context"
	"time"

	iqueue "github.com/casement/casement/internal/structures/queue"
)

// Delivery is a message that stays in the queue until it is acknowledged. If its process
// dies or its handle is closed first, the message is delivered again. A stopped process
// keeps its deliveries.
type Delivery[T any] struct {
	value T
	lease iqueue.Delivery
}

// Receive waits for the oldest message and takes it on loan. Messages that have come back
// go first. It returns io.EOF as Pop does, so it waits while others hold deliveries that
// may yet come back. If the segment has no room to record another delivery, it waits for a
// delivery to be acked or nacked.
//
// A message that it cannot decode gives codec.ErrDecode, and goes back to the queue
// for a second, as a failure.
func (q *Queue[T]) Receive(ctx context.Context) (*Delivery[T], error) {
	return q.receive(ctx, new(Delivery[T])) // once inlined, the Delivery can live on the caller's stack
}

// TryReceive is Receive without waiting: it fails with ErrEmpty or segment.ErrNoSpace.
func (q *Queue[T]) TryReceive() (*Delivery[T], error) { return q.tryReceive(new(Delivery[T])) }

func (q *Queue[T]) receive(ctx context.Context, d *Delivery[T]) (*Delivery[T], error) {
	return handOut(d, q.typed.TakeValue(ctx, iqueue.Lease|iqueue.Wait, &d.value, &d.lease))
}

func (q *Queue[T]) tryReceive(d *Delivery[T]) (*Delivery[T], error) {
	return handOut(d, q.typed.TakeValue(context.Background(), iqueue.Lease, &d.value, &d.lease))
}

func handOut[T any](d *Delivery[T], err error) (*Delivery[T], error) {
	if err != nil {
		return nil, err
	}
	d.lease.StartDeadline()
	return d, nil
}

// Value returns the message.
func (d *Delivery[T]) Value() T { return d.value }

// Attempts returns how often the message has been delivered: 1 the first time. The count
// also rises when another message kills the holder, so use [WithDeadLetter] to set messages
// aside.
func (d *Delivery[T]) Attempts() int { return d.lease.Attempts() }

// Ack removes the message from the queue. It does not wait. If the caller dies
// in it, the message is removed or delivered again.
func (d *Delivery[T]) Ack() error { return d.lease.Ack() }

// Nack gives the message back, to be delivered ahead of the rest, and counts a failure. It does not wait.
func (d *Delivery[T]) Nack() error { return d.lease.Nack() }

// NackAfter gives the message back, to be delivered when the delay has passed on the wall
// clock. Other messages go first meanwhile. The delay outlives the caller's process. A
// delay of zero or less is Nack.
//
// The message still counts in Len and the limit, and withholds io.EOF. NackAfter works
// after CloseSend and in a full segment, and does not wait. If the caller dies in it, the
// message comes back with or without the delay.
func (d *Delivery[T]) NackAfter(delay time.Duration) error { return d.lease.NackAfter(delay) }

// Postpone is NackAfter that counts no failure. It is for a job that must wait its turn.
func (d *Delivery[T]) Postpone(delay time.Duration) error { return d.lease.Postpone(delay) }

// Fail is NackAfter with the handle's back-off for a delay: see [WithBackoff]. The text of
// cause, unless cause is nil, becomes the message's LastError.
func (d *Delivery[T]) Fail(cause error) error { return d.lease.Fail(cause) }

// Failures returns how often the message has failed so far, in this queue. [WithDeadLetter] says what counts.
func (d *Delivery[T]) Failures() int { return d.lease.Failures() }

// LastError returns up to 1 KiB of the error that the message was last failed with, or says
// that its deadline passed or its holder died. It is empty if none of these things has
// happened. A dead letter keeps its last error.
func (d *Delivery[T]) LastError() string { return d.lease.LastError() }

// Extend starts the ack deadline again, if the handle has a deadline: see
// [WithAckDeadline]. It does not wait. Any goroutine may call it, not only the goroutine
// that settles d.
func (d *Delivery[T]) Extend() error { return d.lease.Extend() }
