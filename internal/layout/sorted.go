package layout

// A skip list's key is a hash map's key, rewritten so that the bytes sort as the keys do. Numbers
// are big-endian with their sign bits inverted, and a string has an end mark in place of a count.
// No encoding is a prefix of another, so comparing two encodings compares their fields in turn.

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"reflect"
	"slices"
	"unsafe"
)

// In a string, a zero byte is followed by one of these.
const (
	stringEnds   = 0x00
	stringGoesOn = 0xff // the zero was part of the string
)

// A Sorted turns the keys of an ordered map into bytes that sort as the keys do.
type Sorted[K comparable] struct{ plain *Key[K] }

// NewSorted returns K's encoder, or an error that names the field which has no order.
func NewSorted[K comparable]() (*Sorted[K], error) {
	key, err := NewKey[K]()
	if err != nil {
		return nil, err
	}
	if path, part := key.typ.unsortable(); part != nil {
		return nil, refuse(reflect.TypeFor[K](), path, fmt.Sprintf("%v has no order", part))
	}
	return &Sorted[K]{key}, nil
}

// unsortable returns the first part of t that has no order, or nil.
func (t *Type) unsortable() (path string, part *Type) {
	return t.firstLeaf(func(k Kind) bool {
		hasOrder := k.IsSigned() || k.IsUnsigned() || k.IsFloat() || k == KindString || k == KindTime
		return !hasOrder
	})
}

// Type returns K's layout.
func (s *Sorted[K]) Type() *Type { return s.plain.typ }

// Append appends k's encoding to dst. It fails as Key.Append does, and counts each zero byte of a string twice.
func (s *Sorted[K]) Append(dst []byte, k *K) ([]byte, error) {
	t := s.plain.typ
	if unsafe.Sizeof(*k) == 8 && (t.kind.IsSigned() || t.kind.IsUnsigned()) { // the commonest keys are not worth a call
		bits := *(*uint64)(unsafe.Pointer(k))
		if t.kind.IsSigned() {
			bits ^= signBit
		}
		return binary.BigEndian.AppendUint64(dst, bits), nil
	}
	if s.plain.IsPlain() {
		return t.appendSortedKey(dst, s.plain.View(k))
	}
	withPlain, err := s.plain.Append(dst, k)
	if err != nil {
		return nil, err
	}
	withBoth, err := t.appendSortedKey(withPlain, withPlain[len(dst):])
	if err != nil {
		return nil, err
	}
	return append(withBoth[:len(dst)], withBoth[len(withPlain):]...), nil
}

// appendSortedKey rewrites a whole hash map key. It measures a long key first.
func (t *Type) appendSortedKey(dst, key []byte) ([]byte, error) {
	if len(key) > unmeasured {
		if err := RequireKeyFits(len(key)); err != nil {
			return nil, err
		}
		size := len(key) + t.zerosInStrings(key)
		if err := RequireKeyFits(size); err != nil {
			return nil, err
		}
		dst = slices.Grow(dst, size+2)
	}
	if t.kind == KindString { // a key that is one string has no count
		return appendSortedString(dst, key), nil
	}
	dst, _ = t.appendSorted(dst, key)
	return dst, nil
}

// zerosInStrings counts the zero bytes in the strings of a whole hash map key.
func (t *Type) zerosInStrings(key []byte) (zeros int) {
	if t.kind == KindString {
		return bytes.Count(key, []byte{0})
	}
	t.addZeros(&zeros, key)
	return zeros
}

// addZeros is zerosInStrings for the t at the start of a hash map key. It returns what follows that t.
func (t *Type) addZeros(zeros *int, src []byte) (rest []byte) {
	switch t.kind {
	case KindString:
		text, rest, _ := CutCounted(src, 1)
		*zeros += bytes.Count(text, []byte{0})
		return rest
	case KindTime:
		return src[timeWidth:]
	case KindArray:
		for i := 0; i < t.count && t.size > 0; i++ {
			src = t.elem.addZeros(zeros, src)
		}
		return src
	case KindStruct, KindPackedStruct:
		for _, f := range t.fields {
			if f.Matters() {
				src = f.Type.addZeros(zeros, src)
			}
		}
		return src
	}
	return src[t.size:]
}

// appendSorted rewrites the t at the start of a hash map key, and returns what follows it.
func (t *Type) appendSorted(dst, src []byte) (_, rest []byte) {
	switch t.kind {
	case KindString:
		text, rest, _ := CutCounted(src, 1)
		return appendSortedString(dst, text), rest
	case KindTime:
		dst = appendSortedNumber(dst, KindInt64, src[:8])
		return appendSortedNumber(dst, KindUint32, src[8:timeWidth]), src[timeWidth:]
	case KindArray:
		if t.elem.kind == KindUint8 {
			return append(dst, src[:t.count]...), src[t.count:]
		}
		for i := 0; i < t.count && t.size > 0; i++ {
			dst, src = t.elem.appendSorted(dst, src)
		}
		return dst, src
	case KindStruct, KindPackedStruct:
		for _, f := range t.fields {
			if f.Matters() {
				dst, src = f.Type.appendSorted(dst, src)
			}
		}
		return dst, src
	}
	return appendSortedNumber(dst, t.kind, src[:t.size]), src[t.size:]
}

func appendSortedString(dst, text []byte) []byte {
	for {
		i := bytes.IndexByte(text, 0)
		if i < 0 {
			return append(append(dst, text...), 0, stringEnds)
		}
		dst = append(append(dst, text[:i]...), 0, stringGoesOn)
		text = text[i+1:]
	}
}

