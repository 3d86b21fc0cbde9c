// Package cache is a map in shared memory that stays within a number of bytes, by forgetting.
//
//	pages, err := cache.Open[string, []byte](s, "pages", 64<<20) // s is a *segment.Segment
//	err = pages.Store("/", html, time.Minute)
//	html, ok, err := pages.Load("/") // in any process
//
// It takes no locks. A process that is killed or stopped holds up the calls that wait in
// LoadOrCompute for a value that it is computing. It holds up other calls only if it was
// resizing the index, and then for about 10 ms at most. No call waits otherwise, except as
// package segment says under Waiting. A change of a key that is cut short happened whole or
// not at all, though it may have evicted other keys.
//
// The cache keeps the keys that are used again, so one scan of cold keys does not empty it.
// Expiry goes by the wall clock, and expired entries are freed in the background while any
// process has the cache open. Keys and values are copied in and out, and may have the types
// that package hashmap allows.
//
// A call that meets a value which it cannot decode fails with codec.ErrDecode, and changes
// nothing. So does LoadOrCompute. Range goes on to the other keys first. Store and Delete
// decode no value.
package cache

import (
	"context"
	"time"

	"github.com/casement/casement/codec"
	"github.com/casement/casement/internal/object"
	icache "github.com/casement/casement/internal/structures/cache"
	"github.com/casement/casement/internal/structures/keyed"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/hashmap"
)

// Cache is a handle on a cache from Ks to Vs. Any number of goroutines may use it.
type Cache[K comparable, V any] struct {
	typed *icache.Typed[K, V]
}

// ErrTooLarge means that a key and its value have more than an eighth of maxBytes. An error
// that matches it also matches fs.ErrInvalid and segment.ErrNeverFits.
var ErrTooLarge = errTooLarge()

// As in io/fs, this keeps an internal name out of the documentation.
func errTooLarge() error { return icache.ErrTooLarge }

// Op tells Update what to do. It is the same type as in packages hashmap, list and
// skiplist.
type Op = hashmap.Op

// The operations of Update.
const (
	Keep   = hashmap.Keep   // leave the key as it is
	Set    = hashmap.Set    // give it the value and the time to live returned
	Delete = hashmap.Delete // delete it
)

// Option changes how a cache is opened.
type Option func(*options)

type options icache.Options

// WithCodec makes values, but not keys, go through c. The cache then records c's name in
// place of a layout, so any type may open it with a codec of that name, and []byte may open
// it with no codec. A nil c is no codec.
func WithCodec(c codec.Codec) Option { return func(o *options) { o.Codec = c } }

// WithComputeTimeout says how long other callers of LoadOrCompute wait for a computation on
// this handle, before one of them computes the value too. d must be above zero, and is 10 s
// by default. The timeout does not end the computation's context.
func WithComputeTimeout(d time.Duration) Option { return func(o *options) { o.ComputeTimeout = &d } }

// Open finds or constructs a cache. It fails with segment.ErrTypeMismatch if the name belongs to
// anything but a cache whose keys and values are laid out like K and V.
//
// maxBytes, from 1 MiB, bounds the cache's blocks as the heap rounds them, its index
// included. The blocks of calls in flight are extra. The bound reserves nothing, and may be
// more than the segment has. If the cache exists, a larger bound applies to it at once, for
// every process. A smaller bound changes nothing, and is logged (see segment.WithLogger):
// only SetMaxBytes lowers the bound.
func Open[K comparable, V any](s *segment.Segment, name string, maxBytes int64, opts ...Option) (*Cache[K, V], error) {
	o := object.Configure(opts)
	o.MaxBytes = maxBytes
	return open[K, V](s, name, o)
}

// Lookup is Open for a cache that must exist: it fails with fs.ErrNotExist if there is none.
func Lookup[K comparable, V any](s *segment.Segment, name string, opts ...Option) (*Cache[K, V], error) {
	o := object.Configure(opts)
	o.MustExist = true
	return open[K, V](s, name, o)
}

func open[K comparable, V any](s *segment.Segment, name string, o options) (*Cache[K, V], error) {
	typed, err := icache.Open[K, V](object.Of(s), name, icache.Options(o))
	if err != nil {
		return nil, err
	}
	return &Cache[K, V]{typed}, nil
}

// Remove removes a cache and frees its entries. It fails with segment.ErrBusy while a live
// process has it open, and with fs.ErrNotExist if there is none.
func Remove(s *segment.Segment, name string) error {
	return object.Of(s).Remove(icache.Kind, name)
}

// Load returns a value of k that was current and unexpired at some instant of the call, and
// whether there is one. It does not wait for a computation.
func (c *Cache[K, V]) Load(k K) (v V, ok bool, err error) { return c.typed.Load(k) }

