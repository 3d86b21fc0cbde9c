package cache

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/layout"
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/keyed"
	isync "github.com/casement/casement/internal/sync"
)

// Typed is a cache from Ks to Vs. The public package documents its methods. The callback of a walk runs with its
// context on offer, as a map's does. Any other callback runs between calls on the handle, and protects no block.
type Typed[K comparable, V any] struct {
	Untyped        *Handle
	keys           keyed.Keys[K]
	values         *layout.Encoder[V]
	computeTimeout time.Duration
	hasFastPath    bool // keys are their own encoding, and no user's code decodes values
}

// Options are what the public package's options and arguments set.
type Options struct {
	keyed.Options
	MaxBytes       int64
	ComputeTimeout *time.Duration // nil for the default
}

const defaultComputeTimeout = 10 * time.Second

// Open finds or makes a cache from Ks to Vs.
func Open[K comparable, V any](a *object.Attachment, name string, o Options) (*Typed[K, V], error) {
	t := &Typed[K, V]{computeTimeout: defaultComputeTimeout}
	if o.ComputeTimeout != nil {
		t.computeTimeout = *o.ComputeTimeout
	}
	if t.computeTimeout <= 0 {
		return nil, a.Wrap(Kind, name, fmt.Errorf("%w: the compute timeout is %v, and must be above zero", fs.ErrInvalid, t.computeTimeout))
	}
	var err error
	t.keys, err = keyed.UnorderedKeys[K]()
	if err == nil {
		t.values, err = object.NewEncoder[V](a, o.Codec)
	}
	if err != nil {
		return nil, a.Wrap(Kind, name, err)
	}
	t.hasFastPath = t.keys.Unordered().IsPlain() && !t.values.MayRunUserCode()
	t.Untyped, err = open(a, name, object.Options{
		Types: []*layout.Type{t.keys.Type(), t.values.Type()}, MustExist: o.MustExist, Limit: int(o.MaxBytes),
	})
	if err != nil {
		return nil, err
	}
	t.values.Limit = t.Untyped.encodingLimit
	return t, nil
}

// decode returns the refusal of a codec or a marshaler, with names on it. Any other failure is damage.
func (t *Typed[K, V]) decode(b []byte, v *V) error {
	err := t.values.Decode(b, v)
	if err == nil {
		return nil
	}
	keyed.RequireNoDamage(err)
	return t.Untyped.handle.Wrap(err)
}

// withKey runs f with a context, and a key whose bytes lie in that.
func (t *Typed[K, V]) withKey(k *K, f func(*call, keyed.Key) error) error {
	return t.Untyped.handle.Do(func(c *call) error {
		key, err := t.keys.Encode(k, &c.Local.key)
		if err == nil {
			return f(c, key)
		}
		if errors.Is(err, layout.ErrKeyTooLong) {
			err = t.Untyped.explainOverLimit(err, layout.MaxKey)
		}
		return t.Untyped.handle.Wrap(err)
	})
}

// Load returns the value of a key.
func (t *Typed[K, V]) Load(k K) (v V, ok bool, err error) {
	if !t.hasFastPath {
		return t.loadSlow(k)
	}
	lent, value, found := t.Untyped.tryLoad(t.keys.Unordered().View(&k))
	if lent == nil {
		return t.loadSlow(k)
	}
	if found {
		shm.Step(shm.Plain)
		err = t.values.Decode(value, &v)
	}
	endTryLoad(lent)
	if err != nil {
		return t.loadSlow(k) // which reports the damage
	}
	return v, found, nil
}

func (t *Typed[K, V]) loadSlow(k K) (v V, ok bool, err error) {
	err = t.withKey(&k, func(c *call, key keyed.Key) error {
		var value []byte
		value, ok = t.Untyped.load(c, key.Bytes)
		if !ok {
			return nil
		}
		return t.decode(value, &v)
	})
	if err != nil {
		var zero V
		return zero, false, err
	}
	return v, ok, nil
}

// Store sets the value of a key.
func (t *Typed[K, V]) Store(k K, v V, ttl time.Duration) error {
	if ttl < 0 {
		return t.Delete(k)
	}
	_, err := t.storeIf(&k, &v, expiryAfter(ttl), always)
	return err
}

