package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"unsafe"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/layout"
	"github.com/casement/casement/window/internal/message"
)

// Queue is a queue of Ts on another node.
type Queue[T any] struct {
	*Handle
	Encoder *layout.Encoder[T]
}

func appendValue[T any](w message.Writer, e *layout.Encoder[T], v *T) (message.Writer, error) {
	encoded, buffer, err := e.Encode(v)
	if err != nil {
		return w, err
	}
	defer buffer.Recycle()
	return w.Bytes(encoded), nil
}

// DecodeFailure takes the result of decoding. Unless a marshaler has refused, a failure is damage.
func DecodeFailure(cause error) error {
	if cause == nil || layout.IsUndecodable(cause) {
		return cause
	}
	return fmt.Errorf("%w: %w", fault.ErrCorrupt, cause)
}

// Add pushes messages, and returns how many.
func (q *Queue[T]) Add(ctx context.Context, wait bool, vs []T) (int, error) {
	buffer := buffers.Get().(*message.Writer)
	defer buffers.Put(buffer)
	w, encoded, refusal := q.appendMessages(opPush.begin((*buffer)[:0]).Int(q.id).Bool(wait), vs)
	if len(w) <= maxPayload {
		*buffer = w
	}
	if encoded == 0 && refusal != nil {
		return 0, q.Wrap(refusal)
	}
	reply, err := q.call(ctx, w)
	if err != nil {
		return 0, err
	}
	r := message.Read(reply)
	n, err := r.Upto(encoded), r.Failure()
	if errors.Is(err, context.Canceled) {
		err = cmp.Or(ctx.Err(), err)
	}
	return n, q.Wrap(cmp.Or(r.End(), err, refusal))
}

// appendMessages appends vs up to the first message that cannot be encoded, and returns how many it
// has appended.
func (q *Queue[T]) appendMessages(w message.Writer, vs []T) (_ message.Writer, n int, err error) {
	if q.Encoder.IsFlat() {
		width := q.Encoder.Type().Width()
		for some := range slices.Chunk(vs, math.MaxInt32) {
			w = batch{len(some), unsafe.Slice((*byte)(unsafe.Pointer(&some[0])), len(some)*width)}.write(w)
		}
		return w, len(vs), nil
	}
	for i := range vs {
		longer, err := appendValue(w.Int(1), q.Encoder, &vs[i])
		if err != nil {
			return w, i, err
		}
		w = longer
	}
	return w, len(vs), nil
}

// Take pops at least one message, unless it fails. It leaves out each message that it cannot
// decode, and returns a *codec.DecodeError for that message.
func (q *Queue[T]) Take(ctx context.Context, wait bool, into []T) (n int, err error) {
	reply, err := q.call(ctx, q.begin(opPop).Bool(wait).Int(int64(len(into))))
	if err != nil {
		return 0, err
	}
	r := message.Read(reply)
	var failures []error
	for r.More() {
		next := readBatch(r)
		if next.count > len(into)-n {
			return n, q.Wrap(message.ErrMalformed)
		}
		for i := range next.count {
			each := len(next.data) / next.count
			encoded := next.data[i*each:][:each]
			if err := q.Encoder.Decode(encoded, &into[n]); err != nil {
				failures = append(failures, layout.MessageError(encoded, err))
				continue
			}
			n++
		}
	}
	return n, q.Wrap(cmp.Or(r.End(), errors.Join(failures...)))
}

// Delivery is a message that the agent holds for this rank.
type Delivery[T any] struct {
	handle   *Handle
	id       int64
	attempts int
	value    T
}

// Lease receives a message, which the agent holds until it is settled.
func (q *Queue[T]) Lease(ctx context.Context, wait bool) (*Delivery[T], error) {
	reply, err := q.call(ctx, q.begin(opReceive).Bool(wait))
	if err != nil {
		return nil, err
	}
	r := message.Read(reply)
	d := &Delivery[T]{handle: q.Handle, id: r.Int(), attempts: int(r.Int())}
	err = DecodeFailure(q.Encoder.Decode(r.Bytes(), &d.value))
	if layout.IsUndecodable(err) {
		_, nackErr := q.callNoWait(q.begin(opUndecodable).Int(d.id))
		return nil, errors.Join(q.Wrap(err), nackErr)
	}
	return d, q.Wrap(cmp.Or(r.End(), err))
}

// CloseSend closes the queue for all producers.
func (q *Queue[T]) CloseSend() error {
	_, err := q.callNoWait(q.begin(opCloseSend))
	return err
}

// Value returns the message.
func (d *Delivery[T]) Value() T { return d.value }

// Attempts returns how often the message has been delivered.
func (d *Delivery[T]) Attempts() int { return d.attempts }

// Ack removes the message from the queue.
func (d *Delivery[T]) Ack() error { return d.settle(true) }

// Nack gives the message back.
func (d *Delivery[T]) Nack() error { return d.settle(false) }

func (d *Delivery[T]) settle(ack bool) error {
	_, err := d.handle.callNoWait(d.handle.begin(opSettle).Int(d.id).Bool(ack))
	return err
}
