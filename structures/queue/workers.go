package queue

// A pool of workers, and its options. docs/workers.md shows them together.

import (
	"context"
	"fmt"
	"io/fs"
	"time"

	iqueue "github.com/casement/casement/internal/structures/queue"
)

// Consume calls handle for each message, on that many goroutines. Unless handle has settled
// d, returning nil acks d, and an error or a panic is d.Fail. A panic is also logged. An
// error after ctx has ended gives the message back instead, with no failure. The context
// that handle gets ends with ctx. It also ends at the ack deadline, which Extend moves; its
// context.Cause is then ErrExpired. If the process dies, the messages in its handlers are
// delivered again.
//
// No single message ends Consume, not by codec.ErrDecode or ErrExpired either. Consume
// returns after its handlers have returned. The result is nil after io.EOF, or else ctx's
// error or the queue's error.
func (q *Queue[T]) Consume(ctx context.Context, goroutines int, handle func(context.Context, *Delivery[T]) error) error {
	if handle == nil {
		return q.typed.Untyped.Wrap(fmt.Errorf("%w: the handler is nil", fs.ErrInvalid))
	}
	return q.typed.Untyped.Consume(ctx, goroutines, func(waiting context.Context) error {
		d := new(Delivery[T])
		if err := q.typed.TakeValue(waiting, iqueue.Lease|iqueue.Wait, &d.value, &d.lease); err != nil {
			return err
		}
		return d.lease.Handle(ctx, func(ctx context.Context) error { return handle(ctx, d) })
	})
}

// WithBackoff sets how long this handle delays a message that has now failed so many times,
// by Fail or by its deadline. By default the first retry is at once, and the second after
// 100 ms, doubling up to a minute, with jitter. Any goroutine may call delay. A nil delay
// is the default.
func WithBackoff(delay func(failures int) time.Duration) Option {
	return func(o *options) { o.Backoff = delay }
}

// WithAckDeadline makes this handle fail a delivery that it has held for longer than d, on
// the monotonic clock. The calls that settle or extend it then give ErrExpired. The
// holder's own process enforces the deadline, which therefore neither stops the handler nor
// helps if the process is stopped. Zero, the default, is no deadline.
func WithAckDeadline(d time.Duration) Option { return func(o *options) { o.AckDeadline = d } }

// WithDeadLetter makes this handle move a message that has failed this many times, from 1
// to 65,535, to the named queue. That dead-letter queue has the same type and codec. It is
// opened or made with this queue, also by Lookup. The message goes there exactly once, with
// its last error, and whatever the dead-letter queue's limit. If the move fails, because
// the segment is full or the dead-letter queue is closed, the message stays, and the move
// is tried again each second.
//
// Fail, Nack and NackAfter on any handle are failures, and so is a missed deadline.
// Postpone and Close are not.
//
// A holder's death is no failure either, but a message whose holder has died twice is a
// suspect. The handles of one Segment that have this option take one suspect at a time,
// across their queues, and another suspect each second if they find nothing else. A death
// with just one suspect in hand is that message's failure. So a message that kills its
// taker takes no other message with it to the dead-letter queue. A deferred Close that a
// panic runs, of the handle or the Segment, counts as a death.
func WithDeadLetter(name string, attempts int) Option {
	return func(o *options) { o.DeadLetter = &iqueue.DeadLetter{Name: name, Attempts: attempts} }
}

// WithAutoRemove makes a queue end with the handle that creates it, and is ignored when the queue
// exists. When that handle is closed or its process dies, the queue is closed for sending, and
// removed with its messages once nobody has it open. It is for replies: a replier uses Lookup,
// and gets fs.ErrNotExist or ErrSendClosed when the client has gone.
func WithAutoRemove() Option { return func(o *options) { o.AutoRemove = true } }