func appendSortedNumber(dst []byte, k Kind, number []byte) []byte {
	bits := LoadUint(number) << (64 - 8*len(number))
	switch {
	case k.IsFloat() && bits&signBit != 0:
		bits = ^bits
	case !k.IsUnsigned():
		bits ^= signBit
	}
	return binary.BigEndian.AppendUint64(dst, bits)[:len(dst)+len(number)]
}

// Decode sets *k from b, which may be damaged, and keeps none of b.
func (s *Sorted[K]) Decode(b []byte, k *K) error {
	t := s.plain.typ
	if text, isWhole := bytes.CutSuffix(b, []byte{0, stringEnds}); t.kind == KindString && isWhole && bytes.IndexByte(text, 0) < 0 {
		return s.plain.Decode(text, k)
	}
	if t.kind.IsSigned() || t.kind.IsUnsigned() {
		return t.decodeSortedInteger(b, unsafe.Pointer(k))
	}
	buffer := NewBuffer()
	defer buffer.Recycle()
	plain, err := t.unsort(buffer.Bytes, b)
	if err != nil {
		return err
	}
	buffer.Bytes = plain
	return s.plain.Decode(plain, k)
}

// decodeSortedInteger is Decode for a key that is one integer, which needs no buffer.
func (t *Type) decodeSortedInteger(b []byte, k unsafe.Pointer) error {
	var room [8]byte
	plain, unread, err := appendUnsortedNumber(room[:0], b, t.kind)
	if err == nil && len(unread) > 0 {
		return ErrLong
	}
	copy(bytesAt(k, t.size), plain)
	return err
}

// SortKey is Sorted.Append for a hash map key that typejson.VerifyKey has passed.
func (t *Type) SortKey(key []byte) ([]byte, error) {
	if err := t.requireSortable(); err != nil {
		return nil, err
	}
	return t.appendSortedKey(make([]byte, 0, len(key)+2), key)
}

// UnsortKey is the inverse of SortKey. It refuses anything that SortKey does not give.
func (t *Type) UnsortKey(sorted []byte) ([]byte, error) {
	if err := t.requireSortable(); err != nil {
		return nil, err
	}
	return t.unsort(nil, sorted)
}

func (t *Type) requireSortable() error {
	if _, part := t.unsortable(); part != nil {
		return fmt.Errorf("%w: %v has no order", ErrMalformed, part)
	}
	return nil
}

// unsort appends the hash map key whose sorted form this is, or fails if no key has this sorted
// form.
func (t *Type) unsort(dst, sorted []byte) (plain []byte, err error) {
	var unread []byte
	if t.kind == KindString {
		plain, unread, err = appendUnsortedString(dst, sorted)
	} else {
		plain, unread, err = t.appendUnsorted(dst, sorted)
	}
	if err == nil && len(unread) > 0 {
		return nil, ErrLong
	}
	return plain, err
}

// appendUnsorted is the inverse of appendSorted.
func (t *Type) appendUnsorted(dst, src []byte) (_, rest []byte, err error) {
	switch t.kind {
	case KindString:
		start := len(dst)
		dst, src, err = appendUnsortedString(dst, src)
		count := binary.AppendUvarint(make([]byte, 0, binary.MaxVarintLen64), uint64(len(dst)-start))
		return slices.Insert(dst, start, count...), src, err
	case KindTime:
		dst, src, err = appendUnsortedNumber(dst, src, KindInt64)
		if err != nil {
			return dst, nil, err
		}
		return appendUnsortedNumber(dst, src, KindUint32)
	case KindArray:
		for i := 0; i < t.count && err == nil; i++ {
			before := len(src)
			dst, src, err = t.elem.appendUnsorted(dst, src)
			if len(src) == before { // the other elements take no bytes either
				break
			}
		}
		return dst, src, err
	case KindStruct, KindPackedStruct:
		for _, f := range t.fields {
			if err == nil && f.Matters() {
				dst, src, err = f.Type.appendUnsorted(dst, src)
			}
		}
		return dst, src, err
	}
	return appendUnsortedNumber(dst, src, t.kind)
}

func appendUnsortedString(dst, src []byte) (_, rest []byte, err error) {
	for {
		i := bytes.IndexByte(src, 0)
		if i < 0 || i+1 == len(src) {
			return dst, nil, ErrShort
		}
		switch src[i+1] {
		case stringEnds:
			return append(dst, src[:i]...), src[i+2:], nil
		case stringGoesOn:
			dst, src = append(dst, src[:i+1]...), src[i+2:]
		default:
			return dst, nil, ErrRange
		}
	}
}

func appendUnsortedNumber(dst, src []byte, k Kind) (_, rest []byte, err error) {
	size := kinds[k].size
	sorted, rest, err := Cut(src, size)
	if err != nil {
		return dst, nil, err
	}
	bits := prefix(sorted)
	switch {
	case k.IsFloat() && bits&signBit == 0:
		bits = ^bits
	case !k.IsUnsigned():
		bits ^= signBit
	}
	start := len(dst)
	dst = AppendUint(dst, size, bits>>(64-8*size))
	if k.IsFloat() && !isKeyFloat(LoadFloat(dst[start:])) {
		return dst, nil, ErrRange
	}
	return dst, rest, nil
}

func isKeyFloat(f float64) bool { return !math.IsNaN(f) && (f != 0 || !math.Signbit(f)) }
