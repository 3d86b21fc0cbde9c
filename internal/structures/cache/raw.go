package cache

import (
	"time"

	"github.com/casement/casement/internal/structures/keyed"
)

// Raw is a cache for callers without its Go types. It refuses to store bytes that are not a key
// and a value of the recorded types, which would look like damage to a reader.
type Raw struct{ *Handle }

// Load shows read the value of a key, in place, if there is one.
func (r *Raw) Load(key []byte, read func(value []byte)) (found bool, err error) {
	err = r.handle.Do(func(c *call) error {
		var value []byte
		value, found = r.load(c, key)
		if found {
			read(value)
		}
		return nil
	})
	return found, err
}

// Store is the public one. If the key or the value is malformed, it changes nothing and fails
// with layout.ErrMalformed.
func (r *Raw) Store(key, value []byte, ttl time.Duration) error {
	if ttl < 0 {
		return r.Delete(key)
	}
	if err := r.Verify(keyed.Key{Bytes: key}, value); err != nil {
		return r.handle.Wrap(err)
	}
	return r.handle.Do(func(c *call) error {
		_, err := r.store(c, r.keyOf(key), value, expiryAfter(ttl), always)
		return err
	})
}

// Delete deletes a key.
func (r *Raw) Delete(key []byte) error {
	return r.handle.Do(func(c *call) error {
		r.delete(c, r.keyOf(key), always)
		return nil
	})
}
