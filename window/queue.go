package window

import (
	"context"
	"io"
	"iter"

	"github.com/casement/casement/internal/layout"
	"github.com/casement/casement/internal/object"
	iqueue "github.com/casement/casement/internal/structures/queue"
	"github.com/casement/casement/structures/queue"
	"github.com/casement/casement/window/internal/agent"
)

// Queue is a [queue.Queue] on any node, and each method keeps the promises of its
// namesake there. The set of methods is frozen, so a fake may implement it; a
// method that [queue.Queue] gains is not added here.
//
// On another node each call, a batch included, is one round trip. A call that waits there
// holds up no other call. If its context ends, the call still waits to hear whether it took
// effect, so no message is lost.
type Queue[T any] interface {
	Push(ctx context.Context, v T) error
	TryPush(v T) error
	PushBatch(ctx context.Context, vs []T) (int, error)
	Pop(ctx context.Context) (T, error)
	TryPop() (T, error)
	PopBatch(ctx context.Context, into []T) (int, error)
	Receive(ctx context.Context) (Delivery[T], error)
	TryReceive() (Delivery[T], error)
	All(ctx context.Context) iter.Seq2[T, error]
	CloseSend() error
	Len() (int, error)
	Close() error
}

// Delivery is a [queue.Delivery] from a [Queue]. It is delivered again if its rank
// closes the queue or the group first. Its set of methods is frozen, as Queue's is.
type Delivery[T any] interface {
	Value() T
	Attempts() int
	Ack() error
	Nack() error
}

// OpenQueue is [queue.Open] on the segment of a rank's node. All the ranks of a
// node share its names. It is not collective, and on another node it waits for a
// round trip. On every node it refuses all options but WithLimit, with errors.ErrUnsupported.
func OpenQueue[T any](ctx context.Context, g *Group, rank int, name string, opts ...queue.Option) (Queue[T], error) {
	o := object.Configure(opts)
	if option := unsupportedQueueOption(o); option != "" {
		return nil, unsupportedOption("OpenQueue", option)
	}
	if onNode, err := g.locate("OpenQueue", rank); err != nil {
		return nil, err
	} else if onNode {
		q, err := queue.Open[T](g.Segment(), name, opts...)
		return orNil[Queue[T]](nodeQueue[T]{q}, err)
	}
	encoder, err := remoteEncoder[T]()
	if err != nil {
		return nil, wrap("OpenQueue", err)
	}
	h, err := g.open(ctx, rank, iqueue.Kind, name, o.Limit, encoder.Type())
	return orNil[Queue[T]](remoteQueue[T]{&agent.Queue[T]{Handle: h, Encoder: encoder}}, err)
}

// unsupportedQueueOption names an option that a queue on another node could not honour, or
// returns the empty string.
func unsupportedQueueOption(o iqueue.Options) string {
	switch {
	case o.Codec != nil:
		return "WithCodec"
	case o.AckDeadline != 0:
		return "WithAckDeadline"
	case o.MaxBytes != 0:
		return "WithMaxBytes"
	case o.Backoff != nil:
		return "WithBackoff"
	case o.DeadLetter != nil:
		return "WithDeadLetter"
	case o.AutoRemove:
		return "WithAutoRemove"
	}
	return ""
}

// nodeQueue is a queue on this node.
type nodeQueue[T any] struct{ *queue.Queue[T] }

func (q nodeQueue[T]) Receive(ctx context.Context) (Delivery[T], error) {
	d, err := q.Queue.Receive(ctx)
	return orNil[Delivery[T]](d, err)
}

func (q nodeQueue[T]) TryReceive() (Delivery[T], error) {
	d, err := q.Queue.TryReceive()
	return orNil[Delivery[T]](d, err)
}

// remoteQueue is a queue on another node.
type remoteQueue[T any] struct{ *agent.Queue[T] }

func (q remoteQueue[T]) Push(ctx context.Context, v T) error {
	_, err := q.Add(ctx, true, []T{v})
	return err
}

func (q remoteQueue[T]) TryPush(v T) error {
	_, err := q.Add(context.Background(), false, []T{v})
	return err
}

func (q remoteQueue[T]) PushBatch(ctx context.Context, vs []T) (int, error) {
	return q.Add(ctx, true, vs)
}

func (q remoteQueue[T]) Pop(ctx context.Context) (T, error) { return q.pop(ctx, true) }

func (q remoteQueue[T]) TryPop() (T, error) { return q.pop(context.Background(), false) }

func (q remoteQueue[T]) pop(ctx context.Context, wait bool) (T, error) {
	var one [1]T
	_, err := q.Take(ctx, wait, one[:])
	return one[0], err
}

func (q remoteQueue[T]) PopBatch(ctx context.Context, into []T) (int, error) {
	return q.Take(ctx, true, into)
}

func (q remoteQueue[T]) Receive(ctx context.Context) (Delivery[T], error) {
	d, err := q.Lease(ctx, true)
	return orNil[Delivery[T]](remoteDelivery[T]{d}, err)
}

func (q remoteQueue[T]) TryReceive() (Delivery[T], error) {
	d, err := q.Lease(context.Background(), false)
	return orNil[Delivery[T]](remoteDelivery[T]{d}, err)
}

func (q remoteQueue[T]) All(ctx context.Context) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for {
			v, err := q.Pop(ctx)
			if err == io.EOF { //nolint:errorlint // it comes bare
				return
			}
			if !yield(v, err) || err != nil && !layout.IsUndecodable(err) {
				return
			}
		}
	}
}

// remoteDelivery is a delivery from a remoteQueue.
type remoteDelivery[T any] struct{ *agent.Delivery[T] }
