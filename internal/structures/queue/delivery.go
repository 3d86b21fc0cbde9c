package queue

import (
	"cmp"
	"fmt"
	"io/fs"
	"log/slog"
	"math/rand/v2"
	"time"
	"unicode/utf8"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/shm"
)

// Delivery is a message that has been taken on lease. It is good for one ending.
type Delivery struct {
	holding *holding
	ticket  uint64
	past    *past // nil the first time, if the message comes from the log
}

// past is what a delivery tells of the earlier ones.
type past struct {
	attempts, failures int
	lastError          string
}

func (d *Delivery) history() past {
	if d.past == nil {
		return past{attempts: 1}
	}
	return *d.past
}

// Attempts returns how often the message has been delivered.
func (d *Delivery) Attempts() int { return d.history().attempts }

// Failures returns how often it has failed in this queue.
func (d *Delivery) Failures() int { return d.history().failures }

// LastError returns why it last failed.
func (d *Delivery) LastError() string { return d.history().lastError }

// IsSettled reports whether its receiver has ended the delivery.
func (d *Delivery) IsSettled() bool { return d.holding.ticket.Load()&^hasExpired != d.ticket }

var errSettled = fmt.Errorf("%w: the delivery has already been settled", fs.ErrInvalid)

// refusal returns the error of a call that has not got the delivery's ticket, or has had this error before.
func (d *Delivery) refusal(err error) error {
	if d.IsSettled() {
		err = errSettled
	}
	return d.holding.queue.Wrap(cmp.Or(err, fault.ErrExpired))
}

// begin gets a per-call context, and the right to end the delivery.
func (d *Delivery) begin() (*lentCall, error) {
	lent, err := d.holding.queue.handle.Calls.Acquire()
	if err != nil {
		return nil, d.refusal(err)
	}
	if !d.holding.ticket.CompareAndSwap(d.ticket, ticketAfter(d.ticket)) {
		lent.Release()
		return nil, d.refusal(nil)
	}
	return lent, nil
}

// Ack removes the message from the queue.
func (d *Delivery) Ack() error {
	h := d.holding
	lent := h.queue.handle.Calls.TryAcquire()
	if lent == nil || !h.ticket.CompareAndSwap(d.ticket, ticketAfter(d.ticket)) {
		return d.ackSlow(lent)
	}
	if h.isLarge || h.isOnTrial {
		return finishAck(lent, h)
	}
	h.state.Store(0)
	lent.State.Local.consumer.noteCleared(h)
	lent.Release()
	return nil
}

func (d *Delivery) ackSlow(lent *lentCall) error {
	if lent != nil {
		lent.Release()
	}
	lent, err := d.begin()
	if err != nil {
		return err
	}
	return finishAck(lent, d.holding)
}

func finishAck(lent *lentCall, h *holding) error {
	return h.queue.Wrap(run(lent, func(c *call) error {
		h.state.Store(0)
		c.consumer.release(h)
		return nil
	}))
}

// release follows the clearing of a lease's state, by an ack or by a commit.
func (c *consumer) release(h *holding) {
	if h.isOnTrial {
		c.trials.leave(h)
	}
	isLarge := h.isLarge
	h.isLarge = false
	if h.ticket.Load()&hasExpired == 0 {
		c.noteCleared(h)
	} else { // the holding must keep that ticket, for its receiver to find
		c.disown(h)
		c.noteDeparture()
	}
	if isLarge {
		c.scanAfter(c.MaxChunk)
	}
}

// noteCleared is release for most leases. It cannot meet damage.
func (c *consumer) noteCleared(h *holding) {
	c.forgetSummary(h.lease)
	h.failures = 0
	c.keepSpare(h)
	c.noteDeparture()
}

func (c *consumer) noteDeparture() {
	c.root.departures.NotifyOne()
	if c.root.closing.Load() != 0 {
		c.root.arrivals.NotifyOne() // it may have been the last message, for which consumers wait
	}
}

// ending is how a delivery ends, if not by an ack.
type ending struct {
	isFailure bool
	delay     time.Duration
	cause     cause  // with no text, errorWithText leaves the last error as it is
	errorText []byte // of at most maxErrorText bytes
}

