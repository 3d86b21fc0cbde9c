package cache

// The calls that only the C library makes.

import (
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/structures/keyed"
)

// AsBytes returns the same handle as a Typed, whose keys and values are the bytes that are stored.
// Unlike Raw's calls, the calls of that Typed verify neither keys nor values.
func (r *Raw) AsBytes(a *object.Attachment) (t *Typed[string, []byte], err error) {
	t = &Typed[string, []byte]{Untyped: r.Handle, computeTimeout: defaultComputeTimeout}
	t.keys, err = keyed.UnorderedKeys[string]()
	if err == nil {
		t.values, err = object.NewEncoder[[]byte](a, nil)
	}
	return t, err
}

// DeleteIf shows agree a key's value, in place, and deletes the key if agree returns true. It asks
// again if the key changes meanwhile.
func (r *Raw) DeleteIf(key []byte, agree func(value []byte) bool) (deleted bool, err error) {
	err = r.handle.Do(func(c *call) error {
		deleted = r.delete(c, keyed.Key{Bytes: key}, func(it item) bool { return it.isCurrentNow() && agree(it.payload) })
		return nil
	})
	return deleted, err
}
