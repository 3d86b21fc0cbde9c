package cache

import (
	"cmp"
	"errors"
	"time"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/keyed"
	"github.com/casement/casement/internal/typejson"
)

// Raw is a cache for callers without its Go types. It refuses to store bytes that are not a key and
// a value of the recorded types, since such bytes would look like damage to a reader.
type Raw struct{ *Handle }

var _ object.Keyed = (*Raw)(nil)

// Load implements object.Keyed. It counts as a hit or a miss.
func (r *Raw) Load(key []byte, read func(value []byte)) (found bool, err error) {
	if err := typejson.VerifyKey(r.KeyType, key); err != nil {
		return false, r.handle.Wrap(err)
	}
	if lent, value, found := r.tryLoad(key); lent != nil {
		defer endTryLoad(lent)
		if found {
			read(value)
		}
		return found, nil
	}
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

// Store implements object.Keyed.
func (r *Raw) Store(key, value []byte, ttl time.Duration) error {
	if ttl < 0 {
		_, err := r.Delete(key)
		return err
	}
	if err := cmp.Or(typejson.VerifyKey(r.KeyType, key), r.ValueType.Verify(value)); err != nil {
		return r.handle.Wrap(err)
	}
	return r.handle.Do(func(c *call) error {
		_, err := r.putOrDelete(c, keyed.Key{Bytes: key}, value, expiryAfter(ttl), always)
		return r.handle.Wrap(err)
	})
}

// putOrDelete is put that deletes the key, on the same condition, if there is no room: what the key has is out of date.
func (r *Raw) putOrDelete(c *call, k keyed.Key, value []byte, e expiry, allowed condition) (done bool, err error) {
	done, err = r.put(c, k, value, e, allowed)
	if errors.Is(err, fault.ErrNoSpace) {
		r.delete(c, k, allowed)
	}
	return done, err
}

// Delete implements object.Keyed.
func (r *Raw) Delete(key []byte) (found bool, err error) {
	if err := typejson.VerifyKey(r.KeyType, key); err != nil {
		return false, r.handle.Wrap(err)
	}
	err = r.handle.Do(func(c *call) error {
		r.delete(c, keyed.Key{Bytes: key}, func(it item) bool {
			found = it.isCurrentNow()
			return true
		})
		return nil
	})
	return found, err
}

// Range is keyed.Raw.Range for the entries that have not expired. It counts as no use of them.
func (r *Raw) Range(from keyed.Key, visit func(k keyed.Key, value []byte) bool) error {
	return r.handle.Do(func(c *call) error {
		r.walkCurrent(c, from, func(k keyed.Key, it item) bool { return visit(k, it.payload) })
		return nil
	})
}

// Wrap adds the names of the segment and the cache to an error.
func (r *Raw) Wrap(err error) error { return r.handle.Wrap(err) }

// Restore copies an entry of another cache into this cache, in a segment that nobody else can see
// yet. The key must be new. The value expires at the given instant, or never if that is zero.
// Unlike Store, Restore evicts only if the bound itself is passed: it keeps back no quota, and in a
// full segment it fails.
func (r *Raw) Restore(key, value []byte, expires shm.Instant) error {
	if err := cmp.Or(typejson.VerifyKey(r.KeyType, key), r.ValueType.Verify(value)); err != nil {
		return r.Wrap(err)
	}
	return r.handle.Do(func(c *call) error {
		c.Local.cursor.Effort = offptr.Gather
		if _, err := r.link(c, keyed.Key{Bytes: key}, value, expiry(expires), always); err != nil {
			return r.Wrap(err)
		}
		guards := r.measure(c)
		if excess := c.Local.size.Bytes + r.ownBytes + guards*offptr.ObjectGuardSize - r.maxBytes(); excess > 0 {
			r.evict(c, excess, 0)
		}
		return nil
	})
}

// RestoreCounts adds to the counts of hits, misses, evictions and expirations.
func (r *Raw) RestoreCounts(s Stats) error {
	return r.handle.Do(func(c *call) error {
		for e, n := range [...]int64{hit: s.Hits, miss: s.Misses, eviction: s.Evictions, expiration: s.Expirations} {
			c.Guard.Tally.Events[e].Add(uint64(n))
		}
		return nil
	})
}