// storeIf is putIf that deletes the key, on the same condition, if there is no room: what the key has is out of date.
func (t *Typed[K, V]) storeIf(k *K, v *V, e expiry, allowed condition) (done bool, err error) {
	done, err = t.putIf(k, v, e, allowed)
	if err != nil && errors.Is(err, fault.ErrNoSpace) {
		done, _ = t.deleteIf(k, allowed) // the store's own error says enough if this fails
	}
	return done, err
}

// putIf is Handle.put for a K and a V.
func (t *Typed[K, V]) putIf(k *K, v *V, e expiry, allowed condition) (done bool, err error) {
	value, buffer, encodeErr := t.values.Encode(v)
	if encodeErr != nil && !errors.Is(encodeErr, fault.ErrNeverFits) {
		return false, t.Untyped.handle.Wrap(encodeErr)
	}
	defer buffer.Recycle()
	err = t.withKey(k, func(c *call, key keyed.Key) (err error) {
		if encodeErr != nil {
			return t.Untyped.handle.Wrap(t.Untyped.explainOverLimit(encodeErr, int64(t.Untyped.domain.Heap.Largest())))
		}
		done, err = t.Untyped.put(c, key, value, e, allowed)
		return t.Untyped.handle.Wrap(err)
	})
	return done, err
}

// Delete deletes a key.
func (t *Typed[K, V]) Delete(k K) error {
	_, err := t.deleteIf(&k, always)
	return err
}

func (t *Typed[K, V]) deleteIf(k *K, allowed condition) (done bool, err error) {
	err = t.withKey(k, func(c *call, key keyed.Key) error {
		done = t.Untyped.delete(c, key, allowed)
		return nil
	})
	return done, err
}

// visitAll shows read each item, in place. If read reports true, visitAll then runs use with the per-call
// context on offer, so use may call the cache. The walk ends when use returns false.
func (t *Typed[K, V]) visitAll(read visitor, use func() (goOn bool)) (err error) {
	var from keyed.Key
	for isPending := true; isPending && err == nil; {
		isPending = false
		err = t.Untyped.handle.DoWithOffer(func(c *call, offer isync.Offer) error {
			t.Untyped.walk(c, from, func(key keyed.Key, it item) bool {
				from = successor(key, from)
				if !read(key, it) {
					return true
				}
				offer.Begin()
				goOn := use()
				if offer.Resume() {
					return goOn
				}
				isPending = goOn
				return false
			})
			return nil
		})
	}
	return err
}

// Range calls f for each entry that has not expired. It passes over the values that it cannot decode,
// and reports the first of them at the end.
func (t *Typed[K, V]) Range(f func(K, V) bool) error {
	var k K
	var v V
	var firstRefusal error
	read := func(key keyed.Key, it item) bool {
		if !it.isCurrentNow() {
			return false
		}
		k, v = t.keys.MustDecode(key), *new(V)
		refusal := t.decode(it.payload, &v)
		firstRefusal = cmp.Or(firstRefusal, refusal)
		return refusal == nil
	}
	err := t.visitAll(read, func() bool { return f(k, v) })
	return cmp.Or(err, firstRefusal)
}

// DeleteFunc deletes each key for which f is true, whether it has an entry or a claim. It deletes
// an expired entry without asking, since an Update that is under way could bring that back.
func (t *Typed[K, V]) DeleteFunc(f func(K) bool) error {
	var k K
	var hasExpired bool
	var failure error
	read := func(key keyed.Key, it item) bool {
		k, hasExpired = t.keys.MustDecode(key), it.isEntry() && !it.isCurrentNow()
		return true
	}
	err := t.visitAll(read, func() bool {
		if hasExpired {
			failure = t.withKey(&k, func(c *call, key keyed.Key) error {
				it, _ := t.Untyped.lookup(c, key) // which deletes the entry, or finds what has replaced it
				hasExpired = !it.exists()
				return nil
			})
		}
		if failure == nil && !hasExpired && f(k) {
			failure = t.Delete(k)
		}
		return failure == nil
	})
	return cmp.Or(err, failure)
}

var _ *Typed[int, int] // as in package hashmap
