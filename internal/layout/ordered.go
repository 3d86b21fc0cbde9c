package layout

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"reflect"
	"unsafe"
)

const signBit = 1 << 63

// An Ordered turns list keys into a word and bytes that sort as the keys do, so that a list can be searched without
// knowing K, and mostly by comparing one word.
type Ordered[K comparable] struct {
	kind Kind
	typ  *Type
}

// NewOrdered returns K's order encoder.
func NewOrdered[K cmp.Ordered]() (*Ordered[K], error) {
	t, err := describe(reflect.TypeFor[K](), anywhere)
	if err != nil {
		return nil, err
	}
	return &Ordered[K]{t.kind, t}, nil
}

// Type returns K's layout.
func (o *Ordered[K]) Type() *Type { return o.typ }

// Split returns k's place: keys sort by order, then by bytes.Compare of rest. A number's rest is
// empty. A string's rest is a read-only view of the whole string. The only errors are ErrNaN and
// ErrKeyTooLong.
func (o *Ordered[K]) Split(k K) (order uint64, rest []byte, err error) {
	p := unsafe.Pointer(&k)
	if unsafe.Sizeof(k) == unsafe.Sizeof("") {
		s := (*span)(p)
		rest = unsafe.Slice(s.data, s.len)
		if err := RequireKeyFits(len(rest)); err != nil {
			return 0, nil, err
		}
		return prefix(rest), rest, nil
	}
	order, err = numberOrder(o.kind, bytesAt(p, int(unsafe.Sizeof(k))))
	return order, nil, err
}

func numberOrder(k Kind, b []byte) (uint64, error) {
	switch {
	case k.IsSigned():
		return uint64(LoadInt(b)) ^ signBit, nil
	case k.IsUnsigned():
		return LoadUint(b), nil
	}
	f := LoadFloat(b)
	if math.IsNaN(f) {
		return 0, ErrNaN
	}
	return floatOrder(f), nil
}

// prefix returns the first eight bytes of b, padded with zeros, as a big-endian number.
func prefix(b []byte) (order uint64) {
	if len(b) >= 8 {
		return binary.BigEndian.Uint64(b)
	}
	for i, c := range b {
		order |= uint64(c) << (56 - 8*i)
	}
	return order
}

func floatOrder(f float64) uint64 {
	if f < 0 {
		return ^math.Float64bits(f)
	}
	return math.Float64bits(f) | signBit // this also gives -0 the order of 0
}

// Join undoes Split. It keeps none of rest.
func (o *Ordered[K]) Join(order uint64, rest []byte) (k K, err error) {
	var scratch [8]byte
	b, err := o.typ.join(order, rest, &scratch)
	if err != nil {
		return k, err
	}
	if p := unsafe.Pointer(&k); o.kind == KindString {
		*(*string)(p) = string(b)
	} else {
		copy(bytesAt(p, int(unsafe.Sizeof(k))), b)
	}
	return k, nil
}

// join returns the value encoding of the key that splits into order and rest, or an error if no key
// does.
func (t *Type) join(order uint64, rest []byte, scratch *[8]byte) ([]byte, error) {
	if t.kind == KindString && order == prefix(rest) {
		return rest, nil
	}
	if len(rest) > 0 {
		return nil, ErrRange
	}
	b, ok := scratch[:min(t.size, len(scratch))], false
	switch {
	case t.kind.IsSigned():
		putUint(scratch, len(b), order^signBit)
		ok = uint64(LoadInt(b))^signBit == order
	case t.kind.IsUnsigned():
		putUint(scratch, len(b), order)
		ok = LoadUint(b) == order
	case t.kind.IsFloat():
		bits := order ^ signBit
		if order < signBit {
			bits = ^order
		}
		if t.kind == KindFloat32 {
			bits = uint64(math.Float32bits(float32(math.Float64frombits(bits))))
		}
		putUint(scratch, len(b), bits)
		f := LoadFloat(b)
		ok = !math.IsNaN(f) && floatOrder(f) == order
	}
	if !ok {
		return nil, ErrRange
	}
	return b, nil
}

// SplitOrdered is Ordered.Split for a caller without the Go type, which gives every key in a hash
// map's encoding. The key must have passed typejson.VerifyKey.
func (t *Type) SplitOrdered(key []byte) (order uint64, rest []byte, err error) {
	switch k := t.kind; {
	case k == KindString:
		return prefix(key), key, nil
	case k.IsSigned(), k.IsUnsigned(), k.IsFloat():
		order, err = numberOrder(k, key)
		return order, nil, err
	}
	return 0, nil, fmt.Errorf("%w: %v has no order", ErrMalformed, t)
}

// JoinOrdered undoes SplitOrdered. It refuses what SplitOrdered could not have returned. The key
// may be rest itself.
func (t *Type) JoinOrdered(order uint64, rest []byte) (key []byte, err error) {
	return t.join(order, rest, new([8]byte))
}
