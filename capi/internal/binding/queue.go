package binding

import (
	"context"
	"sync"

	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/structures/queue"
)

type openedQueue struct {
	*queue.Raw
	form       form
	inPlace    inPlaceCount
	deliveries deliverySet

	life    context.Context // ends when it is closed
	endLife context.CancelFunc
	calls   sync.RWMutex // close holds it, and each push, receive, ack and nack shares it
}

func openQueue(a *object.Attachment, name string, o Options) (container, error) {
	types, err := o.Type.layouts(queue.Kind)
	if err != nil {
		return nil, err
	}
	options := queue.Options{Limit: int(o.Limit), AckDeadline: o.AckDeadline.duration(), AutoRemove: o.AutoRemove}
	if o.DeadLetter != "" || o.DeadLetterAttempts != 0 {
		options.DeadLetter = &queue.DeadLetter{Name: o.DeadLetter, Attempts: int(o.DeadLetterAttempts)}
	}
	raw, err := queue.OpenRawWith(a, name, types, options)
	if err != nil {
		return nil, err
	}
	q := &openedQueue{Raw: raw, form: formOf(a, raw.Type(), o.Type)}
	q.life, q.endLife = context.WithCancel(context.Background())
	return q, nil
}

func (*openedQueue) noun() string               { return "queue" }
func (q *openedQueue) types() (key, value Type) { return Any, q.form.Type }

func (q *openedQueue) push(message []byte, timeout Milliseconds) error {
	encoded, err := q.form.encode(message)
	if err != nil {
		return q.Wrap(err)
	}
	q.calls.RLock()
	defer q.calls.RUnlock()
	return within(q.life, timeout, func(ctx context.Context, wait bool) error {
		_, err := q.Push(ctx, wait, encoded, 1)
		return err
	})
}

func (q *openedQueue) take(mode queue.Mode, timeout Milliseconds) (taken queue.Taken, err error) {
	err = within(q.life, timeout, func(ctx context.Context, wait bool) (err error) {
		taken, err = q.Take(ctx, mode|queue.WaitIf(wait), 1)
		return err
	})
	return taken, err
}

func (q *openedQueue) receive(timeout Milliseconds) (Message, error) {
	q.calls.RLock()
	defer q.calls.RUnlock()
	taken, err := q.take(queue.Lease, timeout)
	if err != nil {
		return Message{}, err
	}
	d := &delivery{from: q}
	taken.Deliver(&d.Delivery)
	data, err := q.read(taken, d)
	if err != nil {
		_ = d.FailToDecode(err) // so that the messages behind it get their turn
		return Message{}, err
	}
	d.pin(data)
	d.StartDeadline()
	q.deliveries.add(d)
	return Message{Handle: add(d), Data: data, Attempts: d.Attempts()}, nil
}

// read returns the data of a message, in place or as a copy. It takes the place of taken.Done.
func (q *openedQueue) read(taken queue.Taken, d *delivery) ([]byte, error) {
	if !q.inPlace.admit(q.form, taken.Bytes(), q) {
		return q.copyOut(nil, taken)
	}
	d.release = func() {
		taken.Done()
		q.inPlace.Add(-1)
	}
	return taken.Bytes(), nil
}

func (q *openedQueue) copyOut(dst []byte, taken queue.Taken) ([]byte, error) {
	defer taken.Done()
	data, err := q.form.appendValue(dst, taken.Bytes())
	return data, q.Wrap(err)
}

// Pop takes a message for good. If it fits the buffer, it lies there and has no handle.
func Pop(h Handle, timeout Milliseconds, buffer []byte) (Message, error) {
	q, err := find[*openedQueue](h, "a queue")
	if err != nil {
		return Message{}, err
	}
	taken, err := q.take(0, timeout)
	if err != nil {
		return Message{}, err
	}
	data, err := q.copyOut(buffer[:0:len(buffer)], taken)
	switch {
	case err != nil:
		return Message{}, err
	case len(data) > len(buffer):
		return lend(data, nil), nil
	}
	return Message{Data: buffer[:copy(buffer, data)]}, nil // printing JSON may have moved it
}

// close gives back the deliveries itself. The queue's own handle would do that only after the last
// message that is open in place had been closed.
func (q *openedQueue) close() error {
	q.endLife()
	q.calls.Lock()
	defer q.calls.Unlock()
	q.deliveries.giveBack()
	return q.Close()
}
