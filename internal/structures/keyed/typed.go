package keyed

import (
	"cmp"

	"github.com/casement/casement/codec"
	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/layout"
	"github.com/casement/casement/internal/object"
)

// Typed is a list, skip list or map from Ks to Vs. The public packages document its methods.
type Typed[K comparable, V any] struct {
	// No structure's Typed embeds its untyped part. The compiler would generate each promoted method
	// again for each of a user's types, and take up to twice as long.
	Untyped *Handle
	Keys    Keys[K]
	Values  *layout.Encoder[V]
}

// Options are what the public packages' options set.
type Options struct {
	MustExist bool
	Codec     codec.Codec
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
	values, err := object.NewEncoder[V](a, o.Codec)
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

// RequireNoDamage abandons the operation unless a failure to decode is the refusal of a codec or a marshaler.
func RequireNoDamage(decodeErr error) {
	if !layout.IsUndecodable(decodeErr) {
		requireDecoded(decodeErr)
	}
}

// WithKey runs f with a per-call context, and with the key encoded in that context's buffer.
func (t *Typed[K, V]) WithKey(k *K, f func(*Call, Key) error) error {
	return t.Untyped.handle.Do(func(c *Call) error {
		key, err := t.Keys.Encode(k, &c.Local.key)
		if err != nil {
			return t.Untyped.Wrap(err)
		}
		return f(c, key)
	})
}

func (t *Typed[K, V]) updateKey(k K, given []byte, decide Decision) error {
	return t.WithKey(&k, func(c *Call, key Key) error { return t.Untyped.update(c, key, given, decide) })
}

// Load returns the value of a key.
func (t *Typed[K, V]) Load(k K) (v V, ok bool, err error) {
	err = t.WithKey(&k, func(c *Call, key Key) error {
		var value []byte
		value, ok = t.Untyped.peek(c, key)
		if !ok {
			return nil
		}
		return t.Untyped.CheckDecoded(t.Values.Decode(value, &v))
	})
	return v, ok && err == nil, err
}

// Store sets the value of a key.
func (t *Typed[K, V]) Store(k K, v V) error {
	value, buffer, err := t.Values.Encode(&v)
	if err != nil {
		return t.Untyped.Wrap(err)
	}
	defer buffer.Recycle()
	return t.Untyped.handle.Do(func(c *Call) error {
		key, err := t.Keys.Encode(&k, &c.Local.key)
		if err == nil {
			err = t.Untyped.store(c, key, value)
		}
		return t.Untyped.Wrap(err)
	})
}

// LoadOrStore returns the value of a key, and stores v if the key has no value.
func (t *Typed[K, V]) LoadOrStore(k K, v V) (actual V, loaded bool, err error) {
	value, buffer, err := t.Values.Encode(&v)
	if err != nil {
		return actual, false, t.Untyped.Wrap(err)
	}
	defer buffer.Recycle()
	var refusal error
	err = t.updateKey(k, value, func(old []byte, found bool) ([]byte, Op) {
		loaded = found
		if !found {
			return nil, Set
		}
		refusal = t.Untyped.CheckDecoded(t.Values.Decode(old, &actual))
		return nil, Keep
	})
	err = cmp.Or(err, refusal)
	if err == nil && !loaded {
		actual = v
	}
	return actual, loaded && err == nil, err
}

// LoadAndDelete deletes a key and returns its value. It keeps a key whose value it cannot decode.
func (t *Typed[K, V]) LoadAndDelete(k K) (v V, loaded bool, err error) {
	var refusal error
	err = t.updateKey(k, nil, func(old []byte, found bool) ([]byte, Op) {
		loaded = found
		if found {
			refusal = t.Untyped.CheckDecoded(t.Values.Decode(old, &v))
		}
		if refusal != nil {
			return nil, Keep
		}
		return nil, Delete
	})
	err = cmp.Or(err, refusal)
	if err != nil || !loaded {
		var zero V
		return zero, false, err
	}
	return v, true, nil
}

// Delete deletes a key, and does not decode its value.
func (t *Typed[K, V]) Delete(k K) error { return t.updateKey(k, nil, alwaysDelete) }
