// Package hashmap is a hash map in shared memory.
//
//	stock, err := hashmap.Open[string, int](s, "stock") // s is a *segment.Segment
//	err = stock.Store("pears", 3)
//	n, ok, err := stock.Load("pears") // in any process
//
// It takes no locks, and its calls wait only as package segment says under Waiting. A
// process that is killed or stopped holds up writers only if it was resizing the map or in
// a transaction, and then for about 10 ms at most. A change of a key that is cut short
// happened whole or not at all. The map starts empty, and grows and shrinks in small steps.
//
// Keys and values are copied in and out. Values may have the types that package queue
// allows for messages. Keys are numbers, bools, strings, times, offptr pointers,
// netip.Addr, netip.AddrPort, and arrays and structs of those, of under 16 MiB. In keys, -0
// equals 0, NaN is refused, and times are equal if they are the same instant.
//
// A call that meets a value which it cannot decode fails with codec.ErrDecode, and changes
// nothing. Range goes on to the other keys first. Store and Delete decode no value.
package hashmap

import (
	"github.com/casement/casement/codec"
	"github.com/casement/casement/internal/object"
	ihashmap "github.com/casement/casement/internal/structures/hashmap"
	"github.com/casement/casement/internal/structures/keyed"
	"github.com/casement/casement/segment"
)

// Map is a handle on a map from Ks to Vs. Any number of goroutines may use it.
type Map[K comparable, V any] struct {
	typed *ihashmap.Typed[K, V]
}

// Option changes how a map is opened.
type Option func(*options)

type options keyed.Options

// WithCodec makes values, but not keys, go through c. The map then records c's name in
// place of a layout, so any type may open it with a codec of that name, and []byte may open
// it with no codec. A nil c is no codec.
func WithCodec(c codec.Codec) Option { return func(o *options) { o.Codec = c } }

// Op tells Update what to do. Packages list, skiplist and cache use the same type.
type Op int

// The operations of Update.
const (
	Keep   Op = iota // leave the key as it is
	Set              // give it the value returned
	Delete           // delete it
)

// Open finds or constructs a map. It fails with segment.ErrTypeMismatch if the
// name belongs to anything but a map whose keys and values are laid out like K and V.
func Open[K comparable, V any](s *segment.Segment, name string, opts ...Option) (*Map[K, V], error) {
	return open[K, V](s, name, object.Configure(opts))
}

// Lookup is Open for a map that must exist: it fails with fs.ErrNotExist if there is none.
func Lookup[K comparable, V any](s *segment.Segment, name string, opts ...Option) (*Map[K, V], error) {
	o := object.Configure(opts)
	o.MustExist = true
	return open[K, V](s, name, o)
}

func open[K comparable, V any](s *segment.Segment, name string, o options) (*Map[K, V], error) {
	typed, err := ihashmap.Open[K, V](object.Of(s), name, keyed.Options(o))
	if err != nil {
		return nil, err
	}
	return &Map[K, V]{typed}, nil
}

// Remove removes a map and frees its entries. It fails with segment.ErrBusy while
// a live process has it open, and with fs.ErrNotExist if there is none.
func Remove(s *segment.Segment, name string) error {
	return object.Of(s).Remove(ihashmap.Kind, name)
}

// Load returns the value of k, and whether there is one.
func (m *Map[K, V]) Load(k K) (v V, ok bool, err error) {
	return m.typed.Load(k)
}

// Store sets the value of k.
func (m *Map[K, V]) Store(k K, v V) error {
	return m.typed.Keyed.Store(k, v)
}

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

// Range calls f for each key, in no useful order, until f returns false. It sees once each
// key that stays, and may or may not see the keys that come or go meanwhile. f may change
// the map.
func (m *Map[K, V]) Range(f func(K, V) bool) error { return m.typed.Keyed.Range(nil, f) }

// Len counts the keys. It takes linear time, but reads no entries. It is exact whenever
// nothing is running, also after deaths.
func (m *Map[K, V]) Len() (int, error) { return m.typed.Keyed.Untyped.Len() }

// Close closes this handle only. It does not wait for other calls on it.
func (m *Map[K, V]) Close() error { return m.typed.Keyed.Untyped.Close() }

var _ *Map[int, int] // lets users' packages inline what its methods call
