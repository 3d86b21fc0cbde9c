package cache

// The calls that only the C library makes.

import (
	"time"

	"github.com/casement/casement/internal/layout"
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/structures/keyed"
	"github.com/casement/casement/internal/typejson"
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

// Update shows decide a key's value, in place, and stores the result unless that is nil. It asks
// again if the key changes meanwhile. Only a new key takes the ttl.
func (r *Raw) Update(key []byte, ttl time.Duration, decide func(old []byte, found bool) []byte) error {
	if err := typejson.VerifyKey(r.KeyType, key); err != nil {
		return r.Wrap(err)
	}
	k, s := keyed.Key{Bytes: key}, snapshot{value: layout.NewBuffer()}
	defer s.value.Recycle()
	return r.handle.Do(func(c *call) error {
		for {
			var old []byte
			it, _ := r.lookup(c, k)
			if it.isEntry() {
				it.noteUse()
				old = it.payload
			}
			value := decide(old, it.isEntry())
			if value == nil {
				return nil
			}
			if err := r.ValueType.Verify(value); err != nil {
				return r.Wrap(err)
			}
			s.take(it) // since making room moves the cursor, which protects the item
			done, err := r.replace(c, k, &s, value, ttl)
			if done || err != nil {
				return r.Wrap(err)
			}
		}
	})
}

// replace stores a value if the key is as it was in a snapshot.
func (r *Raw) replace(c *call, k keyed.Key, s *snapshot, value []byte, ttl time.Duration) (done bool, err error) {
	switch {
	case s.loaded:
		return r.putOrDelete(c, k, value, s.expiry, s.stands)
	case ttl < 0:
		return r.delete(c, k, s.stands), nil
	}
	return r.putOrDelete(c, k, value, expiryAfter(ttl), s.stands)
}
