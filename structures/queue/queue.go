// Package queue is a first-in, first-out queue in shared memory, for any number
// of producers and consumers in any number of processes.
//
// It is lock-free: a process that is killed or stopped holds up nobody. A push
// that is cut short happened whole or not at all. There are two ways to consume:
//
//   - [Queue.Pop] is at most once: the message dies with its taker.
//   - [Queue.Receive] and [Delivery.Ack] are at least once: if the taker dies, the
//     message is delivered again, ahead of the rest, within about 100 ms.
//
// Messages are copied in and out. Their type may hold, at any depth of structs
// and arrays: numbers, bools, offptr pointers, strings, slices of pointer-free
// elements, and time.Time, which comes back in UTC. An empty slice comes back nil.
// A busy consumer's short []byte messages share allocations of at most 4 KiB, so
// clone the few that you keep for long.
//
// A call that takes a context fails at once if the context has ended. A call that
// ends so has added or taken no message, beyond those that a batch counts.
package queue

import (
	"cmp"
	"context"
	"io"
	"iter"
	"sync"
	"unsafe"

	"github.com/casement/casement/internal/core"
	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/fifo"
	"github.com/casement/casement/internal/layout"
	"github.com/casement/casement/internal/names"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/segment"
)

var (
	// ErrEmpty is returned, unwrapped, when there is no message to take now.
	ErrEmpty = fifo.ErrEmpty
	// ErrFull is returned, unwrapped, when the queue is at its limit.
	ErrFull = fifo.ErrFull
	// ErrSendClosed is the error of a push after CloseSend.
	ErrSendClosed = fifo.ErrSendClosed
)

// Queue is a handle on a queue of Ts.
type Queue[T any] struct {
	raw   *fifo.Queue
	flat  bool // a T is its own encoding
	bytes bool // a T is a []byte
	codec *layout.Codec[T]
}

// Option changes how a queue is created.
type Option func(*options)

type options = fifo.Options

// WithLimit bounds the number of messages, unacknowledged ones included. It is
// recorded at creation, and ignored when the queue exists. Concurrent pushes may
// overshoot it by what they push. Zero, the default, leaves only the segment's ceiling.
func WithLimit(n int) Option { return func(o *options) { o.Limit = n } }

// Open finds or constructs a queue. It fails with segment.ErrTypeMismatch if the
// name belongs to anything but a queue whose elements are laid out like T.
func Open[T any](s *segment.Segment, name string, opts ...Option) (*Queue[T], error) {
	var o options
	for _, apply := range opts {
		apply(&o)
	}
	codec, err := layout.NewCodec[T]()
	if err != nil {
		return nil, (*core.Segment)(s).WrapObject(names.Queue, name, err)
	}
	raw, err := fifo.Open((*core.Segment)(s), name, codec.Type(), o.Limit)
	if err != nil {
		return nil, err
	}
	_, bytes := any((*T)(nil)).(*[]byte)
	return &Queue[T]{raw, codec.Type().Width() >= 0, bytes, codec}, nil
}

// Remove removes a queue and frees its messages. It fails with segment.ErrBusy
// while a live process has it open, and with fs.ErrNotExist if there is none.
func Remove(s *segment.Segment, name string) error {
	return (*core.Segment)(s).RemoveObject(names.Queue, name)
}

// memory returns the bytes of n pointer-free Ts.
func memory[T any](v *T, n int) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(v)), uintptr(n)*unsafe.Sizeof(*v))
}

// Push adds a message. It waits while the queue is at its limit. When the segment
// is out of room it waits while the queue is not empty, and otherwise fails with
// segment.ErrNoSpace, as it does at once for a message that can never fit.
func (q *Queue[T]) Push(ctx context.Context, v T) error { return q.put(ctx, true, &v) }

// TryPush is Push without waiting: it fails with ErrFull or segment.ErrNoSpace.
func (q *Queue[T]) TryPush(v T) error { return q.put(context.Background(), false, &v) }

func (q *Queue[T]) put(ctx context.Context, block bool, v *T) error {
	if !q.flat || ctx.Err() != nil {
		return q.push(ctx, block, v)
	}
	if g := q.raw.Grip(); g != nil {
		if record := g.ReserveNext(); record != nil {
			shm.Step(shm.Plain)
			if *(*T)(record.Payload()) = *v; g.PublishNext(record) {
				g.Release()
				return nil
			}
		}
		g.Release()
	}
	return q.push(ctx, block, v)
}

var buffers = sync.Pool{New: func() any { return new([]byte) }}

func (q *Queue[T]) push(ctx context.Context, block bool, v *T) error {
	b, ok := q.codec.View(v)
	if !ok {
		buffer := buffers.Get().(*[]byte)
		defer buffers.Put(buffer)
		*buffer = q.codec.Append((*buffer)[:0], v)
		b = *buffer
	}
	_, err := q.raw.Push(ctx, block, b, 1)
	return err
}

