package queue

import (
	"context"
	"unsafe"

	"github.com/casement/casement/internal/shm"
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
	if q.isBytes && mode&Lease == 0 && lent != nil {
		c := &lent.State.Local.consumer
		if message, _, result := c.tryTake(mode, 1); result == took {
			shm.Step(shm.Plain)
			*(*[]byte)(unsafe.Pointer(v)) = c.clone(message.All())
			lent.Release()
			return nil
		}
	}
	width := shm.Size(unsafe.Sizeof(*v))
	if !q.isFlat || width >= longMessage || lent == nil || lent.State.Local.consumer.head.fastEnd == 0 {
		return q.takeEncoded(ctx, lent, mode, v, d)
	}
	c, size := &lent.State.Local.consumer, position(0).after(width)

	from := c.head.headCursor.Load()
	place := from
	if from == c.ownClaim {
		place = from.withoutLease()
	}
	fastEnd, step := makeCursor(c.head.fastEnd, 0), makeCursor(size, 1)
	if place >= fastEnd-min(step, fastEnd) { // another consumer's lease sets high bits, and so leads here too
		return q.takeEncoded(ctx, lent, mode, v, d)
	}
	pos, to := place.position(), place+step
	r := record{c.head.headerOf(pos, size), makeHeader(published, place.index(), 1, width)}
	if r.word.Load() != r.header || q.root.returns.Load() != c.returnsSeen {
		return q.takeEncoded(ctx, lent, mode, v, d)
	}

	switch {
	case mode&Lease == 0 && c.head.headCursor.CompareAndSwap(from, to):
		q.root.departures.NotifyOne()
	case mode&Lease != 0 && len(c.spares) > 0 && c.claimOnLease(from, to):
		d.queue, d.receipt = &q.Queue, c.ownReceipt()
	default:
		return q.takeEncoded(ctx, lent, mode, v, d)
	}
	c.noteTaken()
	if pos^(pos+size) >= prefetchUnit && c.streak > streamingAfter {
		c.head.records.Prefetch(shm.Offset(pos+prefetchAhead), max(shm.Size(size), prefetchUnit))
	}
	shm.Step(shm.Plain)
	*v = *(*T)(r.payload().Base())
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
	err = q.decode(taken.Bytes(), v)
	if d != nil {
		taken.Deliver(d)
	}
	taken.Done()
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
	if n == 0 || n > short || c.streak < streamingAfter {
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
