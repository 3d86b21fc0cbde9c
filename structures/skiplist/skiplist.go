// Package skiplist is an ordered map in shared memory, whose operations take
// O(log n) time. Despite the name it is a B+ tree.
//
//	stock, err := skiplist.Open[string, int](s, "stock") // s is a *segment.Segment
//	err = stock.Store("pears", 3)
//	n, ok, err := stock.Load("pears") // in any process
//
// It takes no locks, and its calls wait only as package segment says under Waiting. A
// process that is killed or stopped holds up writers only if it was reshaping the tree or
// in a transaction, and then for about 10 ms at most. A change of a key that is cut short
// happened whole or not at all. The tree shrinks as keys are deleted.
//
// Keys and values are copied in and out. Values may have the types that package queue
// allows for messages. Keys are integers, floats, strings, times, and arrays and structs of
// those, which are ordered field by field. Among keys, -0 equals 0, NaN is refused, and
// times are compared as instants and come back in UTC. A key must be under 16 MiB, where a
// zero byte of a string counts twice.
//
// A call that meets a value which it cannot decode fails with codec.ErrDecode, and
// changes nothing. Ranges go on to the other keys first. Min, Max and PopMin return
// the key with the error. Store and Delete decode no value.
package skiplist

import (
	"github.com/casement/casement/codec"
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/structures/keyed"
	"github.com/casement/casement/internal/structures/leaves"
	iskiplist "github.com/casement/casement/internal/structures/skiplist"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/hashmap"
)

// Map is a handle on a skip list of Vs, ordered by K. Any number of goroutines may use it.
type Map[K comparable, V any] struct {
	typed *iskiplist.Typed[K, V]
}

// Option changes how a skip list is opened.
type Option func(*options)

type options keyed.Options

// WithCodec makes values, but not keys, go through c. The skip list then records c's name
// in place of a layout, so any type may open it with a codec of that name, and []byte may
// open it with no codec. A nil c is no codec.
func WithCodec(c codec.Codec) Option { return func(o *options) { o.Codec = c } }

// Op tells Update what to do. It is the same type as in packages hashmap, list and cache.
type Op = hashmap.Op

// The operations of Update.
const (
	Keep   = hashmap.Keep   // leave the key as it is
	Set    = hashmap.Set    // give it the value returned
	Delete = hashmap.Delete // delete it
)

// Open finds or constructs a skip list. It fails with fs.ErrInvalid if a part of K has
// no order, and with segment.ErrTypeMismatch if the name belongs to anything but a skip
// list whose keys and values are laid out like K and V.
func Open[K comparable, V any](s *segment.Segment, name string, opts ...Option) (*Map[K, V], error) {
	return open[K, V](s, name, object.Configure(opts))
}

// Lookup is Open for a skip list that must exist: it fails with fs.ErrNotExist if there is none.
func Lookup[K comparable, V any](s *segment.Segment, name string, opts ...Option) (*Map[K, V], error) {
	o := object.Configure(opts)
	o.MustExist = true
	return open[K, V](s, name, o)
}

func open[K comparable, V any](s *segment.Segment, name string, o options) (*Map[K, V], error) {
	typed, err := iskiplist.Open[K, V](object.Of(s), name, keyed.Options(o))
	if err != nil {
		return nil, err
	}
	return &Map[K, V]{typed}, nil
}

// Remove removes a skip list and frees its entries. It fails with segment.ErrBusy while
// a live process has it open, and with fs.ErrNotExist if there is none.
func Remove(s *segment.Segment, name string) error {
	return object.Of(s).Remove(iskiplist.Kind, name)
}

// Load returns the value of k, and whether there is one.
func (m *Map[K, V]) Load(k K) (v V, ok bool, err error) { return m.typed.Keyed.Load(k) }

// Store sets the value of k.
func (m *Map[K, V]) Store(k K, v V) error { return m.typed.Keyed.Store(k, v) }

// LoadOrStore returns the value of k if there is one, and otherwise stores v and returns v.
func (m *Map[K, V]) LoadOrStore(k K, v V) (actual V, loaded bool, err error) {
	return m.typed.Keyed.LoadOrStore(k, v)
}

// LoadAndDelete deletes k and returns the value that it had. It works in a full segment.
func (m *Map[K, V]) LoadAndDelete(k K) (v V, loaded bool, err error) {
	return m.typed.Keyed.LoadAndDelete(k)
}

// Delete deletes k, if it is there. It works in a full segment. A small entry shares a
// block with other entries, so its room may come back only when more of them have been
// deleted.
func (m *Map[K, V]) Delete(k K) error { return m.typed.Keyed.Delete(k) }

// Clear deletes each key that was there when it began, and may delete keys that come
// meanwhile. It is not one atomic step: a death leaves some keys. It works in a full
// segment.
func (m *Map[K, V]) Clear() error { return m.typed.Keyed.Untyped.Clear() }

// Update shows f the value of k and does what f says, in one atomic step. If k
// changes meanwhile, f runs again. It returns the value that k then has, or the
// zero value if it has none.
func (m *Map[K, V]) Update(k K, f func(old V, loaded bool) (V, Op)) (v V, err error) {
	return keyed.Update(m.typed.Keyed, k, f)
}

// Min returns the least key and its value, and whether there is any key.
func (m *Map[K, V]) Min() (k K, v V, ok bool, err error) { return unpack(m.typed.End(leaves.Up)) }

// Max returns the greatest key and its value, and whether there is any key.
func (m *Map[K, V]) Max() (k K, v V, ok bool, err error) {
	return unpack(m.typed.End(leaves.DownFromEnd))
}

// PopMin deletes a key that was the least at some moment of the call, and returns it with
// its value. It does not wait for a key: ok is false if the map is empty. It is at most
// once: no two calls get the same entry, and an entry dies with its taker. It works in a
// full segment.
func (m *Map[K, V]) PopMin() (k K, v V, ok bool, err error) { return unpack(m.typed.PopMin()) }

func unpack[K comparable, V any](e iskiplist.Entry[K, V], err error) (K, V, bool, error) {
	return e.Key, e.Value, e.OK && err == nil, err
}

// Range calls f for each key in rising order, until f returns false. It sees once each key
// that stays, and may or may not see the keys that come or go meanwhile. f may change the
// map.
func (m *Map[K, V]) Range(f func(K, V) bool) error { return m.typed.Keyed.Range(nil, f) }

// RangeFrom is Range for the keys that are at least from.
func (m *Map[K, V]) RangeFrom(from K, f func(K, V) bool) error { return m.typed.Keyed.Range(&from, f) }

// ReverseRange is Range in falling order. In either order, each key takes O(1) time.
func (m *Map[K, V]) ReverseRange(f func(K, V) bool) error { return m.typed.Keyed.ReverseRange(nil, f) }

// ReverseRangeFrom is ReverseRange for the keys that are at most from.
func (m *Map[K, V]) ReverseRangeFrom(from K, f func(K, V) bool) error {
	return m.typed.Keyed.ReverseRange(&from, f)
}

// Len counts the keys. It takes linear time, but reads no entries. It is exact whenever
// nothing is running, also after deaths.
func (m *Map[K, V]) Len() (int, error) { return m.typed.Keyed.Untyped.Len() }

// Rank returns the number of keys that are less than k, which need not be there. Like Len,
// it takes linear time but reads no entries to count them, and is exact whenever nothing is running.
func (m *Map[K, V]) Rank(k K) (int, error) { return m.typed.Rank(k) }

// Close closes this handle only. It does not wait for other calls on it.
func (m *Map[K, V]) Close() error { return m.typed.Keyed.Untyped.Close() }
