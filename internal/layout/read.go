package layout

import (
	"bytes"
	"reflect"
	"unsafe"

	"github.com/casement/casement/internal/fault"
)

// shortEncoding is the longest encoding whose strings share one allocation. Allocating each string
// takes a sixth of the time of a small struct's round trip. But strings that share an allocation
// keep each other alive, so the limit is low.
const shortEncoding = 256

// A reader is the inverse of a writer.
type reader struct {
	ownsBytes bool // the bytes are a copy that nothing will change, so strings may point into them
}

// readAll sets the zero t at v from the whole of src. It verifies src first, since a reader
// allocates what the counts say, and recurses as deep as the references go.
func (t *Type) readAll(src []byte, v unsafe.Pointer) error {
	r := reader{ownsBytes: len(src) <= shortEncoding}
	if r.ownsBytes {
		src = bytes.Clone(src)
	}
	if err := t.Verify(src); err != nil {
		return err
	}
	_, err := r.value(t, src, v)
	return err
}

// value sets the zero t at v, and returns what follows it in src.
func (r reader) value(t *Type, src []byte, v unsafe.Pointer) (rest []byte, err error) {
	if t.planned {
		return r.planned(t, src, v)
	}
	switch t.kind {
	case KindPackedStruct:
		for i := range t.fields {
			f := &t.fields[i]
			src, err = r.value(f.Type, src, unsafe.Add(v, f.Offset))
			if err != nil {
				return nil, Within("."+f.Name, err)
			}
		}
		return src, nil
	case KindArray:
		return r.elements(t.elem, src, v, t.count)
	case KindMarshaler:
		return t.unmarshal(src, v)
	}
	count, isNil, src, err := t.CutReference(src)
	switch {
	case err != nil || isNil:
		return src, err
	case t.kind == KindGoPointer:
		to := reflect.New(t.elem.goType).UnsafePointer()
		*(*unsafe.Pointer)(v) = to
		return r.value(t.elem, src, to)
	case t.common != nil:
		return t.common.read(r, t.elem, src, v, count)
	case t.kind == KindMap:
		return r.entries(t, src, t.valueAt(v), count)
	}
	slice := t.valueAt(v)
	slice.Grow(count)
	slice.SetLen(count)
	return r.elements(t.elem, src, slice.UnsafePointer(), count)
}

func (r reader) planned(t *Type, src []byte, v unsafe.Pointer) (rest []byte, err error) {
	if t.kind != KindString {
		return t.plan.decode(src, v)
	}
	*(*string)(v), rest, err = r.text(src)
	return rest, err
}

func (r reader) text(src []byte) (text string, rest []byte, err error) {
	b, rest, err := CutText(src)
	if r.ownsBytes && len(b) > 0 {
		return unsafe.String(&b[0], len(b)), rest, err
	}
	return string(b), rest, err
}

func (r reader) elements(t *Type, src []byte, first unsafe.Pointer, count int) (rest []byte, err error) {
	for i := range count {
		src, err = r.value(t, src, unsafe.Add(first, i*t.size))
		if err != nil {
			return nil, WithinElement(i, err)
		}
	}
	return src, nil
}

func (r reader) entries(t *Type, src []byte, m reflect.Value, count int) (rest []byte, err error) {
	m.Set(reflect.MakeMapWithSize(t.goType, count))
	e := t.borrowEntry()
	for range count {
		src, err = r.value(t.key, src, e.keyAt)
		if err != nil {
			return nil, Within("[key]", err)
		}
		src, err = r.value(t.elem, src, e.valueAt)
		if err != nil {
			return nil, Within("[]", err)
		}
		m.SetMapIndex(e.key, e.value)
		e.clear()
	}
	t.spareEntries.Put(e)
	return src, nil
}

func (t *Type) unmarshal(src []byte, v unsafe.Pointer) (rest []byte, err error) {
	b, rest, err := CutText(src)
	if err != nil {
		return nil, err
	}
	// The method gets a copy, so that it can neither change nor keep shared memory.
	if err := t.marshalerAt(v).UnmarshalBinary(bytes.Clone(b)); err != nil {
		return nil, userFailure(fault.ErrDecode, "UnmarshalBinary", err)
	}
	return rest, nil
}
