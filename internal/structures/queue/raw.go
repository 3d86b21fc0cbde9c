package queue

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/layout"
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/chunklog"
	"github.com/casement/casement/internal/structures/lease"
)

// Raw is a queue for callers without its Go type. It refuses bytes that are not messages
// of the recorded type, which would look like damage to a consumer.
type Raw struct{ Queue }

// OpenRaw is Kind.Open, with the concrete type.
func OpenRaw(a *object.Attachment, name string, opts object.Options) (*Raw, error) {
	return OpenRawWith(a, name, opts.Types, Options{Limit: opts.Limit, MustExist: opts.MustExist})
}

// OpenRawWith is OpenRaw with all of a queue's options.
func OpenRawWith(a *object.Attachment, name string, types []*layout.Type, o Options) (*Raw, error) {
	r := new(Raw)
	if err := r.open(a, name, types, o); err != nil {
		return nil, err
	}
	return r, nil
}

// HasSpareContext reports whether another call could begin now.
func (r *Raw) HasSpareContext() bool { return r.handle.Calls.HasSpare() }

// Push is Queue.Push, and fails with layout.ErrMalformed unless payload is count messages.
func (r *Raw) Push(ctx context.Context, wait bool, payload []byte, count int) (int, error) {
	if err := r.Verify(payload, count); err != nil {
		return 0, r.Wrap(err)
	}
	return r.Queue.Push(ctx, wait, payload, count)
}

// Verify returns the error that Push would for a malformed payload.
func (r *Raw) Verify(payload []byte, count int) error {
	isTooMany := r.Width > 0 && count > len(payload) // so many that their size could overflow
	if count < 0 || isTooMany || !r.Holds(shm.Size(len(payload)), count) {
		return fmt.Errorf("%w: %d bytes are not %d of its messages", layout.ErrMalformed, len(payload), count)
	}
	if r.Width < 0 {
		return r.typ.Verify(payload)
	}
	return nil
}

// Bounds are a queue's limit in messages and its bound in bytes. A nil field changes nothing, and zero removes the bound.
type Bounds struct{ Limit, MaxBytes *int64 }

// SetBounds changes the bounds for every process. Lowering a bound drops no message.
func (r *Raw) SetBounds(b Bounds) error {
	return r.Wrap(r.do(func(*call) error {
		r.setBounds(b)
		return nil
	}))
}

// Clear pops the messages that are waiting. It pops no more than the queue had at the start, so it ends even while a
// producer is pushing. Deliveries stay with their holders.
func (r *Raw) Clear() error {
	left, err := r.Len()
	for left > 0 && err == nil {
		var popped int
		popped, err = r.PopBatch(context.Background(), false, left, func([]byte, int) {})
		left -= popped
	}
	if errors.Is(err, fault.ErrEmpty) || errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// History is what has become of a message. It is zero if the message has never been delivered.
type History struct {
	Attempts, Failures int
	Due                shm.Instant // zero unless the message is delayed
	Deaths             int         // zero unless the message's latest delivery ended with a death
}

// OpenToRestore makes a queue in a segment that nobody else can see yet. before is the sequence number of its first message.
// The limit is recorded, but this handle ignores it.
func OpenToRestore(a *object.Attachment, name string, t *layout.Type, limit int, before uint64) (*Raw, error) {
	r, err := OpenRaw(a, name, object.Options{Types: []*layout.Type{t}, Limit: limit})
	if err != nil {
		return nil, err
	}
	r.isRestoring = true
	r.root.Head.Load().Deref(r.mem).Base.Store(chunklog.Sequence(before))
	return r, nil
}

// Restore adds count messages, which lie end to end in payload. Messages that have a history
// must come first, and one at a time. It never waits for room.
func (r *Raw) Restore(payload []byte, count int, from History) error {
	if _, err := r.Push(context.Background(), false, payload, count); err != nil || from == (History{}) {
		return err
	}
	h := lease.History(0).With(lease.Attempts, from.Attempts).With(lease.Failures, from.Failures)
	if from.Deaths > 0 {
		h = h.With(lease.Deaths, from.Deaths-1).AfterDeath()
	}
	return r.Wrap(r.do(func(c *call) error {
		if err := c.consumer.findSpare(Lease); err != nil {
			return err
		}
		front, header := c.consumer.seekFront()
		c.consumer.takeRecord(Lease, 1, front, header) // there is no other consumer, so this succeeds
		l := c.consumer.delivery.owned
		const few = 1024 // delayed messages, which may as well stay on their leases and so keep their places in a dump
		mayMove := from.Due != 0 && !l.isLarge() && r.leases.Count() > few
		if !mayMove || !c.moveToMap(l, c, lease.Envelope{History: h, Message: r.leases.Envelope(l.Ref).Message}, from.Due) {
			l.Record(h, from.Due)
			r.owned.disown(l)
		}
		return nil
	}))
}
