package queue

import (
	"context"

	iqueue "github.com/casement/casement/internal/structures/queue"
)

// ReceiveAny is Receive on several queues, which were opened through one Segment. It
// returns a delivery and the index of its queue. Each pass over the queues prefers the
// earlier queue, so their order is a strict priority. ReceiveAny returns io.EOF when all
// the queues have ended.
//
// With an error, index names the queue at fault, or is -1.
func ReceiveAny[T any](ctx context.Context, qs ...*Queue[T]) (index int, d *Delivery[T], err error) {
	d = new(Delivery[T]) // once inlined, it can live on the caller's stack
	index, d, err = d.receiveAny(ctx, qs)
	return
}

// receiveAny makes the first pass itself, since the first pass usually finds a message.
func (d *Delivery[T]) receiveAny(ctx context.Context, qs []*Queue[T]) (index int, _ *Delivery[T], err error) {
	index, err = iqueue.RequireChoice(len(qs), func(i int) *iqueue.Queue { return qs[i].inner() })
	if err != nil {
		return index, nil, err
	}
	if err := ctx.Err(); err != nil {
		return -1, nil, err
	}
	for index = range qs {
		err = qs[index].typed.TakeValue(context.Background(), iqueue.Lease|iqueue.WaitsElsewhere, &d.value, &d.lease)
		if err != ErrEmpty { //nolint:errorlint // it comes bare
			break
		}
	}
	if err != nil && iqueue.IsWorthAnotherPass(err) {
		index, err = d.awaitAny(ctx, qs)
	}
	d, err = handOut(d, err)
	return index, d, err
}

func (d *Delivery[T]) awaitAny(ctx context.Context, qs []*Queue[T]) (index int, err error) {
	const usual = 8 // this many stay on the stack
	queues := make([]*iqueue.Queue, 0, usual)
	for _, q := range qs {
		queues = append(queues, q.inner())
	}
	var found Delivery[T] // which escapes in place of d
	index, err = iqueue.ReceiveAny(ctx, queues, func(i int, mode iqueue.Mode) error {
		return qs[i].typed.TakeValue(context.Background(), mode, &found.value, &found.lease)
	})
	*d = found
	return index, err
}

func (q *Queue[T]) inner() *iqueue.Queue {
	if q == nil {
		return nil
	}
	return &q.typed.Untyped
}
