package queue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/chunklog"
	"github.com/casement/casement/internal/structures/delayed"
	"github.com/casement/casement/internal/structures/lease"
	"github.com/casement/casement/internal/txn"
)

// Delivery is a message that has been taken on lease. It can be settled once.
type Delivery struct {
	owned  *ownedLease
	ticket uint64
	past   *past // nil the first time, if the message comes from the log
}

// past is what a delivery tells of the message's earlier deliveries.
type past struct {
	history   lease.History
	lastError string
}

func (d *Delivery) earlier() *past { return cmp.Or(d.past, &past{history: lease.FirstDelivery}) }

// Attempts returns how often the message has been delivered.
func (d *Delivery) Attempts() int { return d.earlier().history.Get(lease.Attempts) }

// Failures returns how often the message has failed in this queue.
func (d *Delivery) Failures() int { return d.earlier().history.Get(lease.Failures) }

// LastError returns why the message last failed.
func (d *Delivery) LastError() string { return d.earlier().lastError }

// IsSettled reports whether its receiver has ended the delivery.
func (d *Delivery) IsSettled() bool { return d.owned.ticket.Load()&^hasExpired != d.ticket }

var errSettled = fmt.Errorf("%w: the delivery has already been settled", fs.ErrInvalid)

// whyNotSettled returns the error of a call that has not got the delivery's ticket. err is nil, or what kept the call from
// trying.
func (d *Delivery) whyNotSettled(err error) error {
	if d.IsSettled() {
		err = errSettled
	}
	return d.owned.queue.Wrap(cmp.Or(err, fault.ErrExpired))
}

// StartDeadline starts the ack deadline, if the handle has one. The delivery may be failed at any time afterwards, so the
// caller must have finished reading the message.
func (d *Delivery) StartDeadline() {
	if d.owned.queue.ackDeadline != 0 {
		d.startDeadline()
	}
}

func (d *Delivery) startDeadline() {
	d.ticket |= hasDeadline
	if q := d.owned.queue; q.isInMemory {
		q.owned.startExactly(d.owned, d.ticket)
	} else {
		d.owned.ticket.Store(d.ticket)
	}
}

// Extend starts the ack deadline again, if there is one.
func (d *Delivery) Extend() error {
	l, o := d.owned, &d.owned.queue.owned
	closed := l.queue.do(nothing)
	o.mu.Lock()
	defer o.mu.Unlock()
	if l.ticket.Load()&^isCommitting != d.ticket || closed != nil {
		return d.whyNotSettled(closed)
	}
	l.timed, l.deadline = d.ticket, o.deadlineFrom(o.now())
	return nil
}

// Ack removes the message from the queue.
func (d *Delivery) Ack() error {
	l := d.owned
	lent := l.queue.handle.Calls.TryAcquire()
	if lent == nil {
		return d.settle(func(c *call) { c.consumer.release(l, c.consumer.tally.Clear(l.Ref)) })
	}
	if !l.ticket.CompareAndSwap(d.ticket, ticketAfter(d.ticket)) {
		lent.Release()
		return d.whyNotSettled(nil)
	}
	c := &lent.State.Local.consumer
	size := c.tally.Clear(l.Ref)
	c.release(l, size)
	if size > c.MaxChunk {
		return c.Wrap(run(lent, nothing)) // run frees the message's block
	}
	lent.Release()
	return nil
}

// settle takes the right to end the delivery, and runs f.
func (d *Delivery) settle(f func(*call)) error {
	l, hasRun := d.owned, false
	err := l.queue.do(func(c *call) error {
		hasRun = l.ticket.CompareAndSwap(d.ticket, ticketAfter(d.ticket))
		if hasRun {
			f(c)
		}
		return nil
	})
	if !hasRun {
		return d.whyNotSettled(err)
	}
	return l.queue.Wrap(err)
}

func (d *Delivery) nack(n lease.Nack) error { return d.settle(func(c *call) { d.owned.end(c, n) }) }

// storedSize returns about how many bytes the message takes in the segment.
func (d *Delivery) storedSize() shm.Size {
	size := d.owned.MessageSize()
	switch {
	case d.past != nil:
		return delayed.StoredSize(int(size))
	case d.owned.isPacked:
		return size
	}
	return chunklog.RecordSize(int(size))
}

// AckIn adds the delivery's ack to a transaction.
func (d *Delivery) AckIn(tx *txn.Tx) error {
	const mostSearched = 64 // in a larger transaction, Stage finds a delivery that is acked twice
	l := d.owned
	isSame := func(other clearing) bool { return other.owned == l }
	ch, c, err := l.queue.changeIn(tx)
	switch {
	case err != nil:
		return l.queue.Wrap(err)
	case l.ticket.Load() != d.ticket:
		return tx.Fail(d.whyNotSettled(nil))
	case len(ch.cleared) <= mostSearched && slices.ContainsFunc(ch.cleared, isSame):
		return tx.Fail(l.queue.Wrap(errSettled))
	}
	tx.Acked += d.storedSize()
	tx.HasAck = true
	ch.cleared = append(ch.cleared, clearing{*d, c})
	return nil
}

// Nack gives the message back, and counts a failure.
func (d *Delivery) Nack() error { return d.NackAfter(0) }

// NackAfter is Nack for a message that is not to be delivered before a delay has passed.
func (d *Delivery) NackAfter(delay time.Duration) error { return d.failFor(delay, nil) }

// Postpone is NackAfter that counts no failure.
func (d *Delivery) Postpone(delay time.Duration) error { return d.nack(lease.Nack{Delay: delay}) }

// Fail counts a failure, records the cause unless that is nil, and gives the message back, to be delivered after the
// back-off.
func (d *Delivery) Fail(cause error) error {
	if d.IsSettled() {
		return d.whyNotSettled(nil)
	}
	return d.failFor(d.owned.queue.backoff(d.Failures()+1), cause)
}

// FailToDecode is Fail with a fixed delay: another program may be able to decode the message, and
// meanwhile the messages behind it get their turn.
func (d *Delivery) FailToDecode(cause error) error { return d.failFor(time.Second, cause) }

func (d *Delivery) failFor(delay time.Duration, cause error) error {
	n := lease.Nack{IsFailure: true, Delay: delay}
	if cause != nil {
		text := fmt.Sprint(cause) // which survives a nil pointer in the interface
		size := min(len(text), lease.MaxErrorText)
		for size < len(text) && size > lease.MaxErrorText-utf8.UTFMax && !utf8.RuneStart(text[size]) {
			size--
		}
		n.ErrorText = []byte(text[:size])
	}
	return d.nack(n)
}

// DefaultBackoff is no delay after the first failure. Then it is 100 ms, doubling up to a minute, of which up to a fifth is jitter.
func DefaultBackoff(failures int) time.Duration {
	if failures < 2 {
		return 0
	}
	delay := min(100*time.Millisecond<<min(failures-2, 16), time.Minute*4/5)
	return delay + shm.Tuned(rand.N(delay/4), 0)
}

// Handle runs one of Consume's handlers, and settles its delivery unless the handler has. It returns only errors of the
// queue, not the handler's.
func (d *Delivery) Handle(ctx context.Context, handle func(context.Context) error) (err error) {
	q, handling := d.owned.queue, ctx
	if q.ackDeadline != 0 {
		var cancel context.CancelCauseFunc
		handling, cancel = context.WithCancelCause(ctx)
		defer cancel(nil)
		d.owned.onExpiry = cancel
		d.StartDeadline()
	}
	hasReturned := false
	var failure error
	defer func() {
		if !hasReturned {
			failure = q.logPanic(recover())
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
