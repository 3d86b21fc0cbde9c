package queue

import (
	"context"

	iqueue "github.com/casement/casement/internal/structures/queue"
)

// PushInPlace is Push for a message of n bytes, which fill writes straight into
// shared memory. The slice starts out zeroed and is valid until fill returns. fill
// runs at most once; if it fails or panics, or its process dies, nothing is pushed.
// A slow fill holds up nobody, but later messages may overtake it.
//
// The calls that work in place refuse a handle that has a codec, with fs.ErrInvalid.
func PushInPlace(ctx context.Context, q *Queue[[]byte], n int, fill func([]byte) error) error {
	if err := q.typed.RequireNoCodec(); err != nil {
		return err
	}
	return q.typed.Untyped.PushInPlace(ctx, n, fill)
}

// PopInPlace is Pop without the copy. read is shown the message in shared memory, and must
// neither change nor keep the slice. The message is taken whatever read returns, and read's
// error comes back as it is.
func PopInPlace(ctx context.Context, q *Queue[[]byte], read func([]byte) error) error {
	if err := q.typed.RequireNoCodec(); err != nil {
		return err
	}
	taken, err := q.typed.Untyped.Take(ctx, iqueue.Wait, 1)
	if err != nil {
		return err
	}
	defer taken.Done()
	taken.StepOut()
	defer taken.StepIn()
	return read(taken.Bytes())
}

// ReceiveInPlace is Receive without the copy. d.Value is shared memory, which handle must
// neither change nor keep. It is valid until handle returns, also after d has been settled or
// has expired.
//
// Unless handle has settled d, returning nil acks d, and an error or a panic is d.Fail. The
// result is handle's error as it is, or else the ack's error.
func ReceiveInPlace(ctx context.Context, q *Queue[[]byte], handle func(d *Delivery[[]byte]) error) error {
	if err := q.typed.RequireNoCodec(); err != nil {
		return err
	}
	d := new(Delivery[[]byte])
	return q.typed.Untyped.ReceiveInPlace(ctx, &d.lease, func(message []byte) error {
		d.value = message
		defer func() { d.value = nil }()
		return handle(d)
	})
}
