package layout

import (
	"bytes"
	"reflect"
	"unsafe"

	"github.com/casement/casement/internal/fault"
)

// readAll sets the zero t at v from the whole of src. It verifies src first, since read
// allocates what the counts say, and recurses as deep as the references go.
func (t *Type) readAll(src []byte, v unsafe.Pointer) error {
	if err := t.Verify(src); err != nil {
		return err
	}
	_, err := t.read(src, v)
	return err
}

// read is the inverse of writer.value: it sets the zero t at v, and returns what follows it in src.
func (t *Type) read(src []byte, v unsafe.Pointer) (rest []byte, err error) {
	if t.planned {
		return t.plan.decode(src, v)
	}
	switch t.kind {
	case kindPackedStruct:
		for i := range t.fields {
			f := &t.fields[i]
			src, err = f.typ.read(src, unsafe.Add(v, f.offset))
			if err != nil {
				return nil, within("."+f.name, err)
			}
		}
		return src, nil
	case kindArray:
		return t.elem.readElements(src, v, t.count)
	case kindMarshaler:
		return t.unmarshal(src, v)
	}
	count, isNil, src, err := t.cutReference(src)
	switch {
	case err != nil || isNil:
		return src, err
	case t.kind == kindGoPointer:
		to := reflect.New(t.elem.goType).UnsafePointer()
		*(*unsafe.Pointer)(v) = to
		return t.elem.read(src, to)
	case t.kind == kindMap:
		return t.readEntries(src, t.valueAt(v), count)
	}
	slice := t.valueAt(v)
	slice.Grow(count)
	slice.SetLen(count)
	return t.elem.readElements(src, slice.UnsafePointer(), count)
}

func (t *Type) readElements(src []byte, first unsafe.Pointer, count int) (rest []byte, err error) {
	for i := range count {
		src, err = t.read(src, unsafe.Add(first, i*t.size))
		if err != nil {
			return nil, withinElement(i, err)
		}
	}
	return src, nil
}

func (t *Type) readEntries(src []byte, m reflect.Value, count int) (rest []byte, err error) {
	m.Set(reflect.MakeMapWithSize(t.goType, count))
	keyAt, valueAt := reflect.New(t.key.goType), reflect.New(t.elem.goType)
	key, value := keyAt.Elem(), valueAt.Elem()
	for range count {
		src, err = t.key.read(src, keyAt.UnsafePointer())
		if err != nil {
			return nil, within("[key]", err)
		}
		src, err = t.elem.read(src, valueAt.UnsafePointer())
		if err != nil {
			return nil, within("[]", err)
		}
		m.SetMapIndex(key, value)
		key.SetZero()
		value.SetZero()
	}
	return src, nil
}

func (t *Type) unmarshal(src []byte, v unsafe.Pointer) (rest []byte, err error) {
	b, rest, err := cutCounted(src, 1)
	if err != nil {
		return nil, err
	}
	// The method gets a copy, so that it can neither change nor keep shared memory.
	if err := t.marshalerAt(v).UnmarshalBinary(bytes.Clone(b)); err != nil {
		return nil, userFailure(fault.ErrDecode, "UnmarshalBinary", err)
	}
	return rest, nil
}
