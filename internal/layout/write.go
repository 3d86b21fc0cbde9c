package layout

import (
	"encoding/binary"
	"io/fs"
	"reflect"
	"unsafe"
)

// A writer encodes a value that no plan can, because it holds references or marshalers.
type writer struct {
	out  []byte
	stop int // the length of out past which it gives errOverrun
}

// value appends the t at v, which lies behind depth references.
func (w *writer) value(t *Type, v unsafe.Pointer, depth int) (err error) {
	switch {
	case depth > maxNesting:
		return errTooDeep
	case len(w.out) > w.stop:
		return errOverrun
	case t.planned:
		w.out, err = t.plan.encode(w.out, v, w.stop)
		return err
	}
	switch t.kind {
	case kindPackedStruct:
		for i := range t.fields {
			f := &t.fields[i]
			if err := w.value(f.typ, unsafe.Add(v, f.offset), depth); err != nil {
				return within("."+f.name, err)
			}
		}
		return nil
	case kindArray:
		return w.elements(t.elem, v, t.count, depth)
	case kindNestedSlice:
		return w.slice(t, (*sliceHeader)(v), depth)
	case kindGoPointer:
		return w.pointer(t, *(*unsafe.Pointer)(v), depth)
	case kindMap:
		return w.entries(t, t.valueAt(v), depth)
	}
	return w.marshaled(t, v)
}

func (w *writer) number(n int) { w.out = binary.AppendUvarint(w.out, uint64(n)) }

func (w *writer) elements(elem *Type, first unsafe.Pointer, count, depth int) error {
	for i := range count {
		if err := w.value(elem, unsafe.Add(first, i*elem.size), depth); err != nil {
			return withinElement(i, err)
		}
	}
	return nil
}

func (w *writer) slice(t *Type, h *sliceHeader, depth int) error {
	w.number(h.len)
	if t.needsFiller() {
		return w.filler(h.len)
	}
	return w.elements(t.elem, h.data, h.len, depth+1)
}

func (w *writer) filler(count int) error {
	if count > w.stop-len(w.out) {
		return errOverrun
	}
	w.out = append(w.out, make([]byte, count)...)
	return nil
}

func (w *writer) pointer(t *Type, to unsafe.Pointer, depth int) error {
	if to == nil {
		w.number(0)
		return nil
	}
	w.number(1)
	return w.value(t.elem, to, depth+1)
}

func (w *writer) entries(t *Type, m reflect.Value, depth int) error {
	if m.IsNil() {
		w.number(0)
		return nil
	}
	w.number(m.Len() + 1)
	if t.needsFiller() {
		return w.filler(m.Len())
	}
	return t.eachKeyAndValue(m, func(part *Type, v unsafe.Pointer) error { return w.value(part, v, depth+1) })
}

func (w *writer) marshaled(t *Type, v unsafe.Pointer) error {
	b, err := t.marshal(v)
	if err != nil {
		return err
	}
	if len(w.out)+len(b) > w.stop {
		return errOverrun
	}
	w.number(len(b))
	w.out = append(w.out, b...)
	return nil
}

func (t *Type) marshal(v unsafe.Pointer) ([]byte, error) {
	b, err := t.marshalerAt(v).MarshalBinary()
	if err != nil {
		return nil, userFailure(fs.ErrInvalid, "MarshalBinary", err)
	}
	return b, nil
}

// valueAt returns the t at v. It can be set, even in an unexported field.
func (t *Type) valueAt(v unsafe.Pointer) reflect.Value { return reflect.NewAt(t.goType, v).Elem() }

// eachKeyAndValue shows visit a copy of each key of a map, and then of its value. It refuses a NaN key.
func (t *Type) eachKeyAndValue(m reflect.Value, visit func(part *Type, v unsafe.Pointer) error) error {
	if m.Len() == 0 {
		return nil
	}
	keyAt, valueAt := reflect.New(t.key.goType), reflect.New(t.elem.goType)
	key, value := keyAt.Elem(), valueAt.Elem()
	for entry := m.MapRange(); entry.Next(); {
		key.SetIterKey(entry)
		value.SetIterValue(entry)
		if err := t.key.requireNoNaN(keyAt.UnsafePointer()); err != nil {
			return within("[key]", err)
		}
		if err := visit(t.key, keyAt.UnsafePointer()); err != nil {
			return within("[key]", err)
		}
		if err := visit(t.elem, valueAt.UnsafePointer()); err != nil {
			return within("[]", err)
		}
	}
	return nil
}
