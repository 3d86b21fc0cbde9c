package queue

// A message that is received in place must stay readable after its delivery has been settled,
// so something other than the delivery's lease must keep its chunk.
//
// For a message from the log, that is the hazard with which it was found. But the chunk of a returned
// one may have been retired, and a hazard would come too late for a scan that has begun. Such a scan
// has yet to read the leases, or has seen the delivery's pin. So a second lease pins the chunk, and
// it must come later in the order of a scan: then one that finds the first cleared finds the second set.
// It is marked spent, so it is no message, and recovery frees it. If no later lease is free, the
// message is copied.

import (
	"bytes"
	"context"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/shm"
)

// ReceiveInPlace takes a message on lease as d, and shows it to handle. Unless handle has settled d,
// it acks if handle returns nil, and nacks after an error or a panic.
func (q *Queue) ReceiveInPlace(ctx context.Context, d *Delivery, handle func(message []byte) error) (err error) {
	taken, err := q.Take(ctx, Wait|Lease, 1)
	if err != nil {
		return err
	}
	taken.Deliver(d)
	succeeded := false
	defer func() {
		switch {
		case d.settled.Load():
		case succeeded:
			err = d.Ack()
		default:
			_ = d.Nack() // it fails if the message has gone back already
		}
	}()
	err = taken.show(d, handle)
	succeeded = err == nil
	return err
}

// show runs handle on d's message, and does what Done does.
func (t Taken) show(d *Delivery, handle func(message []byte) error) error {
	held, err := t.Hold(d)
	if err != nil {
		return err
	}
	defer held.Release()
	d.StartDeadline()
	return handle(held.Message)
}

// Held is a message that stays readable until Release, whatever becomes of its delivery.
// It keeps a per-call context, so a closed handle does not finish before then.
type Held struct {
	Message []byte
	taken   Taken
	pin     offptr.Ptr[lease] // zero for none
}

// Hold keeps the message for which d stands. It takes the place of Done, also if it fails.
func (t Taken) Hold(d *Delivery) (Held, error) {
	c, h := t.consumer(), Held{Message: t.Bytes(), taken: t}
	if d.attempts == 1 {
		return h, nil
	}
	damage := fault.Try(func() { h.pin = c.pinAgain(d.lease) })
	if damage != nil {
		err := c.Wrap(damage)
		t.Done()
		return Held{}, err
	}
	if h.pin == 0 {
		shm.Step(shm.Plain)
		h.Message = bytes.Clone(h.Message)
	}
	return h, nil
}

// Release must follow each Hold that succeeds.
func (h Held) Release() {
	defer h.taken.Done()
	if h.pin != 0 {
		h.taken.consumer().disown(h.pin)
	}
}

// pinAgain returns a second lease that pins the chunk of a held one, or zero if none is near.
func (c *consumer) pinAgain(first offptr.Ptr[lease]) offptr.Ptr[lease] {
	looks := 4 * fewLeases
	for at, l := range c.leasesAfter(first) {
		if c.own(at, 0) {
			delivery := first.Deref(c.mem)
			l.chunk.StoreRelease(delivery.chunk.Load())
			l.state.Store(stateOf(spent, delivery.state.Load().sequence()))
			return at
		}
		looks--
		if looks == 0 {
			break
		}
	}
	return 0
}
