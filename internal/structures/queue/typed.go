package queue

import (
	"cmp"
	"context"
	"unsafe"

	"github.com/casement/casement/internal/layout"
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/chunklog"
)

// Typed is a queue of Ts.
type Typed[T any] struct {
	Queue
	encoder *layout.Encoder[T]
	isFlat  bool // a T is its own encoding
	isBytes bool // a T is a []byte, and its own encoding
}

// Open finds or makes a queue of Ts.
func Open[T any](a *object.Attachment, name string, o Options) (*Typed[T], error) {
	encoder, err := object.NewEncoder[T](a, o.Codec)
	if err != nil {
		return nil, a.Wrap(Kind, name, err)
	}
	_, isBytes := any((*T)(nil)).(*[]byte)
	q := &Typed[T]{encoder: encoder, isFlat: encoder.IsFlat(), isBytes: isBytes && o.Codec == nil}
	if err := q.findOrMake(a, name, []*layout.Type{encoder.Type()}, o); err != nil {
		return nil, err
	}
	return q, nil
}

// RequireNoCodec returns an error if the handle is unfit for calls that work in place.
func (q *Typed[T]) RequireNoCodec() error { return q.Wrap(q.encoder.RequireNoCodec()) }

// bytesOf returns the memory of pointer-free Ts.
func bytesOf[T any](vs []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(vs))), shm.Size(len(vs))*shm.SizeOf[T]())
}

// PushValues pushes vs in order, waiting for room, and returns how many it pushed.
func (q *Typed[T]) PushValues(ctx context.Context, vs []T) (int, error) {
	if q.isFlat || len(vs) == 0 {
		return q.Push(ctx, true, bytesOf(vs), len(vs))
	}
	for i := range vs {
		if err := q.PushValue(ctx, true, &vs[i]); err != nil {
			return i, err
		}
	}
	return len(vs), nil
}

// PopValues waits for a message, pops as many as are there and fit, and returns their number.
// It leaves out those that it cannot decode, and returns the error of the first too.
func (q *Typed[T]) PopValues(ctx context.Context, into []T) (int, error) {
	if q.isFlat && len(into) > 0 {
		return q.popFlat(ctx, into)
	}
	var failure error
	decoded := 0
	_, err := q.PopBatch(ctx, true, len(into), func(messages []byte, n int) {
		each := len(messages) / n // several come together if a flat type omits a field
		for i := range n {
			if err := q.decode(messages[i*each:][:each], &into[decoded]); err != nil {
				failure = cmp.Or(failure, err)
				continue
			}
			decoded++
		}
	})
	return decoded, cmp.Or(err, failure)
}

func (q *Typed[T]) popFlat(ctx context.Context, into []T) (int, error) {
	taken, err := q.Take(ctx, Wait, len(into))
	if err != nil {
		return 0, err
	}
	rest := bytesOf(into)
	if taken.Count == len(into) { // as in a stream of equal batches
		shm.Copy(rest, taken.Bytes())
		taken.Done()
		return len(into), nil
	}
	return q.popOn(taken, len(into), func(messages []byte, _ int) {
		shm.Copy(rest[:len(messages)], messages)
		rest = rest[len(messages):]
	}), nil
}

func (q *Typed[T]) decode(message []byte, v *T) error {
	if err := q.encoder.Decode(message, v); err != nil {
		return q.Wrap(chunklog.DecodeError(err))
	}
	return nil
}
