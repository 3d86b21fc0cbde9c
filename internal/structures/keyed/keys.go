package keyed

import (
	"cmp"

	"github.com/casement/casement/internal/layout"
)

// Keys is a structure's way of encoding Ks. It is not an interface, since a call through an
// interface would move the caller's strings to the Go heap.
type Keys[K comparable] struct {
	// Just one of these is set.
	ordered   *layout.Ordered[K]
	sorted    *layout.Sorted[K]
	unordered *layout.Key[K]
}

// OrderedKeys returns an encoding that sorts as Ks do.
func OrderedKeys[K cmp.Ordered]() (Keys[K], error) {
	encoder, err := layout.NewOrdered[K]()
	return Keys[K]{ordered: encoder}, err
}

// SortedKeys returns an encoding that sorts Ks field by field.
func SortedKeys[K comparable]() (Keys[K], error) {
	encoder, err := layout.NewSorted[K]()
	return Keys[K]{sorted: encoder}, err
}

// UnorderedKeys returns an encoding that is equal exactly when the Ks are. The encoding has no
// useful order.
func UnorderedKeys[K comparable]() (Keys[K], error) {
	encoder, err := layout.NewKey[K]()
	return Keys[K]{unordered: encoder}, err
}

// Type returns K's layout.
func (c Keys[K]) Type() *layout.Type {
	switch {
	case c.ordered != nil:
		return c.ordered.Type()
	case c.sorted != nil:
		return c.sorted.Type()
	}
	return c.unordered.Type()
}

// Unordered returns the encoder behind UnorderedKeys.
func (c Keys[K]) Unordered() *layout.Key[K] { return c.unordered }

// Encode returns a key whose bytes lie in *scratch if they fit, and are otherwise newly allocated.
// It grows *scratch up to a limit.
func (c Keys[K]) Encode(k *K, scratch *[]byte) (key Key, err error) {
	const limit = 64 << 10
	switch {
	case c.unordered != nil:
		key.Bytes, err = c.unordered.Append((*scratch)[:0], k)
	case c.ordered != nil:
		order, rest, splitErr := c.ordered.Split(*k)
		key, err = Key{Order: order, Bytes: append((*scratch)[:0], rest...)}, splitErr
	default:
		key.Bytes, err = c.sorted.Append((*scratch)[:0], k)
	}
	if cap(key.Bytes) > cap(*scratch) && cap(key.Bytes) <= limit {
		*scratch = key.Bytes
	}
	return key, err
}

// Decode is the inverse of Encode.
func (c Keys[K]) Decode(key Key) (k K, err error) {
	switch {
	case c.ordered != nil:
		return c.ordered.Join(key.Order, key.Bytes)
	case c.sorted != nil:
		err = c.sorted.Decode(key.Bytes, &k)
	default:
		err = c.unordered.Decode(key.Bytes, &k)
	}
	return k, err
}

// MustDecode is Decode for a stored key, where a failure is damage.
func (c Keys[K]) MustDecode(key Key) K {
	k, err := c.Decode(key)
	requireDecoded(err)
	return k
}
