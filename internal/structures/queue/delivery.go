package queue

import (
	"errors"
	"fmt"
	"io/fs"
	"sync/atomic"
	"time"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/shm"
)

// Delivery is a message that has been taken on lease. It is good for one Ack or Nack.
type Delivery struct {
	queue *Queue
	receipt
	settled atomic.Bool
}

type receipt struct {
	lease    offptr.Ptr[lease]
	attempts int
	terms    *terms // nil for most
}

// terms is what makes a delivery need more than the fast path to settle it.
type terms struct {
	hasLargeChunk bool // the message has it to itself, so it is worth freeing at once
	isOnTrial     bool
	isTimed       bool // it has an ack deadline
}

func (t terms) orNil() *terms {
	if t == (terms{}) {
		return nil
	}
	return new(t)
}

func (t *terms) hasDeadline() bool { return t != nil && t.isTimed }

// ownReceipt returns the receipt for c's last claim.
func (c *consumer) ownReceipt() receipt { return receipt{lease: leaseOf(c.ownClaim), attempts: 1} }

// Attempts returns how often the message has been delivered.
func (d *Delivery) Attempts() int { return d.attempts }

// Ack removes the message from the queue.
func (d *Delivery) Ack() error {
	if d.settled.Swap(true) {
		return d.errSettled()
	}
	if lent := d.queue.handle.Calls.TryAcquire(); lent != nil {
		c := &lent.State.Local.consumer
		if d.terms == nil { // so settle cannot meet damage
			c.settle(d.receipt)
			lent.Release()
			return nil
		}
		lent.Release()
	}
	return d.end(func(c *consumer) {
		c.settle(d.receipt)
		c.endTrial(d.receipt)
	})
}

// Nack gives the message back.
func (d *Delivery) Nack() error { return d.NackAfter(0) }

// NackAfter gives the message back, not to be delivered before a delay has passed.
func (d *Delivery) NackAfter(delay time.Duration) error {
	if d.settled.Swap(true) {
		return d.errSettled()
	}
	return d.end(func(c *consumer) { c.fail(d.receipt, dueAfter(delay)) })
}

// GiveBack does for one delivery what the handle's Close does for all: unlike Nack, it counts no failure.
func (d *Delivery) GiveBack() error {
	if d.settled.Swap(true) {
		return d.errSettled()
	}
	return d.end(func(c *consumer) {
		d.lease.Deref(c.mem).recordReturn(0, 0)
		c.disown(d.lease)
		c.endTrial(d.receipt)
	})
}

// IsSettled reports whether the delivery has been acked, nacked or given back.
func (d *Delivery) IsSettled() bool { return d.settled.Load() }

func (d *Delivery) errSettled() error {
	return d.queue.Wrap(fmt.Errorf("%w: the delivery has already been acked or nacked", fs.ErrInvalid))
}

// end runs the slow path of an Ack or a Nack. If that cannot begin, the call may be made again.
func (d *Delivery) end(f func(*consumer)) error {
	err := d.queue.do(func(c *call) error {
		if err := d.queue.stopDeadline(d.receipt); err != nil {
			return err
		}
		f(&c.consumer)
		return nil
	})
	if err != nil && !errors.Is(err, fault.ErrCorrupt) {
		d.settled.Store(false)
	}
	return d.queue.Wrap(err)
}

// settle frees a lease whose message is done with.
func (c *consumer) settle(r receipt) {
	shm.At[lease](c.mem, shm.Offset(r.lease)).state.Store(0)
	if c.root.requests.Load()&(watched|leaseWanted) == 0 && len(c.spares) < maxSpares {
		c.spares = append(c.spares, r.lease)
	} else {
		c.putAway(r.lease)
	}
	if r.terms != nil && r.terms.hasLargeChunk {
		c.scanAfterLargeChunk()
	}
	c.root.departures.NotifyOne()
	if c.root.closing.Load() != 0 {
		c.root.arrivals.NotifyOne() // it may have been the last, for which consumers wait
	}
}

// putAway keeps or frees a lease that has just been cleared, as others have requested. The
// fast path calls it, so it leaves damage for a later call to report.
func (c *consumer) putAway(at offptr.Ptr[lease]) {
	asked := c.root.requests.Load()
	if asked&watched != 0 {
		c.noteChange(at)
	}
	if asked&leaseWanted == 0 && len(c.spares) < maxSpares {
		c.spares = append(c.spares, at)
		return
	}
	_ = fault.Try(func() { c.disown(at) })
}