// Store sets the value of k, which expires after ttl. A ttl of 0 is no expiry, and a
// negative ttl deletes k. Store evicts to make room, both within the bound and in a full
// segment. For a large value it evicts about three times the value's size at most. If Store
// fails with ErrTooLarge or segment.ErrNoSpace, the old value is gone.
func (c *Cache[K, V]) Store(k K, v V, ttl time.Duration) error { return c.typed.Store(k, v, ttl) }

// Delete deletes k, if it is there. It works in a full segment.
func (c *Cache[K, V]) Delete(k K) error { return c.typed.Delete(k) }

// DeleteFunc calls f for each key, in no useful order, and deletes the keys for which it
// returns true. It also sees the keys that are being computed, whose results are then not
// stored. Like Range, it sees once each key that stays, and f may use the cache. It is not
// one atomic step: a death leaves some of the keys. It works in a full segment.
func (c *Cache[K, V]) DeleteFunc(f func(K) bool) error { return c.typed.DeleteFunc(f) }

// SetMaxBytes changes the bound, for all processes. n must be at least 1 MiB. The call
// evicts down to n before it returns. If the caller dies meanwhile, another process
// finishes the evicting.
func (c *Cache[K, V]) SetMaxBytes(n int64) error { return c.typed.Untyped.SetMaxBytes(n) }

// Update shows f the value of k and the time that it has left, and does what f says, in one
// atomic step. If k changes meanwhile, f runs again. left is 0 for no expiry; return it as
// ttl to keep the expiry exactly. Set is a Store, and can fail as a Store does. Update
// returns the value that k then has, or the zero value if it has none.
func (c *Cache[K, V]) Update(k K, f func(old V, left time.Duration, loaded bool) (v V, ttl time.Duration, op Op)) (V, error) {
	return c.typed.Update(k, func(old V, left time.Duration, loaded bool) (V, time.Duration, keyed.Op) {
		v, ttl, op := f(old, left, loaded)
		return v, ttl, keyed.Op(op)
	})
}

// LoadOrCompute returns the value of k. If there is none, it calls compute, and stores and
// returns the result.
//
// Of all the callers that miss k at once, in any process, one computes, and the others wait
// for it or until their ctx ends. If the computing caller fails, panics, closes its handle,
// dies or passes its compute timeout, the next caller computes. After two computations that
// stored nothing, the remaining callers compute side by side. The first result is stored,
// however late. An error from compute goes only to its own caller, as it is, and is not
// stored.
//
// A change of k meanwhile wins, and so does a Delete, a DeleteFunc or a Clear: the result
// is then returned but not stored. The same goes for a result with a negative ttl. A result
// that cannot be stored, as with ErrTooLarge, is returned with the error. If there is no
// room even to mark k as being computed, compute is not called, and segment.ErrNoSpace or
// ErrTooLarge comes with the zero value.
func (c *Cache[K, V]) LoadOrCompute(ctx context.Context, k K,
	compute func(context.Context) (v V, ttl time.Duration, err error),
) (V, error) {
	return c.typed.LoadOrCompute(ctx, k, compute)
}

// Range calls f for each entry that has not expired, in no useful order, until f returns
// false. It sees once each key that stays, and may or may not see the keys that come or go
// meanwhile. f may change the cache. Being seen is no use of an entry, and does not keep it
// from eviction. A key that is being computed has no entry yet, so invalidate with
// DeleteFunc.
func (c *Cache[K, V]) Range(f func(K, V) bool) error { return c.typed.Range(f) }

// Clear deletes each key that was there when it began, and may delete keys that come
// meanwhile. It is not one atomic step: a death leaves some keys. It works in a full
// segment.
func (c *Cache[K, V]) Clear() error { return c.typed.Untyped.Clear() }

// Len counts the entries that have not expired, by walking them. It is exact whenever nothing is
// running, also after deaths.
func (c *Cache[K, V]) Len() (int, error) { return c.typed.Untyped.Len() }

// Stats describes a cache as all processes have used it since its creation. While it is in use, the
// figures are not all from one instant.
type Stats struct {
	Entries     int64 // including expired entries, until they are freed
	Bytes       int64 // what maxBytes bounds
	Hits        int64 // calls of Load and LoadOrCompute that found a value at once
	Misses      int64 // calls of Load and LoadOrCompute that did not
	Evictions   int64 // entries deleted to make room
	Expirations int64 // entries deleted since they had expired
}

// Stats describes the cache, in a time that does not grow with the entries.
func (c *Cache[K, V]) Stats() (Stats, error) {
	s, err := c.typed.Untyped.Stats()
	return Stats(s), err
}

// Close closes this handle only. It does not wait for other calls on it. Callers that were
// waiting for its computations compute instead.
func (c *Cache[K, V]) Close() error { return c.typed.Untyped.Close() }

var _ *Cache[int, int] // lets users' packages inline what its methods call
