package queue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"
	"unsafe"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/layout"
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/chunklog"
	"github.com/casement/casement/internal/structures/lease"
	"github.com/casement/casement/internal/txn"
)

// Typed is a queue of Ts.
type Typed[T any] struct {
	Untyped Queue
	encoder layout.Encoder[T]
	types   [1]*layout.Type
	isFlat  bool // a T is its own encoding
	isBytes bool // a T is a []byte, and its own encoding
}

// Open finds or makes a queue of Ts.
func Open[T any](a *object.Attachment, name string, o Options) (*Typed[T], error) {
	q := new(Typed[T])
	return q, q.Open(a, name, o)
}

// Open is the function Open for a handle that the caller has allocated.
func (q *Typed[T]) Open(a *object.Attachment, name string, o Options) error {
	if err := q.encoder.Init(o.Codec, int(a.Segment.Heap.Largest())); err != nil {
		return a.Wrap(Kind, name, err)
	}
	_, isBytes := any((*T)(nil)).(*[]byte)
	q.isFlat, q.isBytes, q.types[0] = q.encoder.IsFlat(), isBytes && o.Codec == nil, q.encoder.Type()
	return q.Untyped.open(a, name, q.types[:], o)
}

// RequireNoCodec returns an error if the handle is unfit for calls that work in place.
func (q *Typed[T]) RequireNoCodec() error { return q.Untyped.Wrap(q.encoder.RequireNoCodec()) }

// bytesOf returns the memory of pointer-free Ts.
func bytesOf[T any](vs []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(vs))), shm.Size(len(vs))*shm.SizeOf[T]())
}

// PushValue pushes *v.
//
// Its body is Push's fast path for a short, pointer-free T. The record's size is then a constant, and the copy is inlined. A
// record of two words is written whole, by one CAS, if the processor has a CAS of two words.
func (q *Typed[T]) PushValue(ctx context.Context, wait bool, v *T) error {
	width := shm.Size(unsafe.Sizeof(*v))
	if !q.isFlat || width >= chunklog.LongMessage || ctx.Err() != nil {
		return q.pushEncoded(ctx, wait, v)
	}
	lent := q.Untyped.handle.Calls.TryAcquire()
	if lent == nil {
		return q.pushEncoded(ctx, wait, v)
	}
	p, size := &lent.State.Local.producer, chunklog.Position(0).After(width)

	from := p.End
	to := from + chunklog.MakeCursor(size, 1)
	if to < chunklog.MakeCursor(p.Tail.FastEnd, 0) && from.Index() < chunklog.MaxIndex && p.Tail.Sequence(from) < p.budgetEnd() {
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
			q.Untyped.root.arrivals.NotifyOne()
			lent.Release()
			return nil
		}
	}
	lent.Release()
	_, err := q.Untyped.pushSlow(ctx, wait, bytesOf(unsafe.Slice(v, 1)), 1)
	return err
}

func (q *Typed[T]) pushEncoded(ctx context.Context, wait bool, v *T) error {
	message, isView := q.encoder.View(v)
	if !isView {
		buffer := layout.NewBuffer()
		defer buffer.Recycle()
		if err := q.encoder.Append(buffer, v); err != nil {
			return q.Untyped.Wrap(err)
		}
		message = buffer.Bytes
	}
	_, err := q.Untyped.Push(ctx, wait, message, 1)
	return err
}

// PushValueAfter is PushValue with a delay.
func (q *Typed[T]) PushValueAfter(ctx context.Context, v *T, delay time.Duration) error {
	message, buffer, err := q.encoder.Encode(v)
	if err != nil {
		return q.Untyped.Wrap(err)
	}
	defer buffer.Recycle()
	return q.Untyped.PushAfter(ctx, true, message, delay)
}

// PushValueIn is PushValueAfter in a transaction.
func (q *Typed[T]) PushValueIn(tx *txn.Tx, v *T, delay time.Duration) error {
	message, buffer, err := q.encoder.Encode(v)
	if err != nil {
		return q.Untyped.Wrap(err)
	}
	defer buffer.Recycle()
	return q.Untyped.PushIn(tx, message, delay)
}

// PushValues pushes vs in order, waiting for room, and returns how many it pushed.
func (q *Typed[T]) PushValues(ctx context.Context, vs []T) (int, error) {
	if q.isFlat || len(vs) == 0 {
		return q.Untyped.Push(ctx, true, bytesOf(vs), len(vs))
	}
	for i := range vs {
		if err := q.PushValue(ctx, true, &vs[i]); err != nil {
			return i, err
		}
	}
	return len(vs), nil
}

