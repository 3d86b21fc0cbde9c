package queue

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"sync/atomic"

	"github.com/casement/casement/internal/fault"
	iqueue "github.com/casement/casement/internal/structures/queue"
)

// Delivery is a message that stays in the queue until it is acknowledged. If its
// process dies or its handle is closed first, it is delivered again. A stopped
// process keeps it.
type Delivery[T any] struct {
	value   T
	queue   *iqueue.Queue
	receipt iqueue.Receipt
	settled atomic.Bool
}

// Receive waits for the oldest message and takes it on loan. Messages that have
// come back go first. It returns io.EOF as Pop does, so it waits while others
// hold deliveries that may yet come back.
func (q *Queue[T]) Receive(ctx context.Context) (*Delivery[T], error) {
	return q.receive(ctx, iqueue.Wait, new(Delivery[T])) // once inlined, the Delivery can live on the caller's stack
}

// TryReceive is Receive without waiting: it fails with ErrEmpty.
func (q *Queue[T]) TryReceive() (*Delivery[T], error) {
	return q.receive(context.Background(), 0, new(Delivery[T]))
}

func (q *Queue[T]) receive(ctx context.Context, mode iqueue.Mode, d *Delivery[T]) (*Delivery[T], error) {
	if err := q.typed.TakeValue(ctx, mode|iqueue.Lease, &d.value, &d.receipt); err != nil {
		return nil, err
	}
	d.queue = &q.typed.Queue
	return d, nil
}

// Value returns the message.
func (d *Delivery[T]) Value() T { return d.value }

// Attempts returns how often the message has been delivered: 1 the first time. It
// lets a caller set aside a message that kills whoever takes it.
func (d *Delivery[T]) Attempts() int { return d.receipt.Attempts }

// Ack removes the message from the queue. It does not wait. If the caller dies
// in it, the message is removed or delivered again.
func (d *Delivery[T]) Ack() error {
	if d.settled.Swap(true) {
		return d.repeated()
	}
	if err := d.queue.Ack(d.receipt); err != nil {
		return d.outcome(err)
	}
	return nil
}

// Nack gives the message back, to be delivered ahead of the rest. It does not wait.
func (d *Delivery[T]) Nack() error {
	if d.settled.Swap(true) {
		return d.repeated()
	}
	return d.outcome(d.queue.Nack(d.receipt))
}

// outcome lets a call that could not begin be made again.
func (d *Delivery[T]) outcome(err error) error {
	if err != nil && !errors.Is(err, fault.ErrCorrupt) {
		d.settled.Store(false)
	}
	return err
}

func (d *Delivery[T]) repeated() error {
	return d.queue.Wrap(fmt.Errorf("%w: the delivery has already been acked or nacked", fs.ErrInvalid))
}
