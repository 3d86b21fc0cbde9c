// Package list is a linked list in shared memory, ordered by key.
//
// It is lock-free: no call waits for another process, and one that is cut short
// by a death happened whole or not at all. An operation takes time in proportion
// to the number of smaller keys; package hashmap is for large sets.
//
// Keys and values are copied in and out. Values may have the types that a queue's
// messages may. Among keys, -0 equals 0, NaN is refused, and a string must be
// under 16 MiB.
package list

import (
	"cmp"

	"github.com/casement/casement/internal/core"
	"github.com/casement/casement/internal/layout"
	"github.com/casement/casement/internal/names"
	"github.com/casement/casement/internal/table"
	"github.com/casement/casement/segment"
)

// List is a handle on a list of Vs, ordered by K.
type List[K cmp.Ordered, V any] struct {
	values table.Values[V]
	keys   *layout.Ordered[K]
}

// Option changes how a list is created. There are none yet.
type Option func(*options)

type options struct{}

// Op tells Update what to do.
type Op int

// The operations of Update.
const (
	Keep   Op = iota // leave the key as it is
	Set              // give it the value returned
	Delete           // delete it
)

// Open finds or constructs a list. It fails with segment.ErrTypeMismatch if the
// name belongs to anything but a list whose keys and values are laid out like K and V.
func Open[K cmp.Ordered, V any](s *segment.Segment, name string, opts ...Option) (*List[K, V], error) {
	keys, err := layout.NewOrdered[K]()
	if err != nil {
		return nil, (*core.Segment)(s).WrapObject(names.List, name, err)
	}
	values, err := table.OpenValues[V]((*core.Segment)(s), names.List, name, keys.Type())
	if err != nil {
		return nil, err
	}
	return &List[K, V]{values, keys}, nil
}

// Remove removes a list and frees its entries. It fails with segment.ErrBusy while
// a live process has it open, and with fs.ErrNotExist if there is none.
func Remove(s *segment.Segment, name string) error {
	return (*core.Segment)(s).RemoveObject(names.List, name)
}

func (l *List[K, V]) key(k K) (table.Key, error) {
	order, rest, err := l.keys.Split(k)
	return table.Key{Order: order, Bytes: rest}, l.values.Wrap(err)
}

// Load returns the value of k, and whether there is one.
func (l *List[K, V]) Load(k K) (v V, ok bool, err error) {
	key, err := l.key(k)
	if err != nil {
		return v, false, err
	}
	return l.values.Load(key)
}

// Store sets the value of k.
func (l *List[K, V]) Store(k K, v V) error {
	key, err := l.key(k)
	if err != nil {
		return err
	}
	return l.values.Store(key, v)
}

// LoadOrStore returns the value of k if there is one, and otherwise stores v and
// returns that.
func (l *List[K, V]) LoadOrStore(k K, v V) (actual V, loaded bool, err error) {
	key, err := l.key(k)
	if err != nil {
		return actual, false, err
	}
	return l.values.LoadOrStore(key, v)
}

// LoadAndDelete deletes k and returns the value that it had. It works in a full segment.
func (l *List[K, V]) LoadAndDelete(k K) (v V, loaded bool, err error) {
	key, err := l.key(k)
	if err != nil {
		return v, false, err
	}
	return l.values.LoadAndDelete(key)
}

// Update shows f the value of k and does what f says, in one atomic step. If k
// changes meanwhile, f runs again. It returns the value that k then has, or the
// zero value if it has none.
func (l *List[K, V]) Update(k K, f func(old V, loaded bool) (V, Op)) (v V, err error) {
	key, err := l.key(k)
	if err != nil {
		return v, err
	}
	return l.values.Update(key, func(old V, loaded bool) (V, table.Op) {
		v, op := f(old, loaded)
		return v, table.Op(op)
	})
}

// Range calls f for each key in rising order, until f returns false. It sees once
// each key that stays, and may or may not see those that come or go meanwhile. f
// may change the list.
func (l *List[K, V]) Range(f func(K, V) bool) error { return l.rangeFrom(table.Key{}, f) }

// RangeFrom is Range for the keys that are at least from.
func (l *List[K, V]) RangeFrom(from K, f func(K, V) bool) error {
	key, err := l.key(from)
	if err != nil {
		return err
	}
	return l.rangeFrom(key, f)
}

func (l *List[K, V]) rangeFrom(from table.Key, f func(K, V) bool) error {
	return l.values.Range(from, func(key table.Key, v V) bool {
		k, err := l.keys.Join(key.Order, key.Bytes)
		table.Decoded(err)
		return f(k, v)
	})
}

// Len counts the keys by walking them. It is exact whenever nothing is running,
// also after deaths.
func (l *List[K, V]) Len() (int, error) { return l.values.Len() }

// Close closes this handle only. It does not wait for other calls on it.
func (l *List[K, V]) Close() error { return l.values.Close() }