// TakeValue takes a message into *v. On lease, and only then, there must be a Delivery to fill in.
//
// Most of it is tryTake for a short, pointer-free T that is a record by itself. The record's
// header and size are then constants, which takes a fifth off the time of a Pop.
func (q *Typed[T]) TakeValue(ctx context.Context, mode Mode, v *T, d *Delivery) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	lent := q.Untyped.handle.Calls.TryAcquire()
	width := shm.Size(unsafe.Sizeof(*v))
	if width == shm.Size(unsafe.Sizeof([]byte{})) && q.isBytes && mode&Lease == 0 && lent != nil {
		c := &lent.State.Local.consumer
		if message, _, result := c.tryTake(mode, 1); result == took {
			shm.Step(shm.Plain)
			*(*[]byte)(unsafe.Pointer(v)) = c.clones.clone(message.All(), c.streak)
			lent.Release()
			return nil
		}
	}
	if !q.isFlat || width >= chunklog.LongMessage || lent == nil || lent.State.Local.consumer.head.FastEnd == 0 {
		return q.takeEncoded(ctx, lent, mode, v, d)
	}
	c, size := &lent.State.Local.consumer, chunklog.Position(0).After(width)

	from := c.head.HeadCursor.Load()
	place := from
	if from == c.ownCursor {
		place = from.Untagged()
	}
	fastEnd, step := chunklog.MakeCursor(c.head.FastEnd, 0), chunklog.MakeCursor(size, 1)
	if place >= fastEnd-min(step, fastEnd) { // another consumer's lease sets high bits, and so leads here too
		return q.takeEncoded(ctx, lent, mode, v, d)
	}
	pos, to := place.Position(), place+step
	r := chunklog.Record{Word: c.head.HeaderOf(pos, size), Header: chunklog.MakeHeader(chunklog.Published, place.Index(), 1, width)}
	if r.Word.Load() != r.Header || q.Untyped.mayHaveRetry() {
		return q.takeEncoded(ctx, lent, mode, v, d)
	}

	switch payloadAt := chunklog.ChunkHeaderSize + shm.Size(pos) + shm.WordSize; {
	case mode&Lease == 0 && c.head.HeadCursor.CompareAndSwap(from, to):
		q.Untyped.root.departures.NotifyOne()
	case mode&Lease != 0 && len(c.spares) > 0 &&
		c.tally.Advance(c.spare().Ref, &c.head, from, to, lease.MakeExtent(payloadAt, width), q.Untyped.clock.Now()):
		*d = c.useSpare(to, false)
	default:
		return q.takeEncoded(ctx, lent, mode, v, d)
	}
	c.noteTaken()
	if pos^(pos+size) >= chunklog.PrefetchUnit && c.streak > chunklog.StreamingAfter {
		c.head.Records.Prefetch(shm.Offset(pos+chunklog.PrefetchAhead), max(shm.Size(size), chunklog.PrefetchUnit))
	}
	shm.Step(shm.Plain)
	*v = *(*T)(r.Payload().Base())
	lent.Release()
	return nil
}

// takeEncoded is TakeValue for any T. It takes over the per-call context, unless lent is nil.
func (q *Typed[T]) takeEncoded(ctx context.Context, lent *lentCall, mode Mode, v *T, d *Delivery) error {
	taken, err := q.Untyped.takeWith(ctx, lent, mode, 1)
	if err != nil {
		return err
	}
	shm.Step(shm.Plain)
	if d != nil {
		taken.Deliver(d)
	}
	if q.encoder.MayRunUserCode() {
		return q.decodeOrGiveBack(taken, v, d)
	}
	err = q.decode(taken.Bytes(), v)
	taken.Done()
	return err
}

var errDecoderPanicked = fmt.Errorf("%w: the decoder has panicked", fault.ErrDecode)

// decodeOrGiveBack ends a take whose codec or marshaler may refuse the message, or panic. A delivery then fails.
func (q *Typed[T]) decodeOrGiveBack(taken Taken, v *T, d *Delivery) (err error) {
	decoded := false
	defer func() {
		taken.Done()
		if d != nil && !decoded {
			err = errors.Join(err, d.FailToDecode(cmp.Or(err, errDecoderPanicked)))
		}
	}()
	err = q.decode(taken.Bytes(), v)
	decoded = err == nil
	return err
}

// cloneBuffer is Go memory from which a busy consumer cuts its copies of short messages.
type cloneBuffer struct {
	bytes []byte
	used  int
}

// clone copies a message to the Go heap. Go's allocator would take half of a consumer's time over short messages, so one
// allocation serves sixteen.
func (b *cloneBuffer) clone(message []byte, streak chunklog.Streak) []byte {
	const short, together = 256, 16
	n := len(message)
	if n == 0 || n > short || streak < chunklog.StreamingAfter {
		return append([]byte(nil), message...)
	}
	if len(b.bytes)-b.used < n {
		b.bytes, b.used = make([]byte, together*n), 0
	}
	clone := b.bytes[b.used : b.used+n : b.used+n]
	b.used += n
	copy(clone, message)
	return clone
}

// PopValues waits for a message, pops as many as are there and fit, and returns their number. It leaves out the messages
// that it cannot decode, and returns their errors too.
func (q *Typed[T]) PopValues(ctx context.Context, into []T) (int, error) {
	if q.isFlat && len(into) > 0 {
		return q.popFlat(ctx, into)
	}
	var failures []error
	decoded := 0
	_, err := q.Untyped.PopBatch(ctx, true, len(into), func(messages []byte, n int) {
		each := len(messages) / n // several come together if a flat type omits a field
		for i := range n {
			if err := q.decode(messages[i*each:][:each], &into[decoded]); err != nil {
				failures = append(failures, err)
				continue
			}
			decoded++
		}
	})
	return decoded, cmp.Or(err, errors.Join(failures...))
}

func (q *Typed[T]) popFlat(ctx context.Context, into []T) (int, error) {
	taken, err := q.Untyped.Take(ctx, Wait, len(into))
	if err != nil {
		return 0, err
	}
	rest := bytesOf(into)
	if taken.Count == len(into) { // as in a stream of equal batches
		shm.Copy(rest, taken.Bytes())
		taken.Done()
		return len(into), nil
	}
	return q.Untyped.popOn(taken, len(into), func(messages []byte, _ int) {
		shm.Copy(rest[:len(messages)], messages)
		rest = rest[len(messages):]
	}), nil
}

func (q *Typed[T]) decode(message []byte, v *T) error {
	if err := q.encoder.Decode(message, v); err != nil {
		return q.Untyped.Wrap(layout.MessageError(message, err))
	}
	return nil
}
