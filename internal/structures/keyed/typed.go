package keyed

import (
	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/layout"
	"github.com/casement/casement/internal/object"
)

// Typed is a list or map from Ks to Vs. The public packages document its methods.
type Typed[K comparable, V any] struct {
	*Handle
	keys   Keys[K]
	values *layout.Codec[V]
}

// Options are what the public packages' options set.
type Options struct {
	MustExist bool
}

// Opener finds or makes an object of one keyed kind.
type Opener func(a *object.Attachment, name string, opts object.Options) (*Handle, error)

// OpenTyped opens an object with open, and with the keys that newKeys returns.
func OpenTyped[K comparable, V any](
	a *object.Attachment, kind object.Kind, name string, o Options, open Opener, newKeys func() (Keys[K], error),
) (*Typed[K, V], error) {
	keys, err := newKeys()
	if err != nil {
		return nil, a.Wrap(kind, name, err)
	}
	values, err := layout.NewCodec[V]()
	if err != nil {
		return nil, a.Wrap(kind, name, err)
	}
	h, err := open(a, name, object.Options{Types: []*layout.Type{keys.Type(), values.Type()}, MustExist: o.MustExist})
	if err != nil {
		return nil, err
	}
	return &Typed[K, V]{h, keys, values}, nil
}

func requireDecoded(err error) {
	if err != nil {
		fault.Corrupt("an entry: %v", err)
	}
}

// encode returns v's encoding, and a buffer or nil, to recycle afterwards.
func (t *Typed[K, V]) encode(v *V) ([]byte, *layout.Buffer) {
	if b, ok := t.values.View(v); ok {
		return b, nil
	}
	buffer := t.values.Encode(v)
	return buffer.Bytes, buffer
}

func (t *Typed[K, V]) updateKey(k K, given []byte, decide Decision) error {
	return t.handle.Do(func(c *Call) error {
		key, err := t.keys.Encode(&k, &c.Local.key)
		if err != nil {
			return t.Wrap(err)
		}
		return t.update(c, key, given, decide)
	})
}

// Load returns the value of a key.
func (t *Typed[K, V]) Load(k K) (v V, ok bool, err error) {
	err = t.handle.Do(func(c *Call) error {
		key, err := t.keys.Encode(&k, &c.Local.key)
		if err != nil {
			return t.Wrap(err)
		}
		if value, found := t.load(c, key); found {
			requireDecoded(t.values.Decode(value, &v))
			ok = true
		}
		return nil
	})
	return v, ok && err == nil, err
}

// Store sets the value of a key.
func (t *Typed[K, V]) Store(k K, v V) error {
	value, buffer := t.encode(&v)
	defer buffer.Recycle()
	return t.updateKey(k, value, func([]byte, bool) ([]byte, Op) { return nil, Set })
}

// LoadOrStore returns the value of a key, which it sets if there is none.
func (t *Typed[K, V]) LoadOrStore(k K, v V) (actual V, loaded bool, err error) {
	value, buffer := t.encode(&v)
	defer buffer.Recycle()
	err = t.updateKey(k, value, func(old []byte, found bool) ([]byte, Op) {
		loaded = found
		if !found {
			return nil, Set
		}
		requireDecoded(t.values.Decode(old, &actual))
		return nil, Keep
	})
	if err == nil && !loaded {
		actual = v
	}
	return actual, loaded && err == nil, err
}

// LoadAndDelete deletes a key and returns its value.
func (t *Typed[K, V]) LoadAndDelete(k K) (v V, loaded bool, err error) {
	err = t.updateKey(k, nil, func(old []byte, found bool) ([]byte, Op) {
		loaded = found
		if found {
			requireDecoded(t.values.Decode(old, &v))
		}
		return nil, Delete
	})
	if err != nil || !loaded {
		var zero V
		return zero, false, err
	}
	return v, true, nil
}

// Delete deletes a key, and does not decode its value.
func (t *Typed[K, V]) Delete(k K) error { return t.updateKey(k, nil, alwaysDelete) }
