package queue

import (
	"cmp"
	"context"
	"unsafe"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/layout"
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/shm"
)

// Typed is a queue of Ts.
type Typed[T any] struct {
	Queue
	codec   *layout.Codec[T]
	isFlat  bool // a T is its own encoding
	isBytes bool // a T is a []byte
}

// Open finds or makes a queue of Ts.
func Open[T any](a *object.Attachment, name string, o Options) (*Typed[T], error) {
	codec, err := layout.NewCodec[T]()
	if err != nil {
		return nil, a.Wrap(Kind, name, err)
	}
	_, isBytes := any((*T)(nil)).(*[]byte)
	q := &Typed[T]{codec: codec, isFlat: codec.Type().Width() >= 0, isBytes: isBytes}
	if err := q.findOrMake(a, name, []*layout.Type{codec.Type()}, o); err != nil {
		return nil, err
	}
	return q, nil
}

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
func (q *Typed[T]) PopValues(ctx context.Context, into []T) (int, error) {
	if q.isFlat {
		rest := bytesOf(into)
		return q.PopBatch(ctx, true, len(into), func(messages []byte, _ int) {
			shm.Copy(rest[:len(messages)], messages)
			rest = rest[len(messages):]
		})
	}
	var damage error
	decoded := 0
	_, err := q.PopBatch(ctx, true, len(into), func(message []byte, _ int) {
		if err := q.decode(message, &into[decoded]); err != nil {
			damage = err
			return
		}
		decoded++
	})
	return decoded, cmp.Or(err, damage)
}

func (q *Typed[T]) decode(message []byte, v *T) error {
	if err := q.codec.Decode(message, v); err != nil {
		return q.Wrap(fault.Damage("a message: " + err.Error()))
	}
	return nil
}
