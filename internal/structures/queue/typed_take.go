package queue

import (
	"context"
	"errors"
	"time"
	"unsafe"

	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/chunklog"
)

// TakeValue takes a message into *v. On lease, and only then, there must be a Delivery to fill in.
//
// Most of it is tryTake for a short, pointer-free T that is a record by itself. The record's
// header and size are then constants, which takes a fifth off the time of a Pop.
func (q *Typed[T]) TakeValue(ctx context.Context, mode Mode, v *T, d *Delivery) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	lent := q.handle.Calls.TryAcquire()
	width := shm.Size(unsafe.Sizeof(*v))
	if width == shm.Size(unsafe.Sizeof([]byte{})) && q.isBytes && mode&Lease == 0 && lent != nil {
		c := &lent.State.Local.consumer
		if message, _, result := c.tryTake(mode, 1); result == took {
			shm.Step(shm.Plain)
			*(*[]byte)(unsafe.Pointer(v)) = c.clone(message.All())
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
	if from == c.ownClaim {
		place = from.Untagged()
	}
	fastEnd, step := chunklog.MakeCursor(c.head.FastEnd, 0), chunklog.MakeCursor(size, 1)
	if place >= fastEnd-min(step, fastEnd) { // another consumer's lease sets high bits, and so leads here too
		return q.takeEncoded(ctx, lent, mode, v, d)
	}
	pos, to := place.Position(), place+step
	r := chunklog.Record{Word: c.head.HeaderOf(pos, size), Header: chunklog.MakeHeader(chunklog.Published, place.Index(), 1, width)}
	if r.Word.Load() != r.Header || q.root.returns.Load() != c.returnsSeen {
		return q.takeEncoded(ctx, lent, mode, v, d)
	}

	switch {
	case mode&Lease == 0 && c.head.HeadCursor.CompareAndSwap(from, to):
		q.root.departures.NotifyOne()
	case mode&Lease != 0 && len(c.spares) > 0 && c.claimOnLease(from, to):
		d.queue, d.receipt = &q.Queue, c.ownReceipt()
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

// takeEncoded is TakeValue for any T. It takes over the per-call context, if there is one.
func (q *Typed[T]) takeEncoded(ctx context.Context, lent *lentCall, mode Mode, v *T, d *Delivery) error {
	taken, err := q.takeWith(ctx, lent, mode, 1)
	if err != nil {
		return err
	}
	shm.Step(shm.Plain)
	if q.encoder.MayRunUserCode() {
		return q.decodeOrGiveBack(taken, v, d)
	}
	err = q.decode(taken.Bytes(), v)
	if d != nil {
		taken.Deliver(d)
	}
	taken.Done()
	return err
}

// UndecodableDelay is how long a message stays away after a receiver has failed to decode it.
const UndecodableDelay = time.Second

// decodeOrGiveBack ends a take whose codec or marshaler may refuse the message, or panic. A
// delivery then goes back, with a delay: another program may be able to decode it, and
// meanwhile the messages behind it get their turn.
func (q *Typed[T]) decodeOrGiveBack(taken Taken, v *T, d *Delivery) (err error) {
	if d != nil {
		taken.Deliver(d)
	}
	decoded := false
	defer func() {
		taken.Done()
		if d != nil && !decoded {
			err = errors.Join(err, d.NackAfter(UndecodableDelay))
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

// clone copies a message to the Go heap. The allocator would take half of a
// consumer's time over short ones, so it serves sixteen at once.
func (c *consumer) clone(message []byte) []byte {
	const short, together = 256, 16
	b, n := &c.clones, len(message)
	if n == 0 || n > short || c.streak < chunklog.StreamingAfter {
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
