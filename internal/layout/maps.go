package layout

import (
	"reflect"
	"unsafe"
)

// A mapEntry is room for a key and a value. The keys and values inside a Go map have no address, so
// each is copied through a mapEntry.
type mapEntry struct {
	key, value     reflect.Value
	keyAt, valueAt unsafe.Pointer
}

// borrowEntry returns a zeroed entry for the map type t. After clearing the entry, the caller may
// put it back in t.spareEntries.
func (t *Type) borrowEntry() *mapEntry {
	if e, ok := t.spareEntries.Get().(*mapEntry); ok {
		return e
	}
	key, value := reflect.New(t.key.goType), reflect.New(t.elem.goType)
	return &mapEntry{key.Elem(), value.Elem(), key.UnsafePointer(), value.UnsafePointer()}
}

func (e *mapEntry) clear() {
	e.key.SetZero()
	e.value.SetZero()
}

// eachKeyAndValue shows visit a copy of each key of a map, and then of its value. It refuses a NaN key.
func (t *Type) eachKeyAndValue(m reflect.Value, visit func(part *Type, v unsafe.Pointer) error) error {
	e := t.borrowEntry()
	for entries := m.MapRange(); entries.Next(); {
		e.key.SetIterKey(entries)
		e.value.SetIterValue(entries)
		if err := t.key.requireNoNaN(e.keyAt); err != nil {
			return Within("[key]", err)
		}
		if err := visit(t.key, e.keyAt); err != nil {
			return Within("[key]", err)
		}
		if err := visit(t.elem, e.valueAt); err != nil {
			return Within("[]", err)
		}
	}
	e.clear()
	t.spareEntries.Put(e)
	return nil
}

// A commonMap encodes a type of map that most programs use, in about half the time of reflection.
type commonMap interface {
	// write returns w's bytes with the map at v appended.
	write(w writer, elem *Type, v unsafe.Pointer) ([]byte, error)
	// read sets the map at v from count entries.
	read(r reader, elem *Type, src []byte, v unsafe.Pointer, count int) (rest []byte, err error)
}

var commonMaps = map[reflect.Type]commonMap{
	reflect.TypeFor[map[string]string]():  stringKeyed[string]{},
	reflect.TypeFor[map[string]int]():     stringKeyed[int]{},
	reflect.TypeFor[map[string]int64]():   stringKeyed[int64]{},
	reflect.TypeFor[map[string]float64](): stringKeyed[float64]{},
	reflect.TypeFor[map[string]bool]():    stringKeyed[bool]{},
}

// stringKeyed is the commonMap of a map[string]V, for a planned V.
type stringKeyed[V any] struct{}

func (stringKeyed[V]) write(w writer, elem *Type, v unsafe.Pointer) (_ []byte, err error) {
	m := *(*map[string]V)(v)
	if m == nil {
		return append(w.out, 0), nil
	}
	w.number(len(m) + 1)
	for key, value := range m {
		if err := w.text(key); err != nil {
			return nil, err
		}
		w.out, err = elem.plan.encode(w.out, unsafe.Pointer(&value), w.stop)
		if err != nil {
			return nil, err
		}
	}
	return w.out, nil
}

func (stringKeyed[V]) read(r reader, elem *Type, src []byte, v unsafe.Pointer, count int) (rest []byte, err error) {
	m := make(map[string]V, count)
	for range count {
		var key string
		var value V
		key, src, err = r.text(src)
		if err != nil {
			return nil, err
		}
		src, err = r.planned(elem, src, unsafe.Pointer(&value))
		if err != nil {
			return nil, err
		}
		m[key] = value
	}
	*(*map[string]V)(v) = m
	return src, nil
}
