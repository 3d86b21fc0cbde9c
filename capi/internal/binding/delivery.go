package binding

import (
	"errors"
	"sync"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/structures/queue"
)

// delivery is a message that was received from a queue.
type delivery struct {
	message
	queue.Delivery
	from *openedQueue
}

func (*delivery) noun() string { return "message" }

func (d *delivery) close() error {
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

// Ack removes a message from its queue.
func Ack(h Handle) error {
	return withDelivery(h, (*queue.Delivery).Ack)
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
	d, err := find[*delivery](h, "a message that was received from a queue")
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
			_ = d.Postpone(0) // it fails if the deadline has passed
		}
	}
	s.all = nil
}
