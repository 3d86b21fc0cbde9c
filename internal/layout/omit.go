package layout

// A field tagged casement:"-" is omitted. A packed struct does not list it. In a basic type the
// field keeps its place, so that the descriptor does not depend on tags. There it is written as
// zero, and read as zero whatever was written.

import (
	"reflect"
	"time"
	"unsafe"
)

func isOmitted(f reflect.StructField) bool { return f.Tag.Get("casement") == "-" }

// memory returns the bytes of a flat value, or the bytes of a string's or a basic slice's elements.
func (t *Type) memory(v unsafe.Pointer) []byte {
	if t.flat {
		return bytesAt(v, t.size)
	}
	s := (*span)(v)
	return unsafe.Slice(s.data, s.len*t.Unit())
}

// clearOmitted zeroes the omitted fields in b, which is t's memory or a copy of it.
func (t *Type) clearOmitted(b []byte) {
	if !t.omits {
		return
	}
	for t.elem != nil && len(b) > 0 {
		t.elem.clearOmitted(b[:t.elem.size])
		b = b[t.elem.size:]
	}
	for _, f := range t.fields {
		part := b[f.Offset:][:f.Type.size]
		if f.omitted {
			clear(part)
		} else {
			f.Type.clearOmitted(part)
		}
	}
}

// AppendZero appends the encoding of a basic type's zero value.
func (t *Type) AppendZero(dst []byte) []byte {
	switch {
	case t.flat:
		return append(dst, make([]byte, t.size)...)
	case t.kind == KindTime:
		return AppendInstant(dst, &time.Time{})
	case t.kind == KindArray:
		for range t.count {
			dst = t.elem.AppendZero(dst)
		}
	case t.kind == KindStruct:
		for _, f := range t.fields {
			if f.Matters() {
				dst = f.Type.AppendZero(dst)
			}
		}
	default:
		return append(dst, 0) // no elements
	}
	return dst
}
