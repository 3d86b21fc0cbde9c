// Package list is a linked list in shared memory, ordered by key.
//
//	stock, err := list.Open[string, int](s, "stock") // s is a *segment.Segment
//	err = stock.Store("pears", 3)
//	n, ok, err := stock.Load("pears") // in any process
//
// It is lock-free: a process that is killed or stopped holds up nobody, and calls wait only
// as package segment says under Waiting. A change of a key that is cut short happened whole
// or not at all. An operation takes time in proportion to the number of smaller keys;
// packages skiplist and hashmap are for large sets.
//
// Keys and values are copied in and out. Values may have the types that package queue
// allows for messages. Among keys, -0 equals 0, NaN is refused, and a string must be under
// 16 MiB.
//
// A call that meets a value which it cannot decode fails with codec.ErrDecode, and changes
// nothing. Range goes on to the other keys first. Store and Delete decode no value.
package list

import (
	"cmp"

	"github.com/casement/casement/codec"
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/structures/keyed"
	ilist "github.com/casement/casement/internal/structures/list"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/hashmap"
)

// List is a handle on a list of Vs, ordered by K. Any number of goroutines may use it.
type List[K cmp.Ordered, V any] struct {
	typed *keyed.Typed[K, V]
}

// Option changes how a list is opened.
type Option func(*options)

type options keyed.Options

// WithCodec makes values, but not keys, go through c. The list then records c's name in
// place of a layout, so any type may open it with a codec of that name, and []byte may open
// it with no codec. A nil c is no codec.
func WithCodec(c codec.Codec) Option { return func(o *options) { o.Codec = c } }

// Op tells Update what to do. It is the same type as in packages hashmap, skiplist and
// cache.
type Op = hashmap.Op

// The operations of Update.
const (
	Keep   = hashmap.Keep   // leave the key as it is
	Set    = hashmap.Set    // give it the value returned
	Delete = hashmap.Delete // delete it
)

// Open finds or constructs a list. It fails with segment.ErrTypeMismatch if the
// name belongs to anything but a list whose keys and values are laid out like K and V.
func Open[K cmp.Ordered, V any](s *segment.Segment, name string, opts ...Option) (*List[K, V], error) {
	return open[K, V](s, name, object.Configure(opts))
}

// Lookup is Open for a list that must exist: it fails with fs.ErrNotExist if there is none.
func Lookup[K cmp.Ordered, V any](s *segment.Segment, name string, opts ...Option) (*List[K, V], error) {
	o := object.Configure(opts)
	o.MustExist = true
	return open[K, V](s, name, o)
}

func open[K cmp.Ordered, V any](s *segment.Segment, name string, o options) (*List[K, V], error) {
	typed, err := ilist.Open[K, V](object.Of(s), name, keyed.Options(o))
	if err != nil {
		return nil, err
	}
	return &List[K, V]{typed}, nil
}

// Remove removes a list and frees its entries. It fails with segment.ErrBusy while
// a live process has it open, and with fs.ErrNotExist if there is none.
func Remove(s *segment.Segment, name string) error {
	return object.Of(s).Remove(ilist.Kind, name)
}

// Load returns the value of k, and whether there is one.
func (l *List[K, V]) Load(k K) (v V, ok bool, err error) {
	return l.typed.Load(k)
}

// Store sets the value of k.
func (l *List[K, V]) Store(k K, v V) error {
	return l.typed.Store(k, v)
}

// LoadOrStore returns the value of k if there is one, and otherwise stores v and returns v.
func (l *List[K, V]) LoadOrStore(k K, v V) (actual V, loaded bool, err error) {
	return l.typed.LoadOrStore(k, v)
}

// LoadAndDelete deletes k and returns the value that it had. It works in a full segment.
func (l *List[K, V]) LoadAndDelete(k K) (v V, loaded bool, err error) {
	return l.typed.LoadAndDelete(k)
}

// Delete deletes k, if it is there. It works in a full segment.
func (l *List[K, V]) Delete(k K) error { return l.typed.Delete(k) }

// Clear deletes each key that was there when it began, and may delete keys that come
// meanwhile. It is not one atomic step: a death leaves some keys. It works in a full
// segment.
func (l *List[K, V]) Clear() error { return l.typed.Untyped.Clear() }

// Update shows f the value of k and does what f says, in one atomic step. If k
// changes meanwhile, f runs again. It returns the value that k then has, or the
// zero value if it has none.
func (l *List[K, V]) Update(k K, f func(old V, loaded bool) (V, Op)) (v V, err error) {
	return keyed.Update(l.typed, k, f)
}

// Range calls f for each key in rising order, until f returns false. It sees once each key
// that stays, and may or may not see the keys that come or go meanwhile. f may change the
// list.
func (l *List[K, V]) Range(f func(K, V) bool) error { return l.typed.Range(nil, f) }

// RangeFrom is Range for the keys that are at least from.
func (l *List[K, V]) RangeFrom(from K, f func(K, V) bool) error { return l.typed.Range(&from, f) }

// Len counts the keys by walking them. It is exact whenever nothing is running,
// also after deaths.
func (l *List[K, V]) Len() (int, error) { return l.typed.Untyped.Len() }

// Close closes this handle only. It does not wait for other calls on it.
func (l *List[K, V]) Close() error { return l.typed.Untyped.Close() }
