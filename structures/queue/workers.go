package queue

// The options for a pool of workers. docs/workers.md shows them together.

import (
	"time"

	iqueue "github.com/casement/casement/internal/structures/queue"
)

// WithAckDeadline makes this handle nack a delivery that it has held for longer than d, on the
// wall clock. Its Ack, Nack, NackAfter and Extend then fail with ErrExpired. The holder's own
// process does that, so it neither stops the handler nor helps if the process is stopped.
// Zero, the default, is no deadline.
func WithAckDeadline(d time.Duration) Option { return func(o *options) { o.AckDeadline = d } }

// WithDeadLetter makes this handle move a message that has failed this many times, from 1 to
// 65,535, to the named queue. That is opened or made, also by Lookup, and has the same type and
// codec. The message goes there at least once, and whatever that queue's limit. If that fails, because
// the segment is full or that queue is closed, it stays, and is tried again each second.
//
// A nack on any handle is a failure, and so is a deadline. A Close is none. A death returns
// all that the process held, and counts against none of it. But the handles of one Segment
// that have this option then hold only one such message at a time, across their queues, and a
// death during that is a failure. So a message that kills its taker does not take others along.
// A deferred Close that a panic runs, of the handle or the Segment, counts as a death.
func WithDeadLetter(name string, attempts int) Option {
	return func(o *options) { o.DeadLetter = &iqueue.DeadLetter{Name: name, Attempts: attempts} }
}

// WithAutoRemove makes a queue end with the handle that creates it, and is ignored when the queue
// exists. When that handle is closed or its process dies, the queue is closed for sending, and
// removed with its messages once nobody has it open. It is for replies: a replier uses Lookup,
// and gets fs.ErrNotExist or ErrSendClosed when the client has gone.
func WithAutoRemove() Option { return func(o *options) { o.AutoRemove = true } }