// after returns the history of a message whose delivery has ended so.
func (h history) after(e ending) history {
	h.isDelivered, h.isSuspect, h.isAlone = false, false, false
	if e.isFailure {
		h.failures++
	}
	if e.cause != errorWithText || len(e.errorText) > 0 {
		h.cause = e.cause
	}
	return h
}

// Nack gives the message back, and counts a failure.
func (d *Delivery) Nack() error { return d.NackAfter(0) }

// NackAfter is Nack for a message that is not to be delivered before a delay has passed.
func (d *Delivery) NackAfter(delay time.Duration) error {
	return d.end(ending{isFailure: true, delay: delay})
}

// Postpone is NackAfter that counts no failure.
func (d *Delivery) Postpone(delay time.Duration) error { return d.end(ending{delay: delay}) }

// Fail counts a failure, records its cause unless that is nil, and gives the message back for after the back-off.
func (d *Delivery) Fail(cause error) error {
	if d.IsSettled() {
		return d.refusal(nil)
	}
	return d.failFor(d.holding.queue.backoff(d.Failures()+1), cause)
}

// FailToDecode is Fail with a fixed delay: another program may be able to decode the message, and
// meanwhile the messages behind it get their turn.
func (d *Delivery) FailToDecode(cause error) error { return d.failFor(time.Second, cause) }

func (d *Delivery) failFor(delay time.Duration, cause error) error {
	e := ending{isFailure: true, delay: delay}
	if cause != nil {
		text := fmt.Sprint(cause) // which survives a nil pointer in the interface
		size := min(len(text), maxErrorText)
		for size < len(text) && size > maxErrorText-utf8.UTFMax && !utf8.RuneStart(text[size]) {
			size--
		}
		e.errorText = []byte(text[:size])
	}
	return d.end(e)
}

// defaultBackoff is no delay after the first failure. Then it is 100 ms, doubling up to a minute, of which up to a fifth is jitter.
func defaultBackoff(failures int) time.Duration {
	if failures < 2 {
		return 0
	}
	delay := min(100*time.Millisecond<<min(failures-2, 16), time.Minute*4/5)
	return delay + shm.Tuned(rand.N(delay/4), 0)
}

func (d *Delivery) end(e ending) error {
	lent, err := d.begin()
	if err != nil {
		return err
	}
	h := d.holding
	return h.queue.Wrap(run(lent, func(c *call) error {
		c.end(h, e)
		return nil
	}))
}

// giveBack returns a lease as it is.
func (q *Queue) giveBack(h *holding) {
	if h.isOnTrial {
		q.trials.leave(h)
	}
	q.disown(h)
}

// dueAfter returns when a delay that begins now will end, or zero if it is none.
func dueAfter(delay time.Duration) shm.Instant {
	if delay <= 0 {
		return 0
	}
	return shm.Now().Add(delay)
}

// moveAgainAfter is the delay of a message that the dead-letter queue has refused.
const moveAgainAfter = time.Second

// end ends a delivery that was not acked. The message goes to the dead-letter queue if it has failed
// too often, or else to the map if it has a delay or a new error. Otherwise, or if that fails, its lease is returned.
func (c *call) end(h *holding, e ending) {
	q := h.queue
	if h.isOnTrial {
		q.trials.leave(h)
	}
	message, due := q.envelopeOf(h.lease), dueAfter(e.delay)
	message.history = message.after(e)
	hasNewText := len(e.errorText) > 0
	if hasNewText || message.cause != errorWithText {
		message.errorText = e.errorText
	}
	if q.isDeadLetter(message.history) {
		if c.moveToDeadLetters(h, message) {
			return
		}
		name := q.handle.Name()
		q.handle.Attachment().Segment.Log.Background(slog.LevelWarn, "the dead-letter queue has refused a message, which stays in its queue", name, "queue", name)
		due = max(due, dueAfter(moveAgainAfter))
	}
	if (due != 0 || hasNewText) && !h.isLarge && c.moveToMap(h, c, message, cmp.Or(due, shm.Now())) {
		return
	}
	if hasNewText && !c.attachErrorText(h, e.errorText) {
		message.cause = errorWithoutRoom
	}
	h.recordEnd(message.history, due)
	q.disown(h)
}
