package binding

import (
	"cmp"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/structures/queue"
)

// delivery is a message that was received from a queue.
type delivery struct {
	message
	queue.Delivery
	from *openedQueue

	isGivenBack atomic.Bool // by its queue's close

	mu        sync.Mutex // keeps History from a close
	lastError *byte      // a pinned C string, once History has made it
	isClosed  bool
}

const anyDelivery = "a message that was received from a queue"

func (*delivery) noun() string { return "message" }

func (d *delivery) close() error {
	d.mu.Lock()
	d.isClosed = true
	d.mu.Unlock()
	_ = d.message.close() // it cannot fail
	defer d.from.deliveries.remove(d)
	if d.IsSettled() {
		return nil
	}
	err := d.whileOpen((*queue.Delivery).Nack)
	if errors.Is(err, fault.ErrClosed) || errors.Is(err, fault.ErrExpired) { // it has gone back already
		return nil
	}
	return err
}

// whileOpen runs f before the queue's close gives back what is unsettled, or not at all.
func (d *delivery) whileOpen(f func(*queue.Delivery) error) error {
	q := d.from
	q.calls.RLock()
	defer q.calls.RUnlock()
	if q.life.Err() != nil {
		return q.Wrap(fault.ErrClosed)
	}
	return f(&d.Delivery)
}

// acker is a delivery or a subscription.
type acker interface {
	ack() error
	ackIn(*transaction) error
}

const anyAcker = "a subscription, or a message that was received from a queue"

func (d *delivery) ack() error { return d.whileOpen((*queue.Delivery).Ack) }

func (d *delivery) ackIn(t *transaction) error {
	return d.whileOpen(func(lease *queue.Delivery) error { return lease.AckIn(t.tx) })
}

// Ack removes a message from its queue, or marks a subscription's last message done.
func Ack(h Handle) error {
	a, err := find[acker](h, anyAcker)
	if err != nil {
		return err
	}
	return a.ack()
}

// Finish acks a message unless its receiver has settled it, and closes it.
func Finish(h Handle) error {
	d, err := find[*delivery](h, anyDelivery)
	if err != nil {
		return err
	}
	if d.isGivenBack.Load() || !d.IsSettled() {
		err = d.ack()
	}
	return cmp.Or(err, Close(h))
}

// History returns a message's failures, and its last error as a C string.
func History(h Handle) (failures int, lastError *byte, err error) {
	d, err := find[*delivery](h, anyDelivery)
	if err != nil {
		return 0, nil, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.isClosed {
		return 0, nil, errStale
	}
	if d.lastError == nil {
		d.lastError = &append([]byte(d.LastError()), 0)[0]
		d.pinner.Pin(d.lastError)
	}
	return d.Failures(), d.lastError, nil
}

// Nack gives a message back, to be delivered after a delay.
func Nack(h Handle, delay Milliseconds) error {
	return withDelivery(h, func(d *queue.Delivery) error { return d.NackAfter(delay.duration()) })
}

// Postpone is Nack that counts no failure.
func Postpone(h Handle, delay Milliseconds) error {
	return withDelivery(h, func(d *queue.Delivery) error { return d.Postpone(delay.duration()) })
}

// Fail gives a message back for after the back-off. A text that is not empty becomes its last error.
func Fail(h Handle, text string) error {
	return withDelivery(h, func(d *queue.Delivery) error { return d.Fail(errors.New(text)) })
}

// Extend starts a message's ack deadline again.
func Extend(h Handle) error {
	return withDelivery(h, (*queue.Delivery).Extend)
}

func withDelivery(h Handle, f func(*queue.Delivery) error) error {
	d, err := find[*delivery](h, anyDelivery)
	if err != nil {
		return err
	}
	return d.whileOpen(f)
}

// deliverySet is the open deliveries of one queue's handle.
type deliverySet struct {
	mu  sync.Mutex
	all map[*delivery]struct{}
}

func (s *deliverySet) add(d *delivery) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.all == nil {
		s.all = map[*delivery]struct{}{}
	}
	s.all[d] = struct{}{}
}

// remove keeps a delivery that is still unsettled as its queue begins to close, for giveBack.
func (s *deliverySet) remove(d *delivery) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if d.IsSettled() || d.from.life.Err() == nil {
		delete(s.all, d)
	}
}

func (s *deliverySet) giveBack() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for d := range s.all {
		if !d.IsSettled() {
			d.isGivenBack.Store(true)
			_ = d.Postpone(0) // it fails if the deadline has passed
		}
	}
	s.all = nil
}
