package cache

import (
	"cmp"

	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/keyed"
	"github.com/casement/casement/internal/typejson"
)

// Restore copies an entry of another cache into this cache, in a segment that nobody else can see
// yet. The key must be new. The value expires at the given instant, or never if that is zero.
// Unlike Store, Restore evicts only if the bound itself is passed: it keeps back no share, and in a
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
