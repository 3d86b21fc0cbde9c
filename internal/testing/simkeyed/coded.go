//go:build sim

package simkeyed

import "slices"

// Typed is a structure of any types. O is the type of its Update callback's result.
type Typed[K, V, O any] interface {
	Load(k K) (V, bool, error)
	Store(k K, v V) error
	LoadOrStore(k K, v V) (V, bool, error)
	LoadAndDelete(k K) (V, bool, error)
	Delete(k K) error
	Update(k K, f func(V, bool) (V, O)) (V, error)
	Clear() error
	Range(f func(K, V) bool) error
	Len() (int, error)
	Close() error
}

// Coding says what stands for the model's keys and values in a structure.
type Coding[K comparable, V any] struct {
	Keys   [keys]K
	Encode func(v int) V
	Decode func(V) int // zero for the zero V
}

// Key returns the model's key, or -1.
func (c *Coding[K, V]) Key(k K) int { return slices.Index(c.Keys[:], k) }

// Visitor turns a callback of the model's Range into one of the structure's.
func (c *Coding[K, V]) Visitor(f func(k, v int) bool) func(K, V) bool {
	return func(k K, v V) bool { return f(c.Key(k), c.Decode(v)) }
}

// Numbers returns the coding with these keys, and values that are the model's.
func Numbers[K comparable](key func(k int) K) *Coding[K, int] {
	same := func(v int) int { return v }
	c := &Coding[K, int]{Encode: same, Decode: same}
	for k := range keys {
		c.Keys[k] = key(k)
	}
	return c
}

// Bytes returns the coding with these keys, and values of so many equal bytes.
func Bytes[K comparable](key func(k int) K, size int) *Coding[K, []byte] {
	encode := func(v int) []byte { return slices.Repeat([]byte{byte(v)}, size) }
	return &Coding[K, []byte]{Numbers(key).Keys, encode, func(b []byte) int {
		switch {
		case len(b) == 0:
			return 0
		case !slices.Equal(b, encode(int(b[0]))):
			return -1
		}
		return int(b[0])
	}}
}

// Coded returns the handle of a structure, given its constants Set and Delete.
func Coded[K comparable, V, O any](m Typed[K, V, O], c *Coding[K, V], set, remove O) Handle {
	d := coded[K, V, O]{m, c}
	return Handle{Map: d, Toggle: ToggleWith(d.update, set, remove)}
}

type coded[K comparable, V, O any] struct {
	Typed[K, V, O]
	*Coding[K, V]
}

func (m coded[K, V, O]) decoded(v V, ok bool, err error) (int, bool, error) {
	return m.Decode(v), ok, err
}

func (m coded[K, V, O]) Load(k int) (int, bool, error) { return m.decoded(m.Typed.Load(m.Keys[k])) }
func (m coded[K, V, O]) Store(k, v int) error          { return m.Typed.Store(m.Keys[k], m.Encode(v)) }
func (m coded[K, V, O]) Delete(k int) error            { return m.Typed.Delete(m.Keys[k]) }

func (m coded[K, V, O]) LoadOrStore(k, v int) (int, bool, error) {
	return m.decoded(m.Typed.LoadOrStore(m.Keys[k], m.Encode(v)))
}

func (m coded[K, V, O]) LoadAndDelete(k int) (int, bool, error) {
	return m.decoded(m.Typed.LoadAndDelete(m.Keys[k]))
}

func (m coded[K, V, O]) Range(f func(k, v int) bool) error { return m.Typed.Range(m.Visitor(f)) }

func (m coded[K, V, O]) update(k int, f func(int, bool) (int, O)) (int, error) {
	v, err := m.Update(m.Keys[k], func(old V, loaded bool) (V, O) {
		v, op := f(m.Decode(old), loaded)
		return m.Encode(v), op
	})
	return m.Decode(v), err
}
