package queue

import (
	"context"
	"unsafe"

	"github.com/casement/casement/internal/layout"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/chunklog"
)

// PushValue pushes *v.
//
// Its body is Push's fast path for a short, pointer-free T. The record's size is then a
// constant, and the copy is inlined. A record of two words is written whole, by one CAS, if
// the processor can do that.
func (q *Typed[T]) PushValue(ctx context.Context, wait bool, v *T) error {
	width := shm.Size(unsafe.Sizeof(*v))
	if !q.isFlat || width >= chunklog.LongMessage || ctx.Err() != nil {
		return q.pushEncoded(ctx, wait, v)
	}
	lent := q.handle.Calls.TryAcquire()
	if lent == nil {
		return q.pushEncoded(ctx, wait, v)
	}
	p, size := &lent.State.Local.producer, chunklog.Position(0).After(width)

	from := p.End
	to := from + chunklog.MakeCursor(size, 1)
	if to < chunklog.MakeCursor(p.Tail.FastEnd, 0) && from.Index() < chunklog.MaxIndex && p.Tail.Sequence(from) < p.budget.end {
		r := chunklog.Record{Word: p.Tail.HeaderOf(from.Position(), size), Header: chunklog.MakeHeader(chunklog.Reserved, from.Index(), 1, width)}
		pushed := false
		switch {
		case size == 2*shm.WordSize && r.Word.StartsPair():
			var payload uint64
			*(*T)(unsafe.Pointer(&payload)) = *v
			p.RaceRelease()
			pushed = r.Word.SetPair(r.Header.In(chunklog.Published), payload)
			if pushed {
				p.MoveEnd(to)
			}
		case r.Word.CompareAndSwap(chunklog.VacantHeader, r.Header):
			p.MoveEnd(to)
			shm.Step(shm.Plain)
			*(*T)(r.Payload().Base()) = *v
			pushed = p.Publish(r)
		}
		if pushed {
			q.root.arrivals.NotifyOne()
			lent.Release()
			return nil
		}
	}
	lent.Release()
	_, err := q.pushSlow(ctx, wait, bytesOf(unsafe.Slice(v, 1)), 1)
	return err
}

func (q *Typed[T]) pushEncoded(ctx context.Context, wait bool, v *T) error {
	if encoded, ok := q.encoder.View(v); ok {
		_, err := q.Push(ctx, wait, encoded, 1)
		return err
	}
	buffer := layout.NewBuffer()
	defer buffer.Recycle()
	if err := q.encoder.Append(buffer, v); err != nil {
		return q.Wrap(err)
	}
	_, err := q.Push(ctx, wait, buffer.Bytes, 1)
	return err
}
