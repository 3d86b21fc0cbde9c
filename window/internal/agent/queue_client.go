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
	Codec *layout.Codec[T]
}

func appendValue[T any](w message.Writer, codec *layout.Codec[T], v *T) message.Writer {
	b, ok := codec.View(v)
	if !ok {
		b = codec.Append(nil, v)
	}
	return w.Bytes(b)
}

func corrupt(cause error) error {
	if cause == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", fault.ErrCorrupt, cause)
}

// Add pushes messages, and returns how many.
func (q *Queue[T]) Add(ctx context.Context, wait bool, vs []T) (int, error) {
	w := q.begin(opPush).Bool(wait)
	if width := q.Codec.Type().Width(); width >= 0 {
		for some := range slices.Chunk(vs, math.MaxInt32) {
			w = batch{len(some), unsafe.Slice((*byte)(unsafe.Pointer(&some[0])), len(some)*width)}.write(w)
		}
	} else {
		for i := range vs {
			w = appendValue(w.Int(1), q.Codec, &vs[i])
		}
	}
	reply, err := q.call(ctx, w)
	if err != nil {
		return 0, err
	}
	r := message.Read(reply)
	n, err := r.Upto(len(vs)), r.Failure()
	if errors.Is(err, context.Canceled) {
		err = cmp.Or(ctx.Err(), err)
	}
	return n, q.Wrap(cmp.Or(r.End(), err))
}

// Take pops at least one message, unless it fails.
func (q *Queue[T]) Take(ctx context.Context, wait bool, into []T) (n int, err error) {
	reply, err := q.call(ctx, q.begin(opPop).Bool(wait).Int(int64(len(into))))
	if err != nil {
		return 0, err
	}
	r := message.Read(reply)
	for r.More() {
		next := readBatch(r)
		if next.count > len(into)-n {
			return n, q.Wrap(message.ErrMalformed)
		}
		for i := range next.count {
			each := len(next.data) / next.count
			if err := q.Codec.Decode(next.data[i*each:][:each], &into[n]); err != nil {
				return n, q.Wrap(corrupt(err))
			}
			n++
		}
	}
	return n, q.Wrap(r.End())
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
	err = corrupt(q.Codec.Decode(r.Bytes(), &d.value))
	return d, q.Wrap(cmp.Or(r.End(), err))
}

// CloseSend closes the queue for all producers.
func (q *Queue[T]) CloseSend() error {
	_, err := q.callNoWait(q.begin(opCloseSend))
	return err
}

// Value returns the message.
func (d *Delivery[T]) Value() T { return d.value }

// Attempts returns how often it has been delivered.
func (d *Delivery[T]) Attempts() int { return d.attempts }

// Ack removes it from the queue.
func (d *Delivery[T]) Ack() error { return d.settle(true) }

// Nack gives it back.
func (d *Delivery[T]) Nack() error { return d.settle(false) }

func (d *Delivery[T]) settle(ack bool) error {
	_, err := d.handle.callNoWait(d.handle.begin(opSettle).Int(d.id).Bool(ack))
	return err
}
