package queue

import (
	"context"
	"unsafe"

	"github.com/casement/casement/internal/shm"
)

// PushValue pushes *v.
//
// Its body is Push's fast path for a short, pointer-free T. The record's size is then a
// constant, and the copy is inlined.
func (q *Typed[T]) PushValue(ctx context.Context, wait bool, v *T) error {
	width := shm.Size(unsafe.Sizeof(*v))
	if !q.isFlat || width >= longMessage || ctx.Err() != nil {
		return q.pushEncoded(ctx, wait, v)
	}
	lent := q.handle.Calls.TryAcquire()
	if lent == nil {
		return q.pushEncoded(ctx, wait, v)
	}
	p, size := &lent.State.Local.producer, position(0).after(width)

	from := p.end
	to := from + makeCursor(size, 1)
	if to < makeCursor(p.tail.fastEnd, 0) && from.index() < maxIndex && p.tail.sequence(from) < p.budget.end {
		r := record{p.tail.headerOf(from.position(), size), makeHeader(reserved, from.index(), 1, width)}
		if r.word.CompareAndSwap(vacantHeader, r.header) {
			p.moveEnd(to)
			shm.Step(shm.Plain)
			*(*T)(r.payload().Base()) = *v
			if p.publish(r) {
				lent.Release()
				return nil
			}
		}
	}
	lent.Release()
	_, err := q.pushSlow(ctx, wait, bytesOf(unsafe.Slice(v, 1)), 1)
	return err
}

func (q *Typed[T]) pushEncoded(ctx context.Context, wait bool, v *T) error {
	if encoded, ok := q.codec.View(v); ok {
		_, err := q.Push(ctx, wait, encoded, 1)
		return err
	}
	buffer := q.codec.Encode(v)
	defer buffer.Recycle()
	_, err := q.Push(ctx, wait, buffer.Bytes, 1)
	return err
}
