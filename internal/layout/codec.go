package layout

import (
	"fmt"
	"reflect"
	"unsafe"
)

// A Codec copies values of type T in and out of bytes. Any number of goroutines may use it.
type Codec[T any] struct {
	flat bool
	unit int // the element size of a string or slice, else 0
	plan plan
	typ  *Type
}

// NewCodec returns T's codec, or an error that names the field which cannot be shared.
func NewCodec[T any]() (*Codec[T], error) {
	t, err := describe(reflect.TypeFor[T](), anywhere)
	if err != nil {
		return nil, err
	}
	return &Codec[T]{flat: t.flat, unit: t.unit(), plan: plan(nil).add(t, 0, asValue), typ: t}, nil
}

// unit returns the element size of a string or slice, and 0 for other types.
func (t *Type) unit() int {
	switch t.kind {
	case kindString:
		return 1
	case kindSlice:
		return t.elem.size
	}
	return 0
}

// A span is the start of both a string and a slice.
type span struct {
	data *byte
	len  int
}

// Type returns T's layout.
func (c *Codec[T]) Type() *Type { return c.typ }

// View returns v's encoding without copying, if T is pointer-free, a string or a slice. The bytes are read-only.
func (c *Codec[T]) View(v *T) ([]byte, bool) {
	if c.flat {
		return unsafe.Slice((*byte)(unsafe.Pointer(v)), unsafe.Sizeof(*v)), true
	}
	if c.unit == 0 {
		return nil, false
	}
	s := (*span)(unsafe.Pointer(v))
	return unsafe.Slice(s.data, s.len*c.unit), true
}

// Append appends v's encoding to dst.
func (c *Codec[T]) Append(dst []byte, v *T) []byte {
	if b, ok := c.View(v); ok {
		return append(dst, b...)
	}
	dst, _ = c.plan.encode(dst, unsafe.Pointer(v)) // only keys can fail
	return dst
}

// Decode sets *v from src, which may be damaged or unaligned, and keeps none of src. An empty slice comes back nil.
// After an error, *v may be partly set.
func (c *Codec[T]) Decode(src []byte, v *T) error {
	p := unsafe.Pointer(v)
	if size := int(unsafe.Sizeof(*v)); c.flat && len(src) == size {
		copy(unsafe.Slice((*byte)(p), size), src[:size]) // a constant size, so a small copy is inlined
		return nil
	}
	return decode(c.typ, c.plan, src, p)
}

// decode sets the t at v. A string or slice at the top has no count: it is all of src.
func decode(t *Type, p plan, src []byte, v unsafe.Pointer) error {
	switch t.kind {
	case kindString:
		*(*string)(v) = string(src)
	case kindSlice:
		if len(src)%t.elem.size != 0 {
			return errShort
		}
		*(*sliceHeader)(v) = cloneSlice(src, t.elem.size)
	default:
		return p.decodeAll(src, v)
	}
	return nil
}

// A Key turns hash map keys into bytes that are equal exactly when the keys are, a time standing for its instant.
type Key[K comparable] struct {
	dense bool // K's memory is its encoding
	text  bool // K is a string
	plan  plan
	typ   *Type
}

// NewKey returns K's key codec, or an error that names the field which cannot be part of a key.
func NewKey[K comparable]() (*Key[K], error) {
	rt := reflect.TypeFor[K]()
	t, err := describe(rt, anywhere)
	if err != nil {
		return nil, err
	}
	if path, part := t.notKey(); part != nil {
		return nil, refuse(rt, path, fmt.Sprintf("%v cannot be part of a key", part))
	}
	p := plan(nil).add(t, 0, asKey)
	return &Key[K]{dense: p.copies(t), text: t.kind == kindString, plan: p, typ: t}, nil
}

// notKey returns the first part of t that no key may hold, or nil.
func (t *Type) notKey() (path string, part *Type) {
	switch t.kind {
	case kindSlice, kindAtomicPtr, kindOpaque:
		return "", t
	case kindArray:
		path, part = t.elem.notKey()
		return "[]" + path, part
	}
	for _, f := range t.fields {
		path, part = f.typ.notKey()
		if part != nil && f.matters() {
			return "." + f.name + path, part
		}
	}
	return "", nil
}

// Type returns K's layout.
func (c *Key[K]) Type() *Type { return c.typ }

// Append appends k's encoding to dst. The only error is ErrNaN.
func (c *Key[K]) Append(dst []byte, k *K) ([]byte, error) {
	p := unsafe.Pointer(k)
	switch {
	case c.dense:
		return append(dst, bytesAt(p, int(unsafe.Sizeof(*k)))...), nil
	case c.text:
		return append(dst, *(*string)(p)...), nil
	}
	b, ok := c.plan.encode(dst, p)
	if !ok {
		return nil, ErrNaN
	}
	return b, nil
}

// Decode sets *k from b, which may be damaged, and keeps none of b.
func (c *Key[K]) Decode(b []byte, k *K) error { return decode(c.typ, c.plan, b, unsafe.Pointer(k)) }
