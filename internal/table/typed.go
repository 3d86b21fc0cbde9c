package table

import (
	"fmt"
	"io/fs"
	"sync"

	"github.com/casement/casement/internal/core"
	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/layout"
	"github.com/casement/casement/internal/names"
)

// Values is the typed half that the list and the map have in common. Each adds
// its way of encoding keys.
type Values[V any] struct {
	*Table
	codec *layout.Codec[V]
}

// OpenValues is Open for a table of Vs.
func OpenValues[V any](s *core.Segment, kind names.Kind, name string, key *layout.Type) (Values[V], error) {
	codec, err := layout.NewCodec[V]()
	if err != nil {
		return Values[V]{}, s.WrapObject(kind, name, err)
	}
	t, err := Open(s, kind, name, key, codec.Type())
	return Values[V]{t, codec}, err
}

func (t *Values[V]) decode(b []byte, v *V) { Decoded(t.codec.Decode(b, v)) }

// Decoded abandons the operation if decoding has failed.
func Decoded(err error) {
	if err != nil {
		fault.Corrupt("an entry: %v", err)
	}
}

var buffers = sync.Pool{New: func() any { return new([]byte) }}

// encode returns v's encoding, and a buffer to recycle afterwards.
func (t *Values[V]) encode(v *V) ([]byte, *[]byte) {
	if b, ok := t.codec.View(v); ok {
		return b, nil
	}
	buffer := buffers.Get().(*[]byte)
	*buffer = t.codec.Append((*buffer)[:0], v)
	return *buffer, buffer
}

func recycle(buffer *[]byte) {
	if buffer != nil {
		buffers.Put(buffer)
	}
}

// Load returns the value of a key.
func (t *Values[V]) Load(k Key) (v V, ok bool, err error) {
	ok, err = t.Table.Load(k, func(b []byte) { t.decode(b, &v) })
	return v, ok && err == nil, err
}

// Store sets the value of a key.
func (t *Values[V]) Store(k Key, v V) error {
	b, buffer := t.encode(&v)
	defer recycle(buffer)
	return t.update(k, b, func([]byte, bool) ([]byte, Op) { return nil, Set })
}

// LoadOrStore returns the value of a key, which it sets if there is none.
func (t *Values[V]) LoadOrStore(k Key, v V) (actual V, loaded bool, err error) {
	b, buffer := t.encode(&v)
	defer recycle(buffer)
	err = t.update(k, b, func(old []byte, found bool) ([]byte, Op) {
		if loaded = found; !found {
			return nil, Set
		}
		t.decode(old, &actual)
		return nil, Keep
	})
	if err == nil && !loaded {
		actual = v
	}
	return actual, loaded && err == nil, err
}

// LoadAndDelete deletes a key and returns its value.
func (t *Values[V]) LoadAndDelete(k Key) (v V, loaded bool, err error) {
	err = t.Table.Update(k, func(old []byte, found bool) ([]byte, Op) {
		if loaded = found; found {
			t.decode(old, &v)
		}
		return nil, Delete
	})
	if err != nil || !loaded {
		var zero V
		return zero, false, err
	}
	return v, true, nil
}

// Update does what f says, and returns the value that the key then has.
func (t *Values[V]) Update(k Key, f func(old V, loaded bool) (V, Op)) (V, error) {
	var result, zero V
	var op Op
	buffer := buffers.Get().(*[]byte)
	defer recycle(buffer)
	err := t.Table.Update(k, func(b []byte, found bool) ([]byte, Op) {
		var old V
		if found {
			t.decode(b, &old)
		}
		switch result, op = f(old, found); op {
		case Set:
			*buffer = t.codec.Append((*buffer)[:0], &result)
			return *buffer, Set
		case Delete:
			result = zero
			return nil, Delete
		}
		result = old
		return nil, Keep
	})
	if err == nil && (op < Keep || op > Delete) {
		err = t.Wrap(fmt.Errorf("%w: %d is not Keep, Set or Delete", fs.ErrInvalid, op))
	}
	if err != nil {
		return zero, err
	}
	return result, nil
}

// Range calls visit with each key from the given one on, in place, and its value.
func (t *Values[V]) Range(from Key, visit func(Key, V) bool) error {
	return t.Table.Range(from, func(k Key, b []byte) bool {
		var v V
		t.decode(b, &v)
		return visit(k, v)
	})
}
