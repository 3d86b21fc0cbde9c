package layout

import (
	"fmt"
	"math"
	"reflect"
	"slices"
	"unsafe"
)

// A Key turns hash map keys into bytes that are equal exactly when the keys are. Two times are
// equal if they are the same instant.
type Key[K comparable] struct {
	dense bool // K's memory is its encoding
	text  bool // K is a string
	plan  plan
	typ   *Type
}

// NewKey returns K's key encoder, or an error that names the field which cannot be part of a key.
func NewKey[K comparable]() (*Key[K], error) {
	rt := reflect.TypeFor[K]()
	t, err := describeAny(rt, inKey)
	if err != nil {
		return nil, err
	}
	if path, part := t.NotKey(); part != nil {
		return nil, refuse(rt, path, fmt.Sprintf("%v cannot be part of a key", part))
	}
	p := plan(nil).add(t, 0, AsKey)
	return &Key[K]{dense: p.copies(t), text: t.kind == KindString, plan: p, typ: t}, nil
}

// NotKey returns the first part of t that no key may hold, or nil.
func (t *Type) NotKey() (path string, part *Type) {
	return t.firstLeaf(func(k Kind) bool {
		switch k {
		case KindSlice, KindAtomicPtr, KindOpaque, KindGoPointer, KindNestedSlice, KindMap, KindMarshaler, KindCodec:
			return true
		}
		return false
	})
}

// firstLeaf looks through the arrays and structs of t, and returns the first other part whose kind
// matches, or nil. It skips the fields that carry no value.
func (t *Type) firstLeaf(matches func(Kind) bool) (path string, part *Type) {
	switch t.kind {
	case KindArray:
		path, part = t.elem.firstLeaf(matches)
		return "[]" + path, part
	case KindStruct, KindPackedStruct:
		for _, f := range t.fields {
			path, part = f.Type.firstLeaf(matches)
			if part != nil && f.Matters() {
				return "." + f.Name + path, part
			}
		}
	default:
		if matches(t.kind) {
			return "", t
		}
	}
	return "", nil
}

// Type returns K's layout.
func (c *Key[K]) Type() *Type { return c.typ }

// IsPlain reports whether the memory of a K, or a string's bytes, are its encoding.
func (c *Key[K]) IsPlain() bool { return c.dense || c.text }

// View returns the encoding of a plain K, without copying. The bytes are read-only.
func (c *Key[K]) View(k *K) []byte {
	if unsafe.Sizeof(*k) == unsafe.Sizeof("") && c.text { // for any other size, the compiler knows the length
		s := (*span)(unsafe.Pointer(k))
		return unsafe.Slice(s.data, s.len)
	}
	return unsafe.Slice((*byte)(unsafe.Pointer(k)), unsafe.Sizeof(*k))
}

// MaxKey is the most bytes in the encoding of a key.
const MaxKey = 1<<24 - 1

// RequireKeyFits refuses a key whose encoding has this size, if the size is over MaxKey.
func RequireKeyFits(size int) error {
	if size > MaxKey {
		return keyTooLong(size)
	}
	return nil
}

// Append appends k's encoding to dst. The only errors are ErrNaN and ErrKeyTooLong.
func (c *Key[K]) Append(dst []byte, k *K) ([]byte, error) {
	if c.IsPlain() {
		view := c.View(k)
		if err := RequireKeyFits(len(view)); err != nil {
			return nil, err
		}
		return append(dst, view...), nil
	}
	p := unsafe.Pointer(k)
	b, err := c.plan.encode(dst, p, len(dst)+unmeasured)
	if err == errOverrun { //nolint:errorlint // it comes bare
		size := c.plan.size(p)
		if err := RequireKeyFits(size); err != nil {
			return nil, err
		}
		b, err = c.plan.encode(slices.Grow(dst, size), p, math.MaxInt)
	}
	if err != nil {
		return nil, c.typ.requireNoNaN(p)
	}
	return b, nil
}

// Decode sets *k from b, which may be damaged, and keeps none of b.
func (c *Key[K]) Decode(b []byte, k *K) error { return decode(c.typ, c.plan, b, unsafe.Pointer(k)) }

// requireNoNaN returns an ErrNaN that names the part, if the key at v holds a NaN.
func (t *Type) requireNoNaN(v unsafe.Pointer) error {
	switch {
	case !t.hasFloat:
	case t.kind.IsFloat() && math.IsNaN(LoadFloat(bytesAt(v, t.size))):
		return ErrNaN
	case t.kind.IsComplex():
		b, half := bytesAt(v, t.size), t.size/2
		if math.IsNaN(LoadFloat(b[:half])) || math.IsNaN(LoadFloat(b[half:])) {
			return ErrNaN
		}
	case t.kind == KindArray:
		for i := range t.count {
			if err := t.elem.requireNoNaN(unsafe.Add(v, i*t.elem.size)); err != nil {
				return WithinElement(i, err)
			}
		}
	default:
		for _, f := range t.fields {
			if err := f.Type.requireNoNaN(unsafe.Add(v, f.Offset)); err != nil && f.Matters() {
				return Within("."+f.Name, err)
			}
		}
	}
	return nil
}
