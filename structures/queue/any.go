package queue

import (
	"context"

	iqueue "github.com/casement/casement/internal/structures/queue"
)

// ReceiveAny is Receive on several queues, which were opened through one Segment. It returns
// a delivery and the index of its queue. Each pass over the queues prefers the earlier, so their
// order is a strict priority. It returns io.EOF when all have ended.
//
// With an error, index names the queue at fault, or is -1.
func ReceiveAny[T any](ctx context.Context, qs ...*Queue[T]) (index int, d *Delivery[T], err error) {
	const usual = 8 // this many stay on the stack
	queues := make([]*iqueue.Queue, 0, usual)
	for _, q := range qs {
		var inner *iqueue.Queue
		if q != nil {
			inner = &q.typed.Queue
		}
		queues = append(queues, inner)
	}
	d = new(Delivery[T])
	index, err = iqueue.ReceiveAny(ctx, queues, func(i int, mode iqueue.Mode) error {
		return qs[i].typed.TakeValue(context.Background(), mode, &d.value, &d.lease)
	})
	d, err = handOut(d, err)
	return index, d, err
}
