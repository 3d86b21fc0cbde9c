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
	if err := r.findOrMake(a, name, types, o); err != nil {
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

// Clear pops the messages that are waiting, but no more than there were, so that it ends
// beside a producer. Deliveries stay with their holders.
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
