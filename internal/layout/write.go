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
	stop int // the length of out past which the writer gives errOverrun
}

// value appends the t at v, which lies behind depth references.
func (w *writer) value(t *Type, v unsafe.Pointer, depth int) (err error) {
	switch {
	case depth > MaxNesting:
		return errTooDeep
	case len(w.out) > w.stop:
		return errOverrun
	case t.kind == KindString:
		return w.text(*(*string)(v))
	case t.planned:
		w.out, err = t.plan.encode(w.out, v, w.stop)
		return err
	}
	switch t.kind {
	case KindPackedStruct:
		for i := range t.fields {
			f := &t.fields[i]
			if err := w.value(f.Type, unsafe.Add(v, f.Offset), depth); err != nil {
				return Within("."+f.Name, err)
			}
		}
		return nil
	case KindArray:
		return w.elements(t.elem, v, t.count, depth)
	case KindNestedSlice:
		return w.slice(t, (*sliceHeader)(v), depth)
	case KindGoPointer:
		return w.pointer(t, *(*unsafe.Pointer)(v), depth)
	case KindMap:
		if t.common != nil && depth < MaxNesting {
			w.out, err = t.common.write(*w, t.elem, v)
			return err
		}
		return w.entries(t, t.valueAt(v), depth)
	}
	return w.marshaled(t, v)
}

func (w *writer) number(n int) { w.out = binary.AppendUvarint(w.out, uint64(n)) }

func (w *writer) text(s string) error {
	if len(w.out)+len(s) > w.stop {
		return errOverrun
	}
	w.out = append(binary.AppendUvarint(w.out, uint64(len(s))), s...)
	return nil
}

func (w *writer) elements(elem *Type, first unsafe.Pointer, count, depth int) error {
	for i := range count {
		if err := w.value(elem, unsafe.Add(first, i*elem.size), depth); err != nil {
			return WithinElement(i, err)
		}
	}
	return nil
}

func (w *writer) slice(t *Type, h *sliceHeader, depth int) error {
	w.number(h.len)
	if t.NeedsFiller() {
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
	if t.NeedsFiller() {
		return w.filler(m.Len())
	}
	return t.eachKeyAndValue(m, func(part *Type, v unsafe.Pointer) error { return w.value(part, v, depth+1) })
}

func (w *writer) marshaled(t *Type, v unsafe.Pointer) error {
	b, err := t.marshal(v)
	if err != nil {
		return err
	}
	return w.text(unsafe.String(unsafe.SliceData(b), len(b)))
}

func (t *Type) marshal(v unsafe.Pointer) ([]byte, error) {
	b, err := t.marshalerAt(v).MarshalBinary()
	if err != nil {
		return nil, userFailure(fs.ErrInvalid, "MarshalBinary", err)
	}
	return b, nil
}