// PushBatch pushes vs in order, waiting as Push does, and returns how many it
// pushed. Others' messages may come between them. A death leaves a prefix.
func (q *Queue[T]) PushBatch(ctx context.Context, vs []T) (int, error) {
	if q.flat || len(vs) == 0 {
		return q.raw.Push(ctx, true, memory(unsafe.SliceData(vs), len(vs)), len(vs))
	}
	for i := range vs {
		if err := q.push(ctx, true, &vs[i]); err != nil {
			return i, err
		}
	}
	return len(vs), nil
}

// Pop waits for the oldest message and takes it. It returns io.EOF once the queue
// is closed for sending and every message is popped or acknowledged.
func (q *Queue[T]) Pop(ctx context.Context) (v T, err error) {
	if err = ctx.Err(); err != nil {
		return v, err
	}
	g := q.raw.Grip()
	if q.flat && g != nil {
		if message := g.Next(); message != nil {
			shm.Step(shm.Plain)
			v = *(*T)(message)
			g.Release()
			return v, nil
		}
	} else if q.bytes && g != nil {
		if message, ok := g.NextBytes(); ok {
			g.Release()
			return *(*T)(unsafe.Pointer(&message)), nil
		}
	}
	err = q.take(ctx, g, fifo.Block, &v, nil)
	return v, err
}

// TryPop is Pop without waiting: it fails with ErrEmpty.
func (q *Queue[T]) TryPop() (v T, err error) {
	err = q.take(context.Background(), q.raw.Grip(), 0, &v, nil)
	return v, err
}

// take pops a message or, given a ticket to fill in, receives one. It releases g.
func (q *Queue[T]) take(ctx context.Context, g *fifo.Grip, mode fifo.Mode, v *T, ticket *fifo.Ticket) (err error) {
	if g == nil {
		return q.takeSlowly(ctx, mode, v, ticket)
	}
	message, n := g.Take(mode, 1)
	if n == 1 {
		if shm.Step(shm.Plain); q.flat {
			*v = *(*T)(message.Base())
		} else {
			err = q.decode(message.All(), v)
		}
		if ticket != nil {
			*ticket = g.Ticket()
		}
	}
	switch g.Release(); n {
	case fifo.Empty:
		return ErrEmpty
	case fifo.Declined:
		return q.takeSlowly(ctx, mode, v, ticket)
	}
	return err
}

func (q *Queue[T]) takeSlowly(ctx context.Context, mode fifo.Mode, v *T, ticket *fifo.Ticket) (err error) {
	var damage error
	read := func(message []byte) { damage = q.decode(message, v) }
	if ticket != nil {
		*ticket, err = q.raw.Receive(ctx, mode&fifo.Block != 0, read)
	} else {
		err = q.raw.PopOne(ctx, mode&fifo.Block != 0, read)
	}
	return cmp.Or(err, damage)
}

// PopBatch waits for one message, takes as many as are there and fit, and returns
// their number. Like Pop, it is at most once.
func (q *Queue[T]) PopBatch(ctx context.Context, into []T) (int, error) {
	if q.flat {
		return q.raw.Pop(ctx, true, memory(unsafe.SliceData(into), len(into)), len(into))
	}
	var damage error
	n := 0
	_, err := q.raw.PopFunc(ctx, true, len(into), func(message []byte, _ int) {
		if err := q.decode(message, &into[n]); err != nil {
			damage = err
		} else {
			n++
		}
	})
	return n, cmp.Or(err, damage)
}

func (q *Queue[T]) decode(message []byte, v *T) error {
	if err := q.codec.Decode(message, v); err != nil {
		return q.raw.Wrap(fault.Damage("a message: " + err.Error()))
	}
	return nil
}

// All pops messages, waiting for each, until Pop would return io.EOF. Any other
// error is yielded, with a zero T, and ends the loop.
func (q *Queue[T]) All(ctx context.Context) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for {
			v, err := q.Pop(ctx)
			if err == io.EOF || !yield(v, err) || err != nil { //nolint:errorlint // it comes bare
				return
			}
		}
	}
}

// CloseSend ends the queue for every producer, for good. Consumers get what is in
// it, and then io.EOF. It does not wait, and a second call does nothing.
func (q *Queue[T]) CloseSend() error { return q.raw.CloseSend() }

// Len returns the number of messages, unacknowledged ones included. It walks the
// queue, and is exact whenever nothing is running, also after deaths.
func (q *Queue[T]) Len() (int, error) { return q.raw.Len() }

// Close closes this handle only, and nacks its deliveries. It does not wait for
// other calls on it: they return segment.ErrClosed, and the last one out does the nacking.
func (q *Queue[T]) Close() error { return q.raw.Close() }
