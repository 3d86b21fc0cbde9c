// Package hashmap is a hash map in shared memory.
//
// It is lock-free: no call waits for another process, and one that is cut short
// by a death happened whole or not at all. It starts empty and grows without a
// pause, and no entry ever moves.
//
// Keys and values are copied in and out. Values may have the types that a queue's
// messages may. Keys are numbers, bools, strings, times, offptr pointers, and
// arrays and structs of those, of under 16 MiB. In keys, -0 equals 0, NaN is
// refused, and times are equal if they are the same instant.
package hashmap

import (
	"github.com/casement/casement/internal/core"
	"github.com/casement/casement/internal/layout"
	"github.com/casement/casement/internal/names"
	"github.com/casement/casement/internal/table"
	"github.com/casement/casement/segment"
)

// Map is a handle on a map from Ks to Vs.
type Map[K comparable, V any] struct {
	values table.Values[V]
	keys   *layout.Key[K]
}

// Option changes how a map is created. There are none yet.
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

// Open finds or constructs a map. It fails with segment.ErrTypeMismatch if the
// name belongs to anything but a map whose keys and values are laid out like K and V.
func Open[K comparable, V any](s *segment.Segment, name string, opts ...Option) (*Map[K, V], error) {
	keys, err := layout.NewKey[K]()
	if err != nil {
		return nil, (*core.Segment)(s).WrapObject(names.Map, name, err)
	}
	values, err := table.OpenValues[V]((*core.Segment)(s), names.Map, name, keys.Type())
	if err != nil {
		return nil, err
	}
	return &Map[K, V]{values, keys}, nil
}

// Remove removes a map and frees its entries. It fails with segment.ErrBusy while
// a live process has it open, and with fs.ErrNotExist if there is none.
func Remove(s *segment.Segment, name string) error {
	return (*core.Segment)(s).RemoveObject(names.Map, name)
}

// scratch holds most keys that need encoding without an allocation.
type scratch [64]byte

func (m *Map[K, V]) key(k *K, s *scratch) (table.Key, error) {
	b, err := m.keys.Bytes(k, s[:])
	return table.Key{Bytes: b}, m.values.Wrap(err)
}

// Load returns the value of k, and whether there is one.
func (m *Map[K, V]) Load(k K) (v V, ok bool, err error) {
	key, err := m.key(&k, new(scratch))
	if err != nil {
		return v, false, err
	}
	return m.values.Load(key)
}

// Store sets the value of k.
func (m *Map[K, V]) Store(k K, v V) error {
	key, err := m.key(&k, new(scratch))
	if err != nil {
		return err
	}
	return m.values.Store(key, v)
}

// LoadOrStore returns the value of k if there is one, and otherwise stores v and
// returns that.
func (m *Map[K, V]) LoadOrStore(k K, v V) (actual V, loaded bool, err error) {
	key, err := m.key(&k, new(scratch))
	if err != nil {
		return actual, false, err
	}
	return m.values.LoadOrStore(key, v)
}

// LoadAndDelete deletes k and returns the value that it had. It works in a full segment.
func (m *Map[K, V]) LoadAndDelete(k K) (v V, loaded bool, err error) {
	key, err := m.key(&k, new(scratch))
	if err != nil {
		return v, false, err
	}
	return m.values.LoadAndDelete(key)
}

// Update shows f the value of k and does what f says, in one atomic step. If k
// changes meanwhile, f runs again. It returns the value that k then has, or the
// zero value if it has none.
func (m *Map[K, V]) Update(k K, f func(old V, loaded bool) (V, Op)) (v V, err error) {
	key, err := m.key(&k, new(scratch))
	if err != nil {
		return v, err
	}
	return m.values.Update(key, func(old V, loaded bool) (V, table.Op) {
		v, op := f(old, loaded)
		return v, table.Op(op)
	})
}

// Range calls f for each key, in no useful order, until f returns false. It sees
// once each key that stays, and may or may not see those that come or go
// meanwhile. f may change the map.
func (m *Map[K, V]) Range(f func(K, V) bool) error {
	return m.values.Range(table.Key{}, func(key table.Key, v V) bool {
		var k K
		table.Decoded(m.keys.Decode(key.Bytes, &k))
		return f(k, v)
	})
}

// Len counts the keys by walking them. It is exact whenever nothing is running,
// also after deaths.
func (m *Map[K, V]) Len() (int, error) { return m.values.Len() }

// Close closes this handle only. It does not wait for other calls on it.
func (m *Map[K, V]) Close() error { return m.values.Close() }
