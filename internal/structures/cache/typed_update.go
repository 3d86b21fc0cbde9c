package cache

import (
	"bytes"
	"time"

	"github.com/casement/casement/internal/layout"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/keyed"
)

// snapshot is what Update has read of a key.
type snapshot struct {
	loaded bool
	left   time.Duration
	expiry expiry
	value  *layout.Buffer
}

// take records a key's item, which the caller protects.
func (s *snapshot) take(it item) {
	s.loaded = it.isEntry()
	if s.loaded {
		shm.Step(shm.Plain)
		s.expiry, s.value.Bytes = it.expiry.Load(), s.value.Bytes[:0]
		s.value.Append(it.payload)
	}
}

// stands is the condition that the key is as it was. It does not matter if the key has changed and
// changed back, since the callback would be shown the same value.
func (s *snapshot) stands(it item) bool {
	if !s.loaded {
		return !it.isEntry()
	}
	return it.isEntry() && it.expiry.Load() == s.expiry && bytes.Equal(it.payload, s.value.Bytes)
}

func (t *Typed[K, V]) takeSnapshot(k *K, s *snapshot, v *V) error {
	return t.withKey(k, func(c *call, key keyed.Key) error {
		var it item
		it, s.left = t.Untyped.lookup(c, key)
		s.take(it)
		if !s.loaded {
			return nil
		}
		it.noteUse()
		return t.decode(it.payload, v)
	})
}

// Update does what f says, and returns the value that the key then has. It asks again only when
// another call has changed the key.
func (t *Typed[K, V]) Update(k K, f func(old V, left time.Duration, loaded bool) (V, time.Duration, keyed.Op)) (V, error) {
	s := snapshot{value: layout.NewBuffer()}
	defer s.value.Recycle()
	for {
		var old, zero V
		if err := t.takeSnapshot(&k, &s, &old); err != nil {
			return zero, err
		}
		v, ttl, op := f(old, s.left, s.loaded)
		var done bool
		var err error
		switch {
		case op == keyed.Keep:
			return old, nil
		case op == keyed.Delete, op == keyed.Set && ttl < 0:
			v = zero
			done, err = t.deleteIf(&k, s.stands)
		case op == keyed.Set && s.loaded && ttl == s.left: // to the nanosecond, however long f took
			done, err = t.storeIf(&k, &v, s.expiry, s.stands)
		case op == keyed.Set:
			done, err = t.storeIf(&k, &v, expiryAfter(ttl), s.stands)
		default:
			err = t.Untyped.handle.Wrap(keyed.UnknownOp(op))
		}
		if err != nil {
			return zero, err
		}
		if done {
			return v, nil
		}
	}
}
