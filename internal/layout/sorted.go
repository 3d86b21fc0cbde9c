package layout

// A skip list's key is a hash map's, rewritten so that the bytes sort as the keys do: numbers are
// big-endian with their signs turned, and a string has an end mark in place of a count. No
// encoding is a prefix of another, so comparing two compares their fields in turn.

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"reflect"
	"slices"
)

// In a string, a zero byte is followed by one of these.
const (
	stringEnds   = 0x00
	stringGoesOn = 0xff // the zero was part of it
)

// A Sorted is an Ordered whose keys may also be times, arrays and structs.
type Sorted[K comparable] struct{ *Key[K] }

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
	switch k := t.kind; {
	case k.signed(), k.unsigned(), k.float(), k == kindString, k == kindTime:
		return "", nil
	case k == kindArray:
		path, part = t.elem.unsortable()
		return "[]" + path, part
	case k != kindStruct && k != kindPackedStruct:
		return "", t
	}
	for _, f := range t.fields {
		path, part = f.typ.unsortable()
		if part != nil && f.matters() {
			return "." + f.name + path, part
		}
	}
	return "", nil
}

// Split returns k's place: keys sort by order, then by bytes.Compare of rest. It writes rest over scratch,
// if that is large enough. The only error is ErrNaN.
func (s *Sorted[K]) Split(scratch []byte, k *K) (order uint64, rest []byte, err error) {
	plain, err := s.Append(scratch[:0], k)
	if err != nil {
		return 0, nil, err
	}
	both := s.typ.appendSortedKey(plain, plain)
	sorted := both[len(plain):]
	order = prefix(sorted)
	n := copy(both, sorted[min(8, len(sorted)):])
	return order, both[:n], nil
}

// appendSortedKey rewrites a whole hash map key.
func (t *Type) appendSortedKey(dst, key []byte) []byte {
	if t.kind == kindString { // which has no count
		return appendSortedString(dst, key)
	}
	dst, _ = t.appendSorted(dst, key)
	return dst
}

// appendSorted rewrites the t at the start of a hash map key, and returns what follows it.
func (t *Type) appendSorted(dst, src []byte) (_, rest []byte) {
	switch t.kind {
	case kindString:
		text, rest, _ := cutCounted(src, 1)
		return appendSortedString(dst, text), rest
	case kindTime:
		dst = appendSortedNumber(dst, kindInt64, src[:8])
		return appendSortedNumber(dst, kindUint32, src[8:timeWidth]), src[timeWidth:]
	case kindArray:
		if t.elem.kind == kindUint8 {
			return append(dst, src[:t.count]...), src[t.count:]
		}
		for i := 0; i < t.count && t.size > 0; i++ {
			dst, src = t.elem.appendSorted(dst, src)
		}
		return dst, src
	case kindStruct, kindPackedStruct:
		for _, f := range t.fields {
			if f.matters() {
				dst, src = f.typ.appendSorted(dst, src)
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

func appendSortedNumber(dst []byte, k kind, number []byte) []byte {
	bits := loadUint(number) << (64 - 8*len(number))
	switch {
	case k.float() && bits&signBit != 0:
		bits = ^bits
	case !k.unsigned():
		bits ^= signBit
	}
	return binary.BigEndian.AppendUint64(dst, bits)[:len(dst)+len(number)]
}

// Join undoes Split. It keeps none of rest, which may be damaged.
func (s *Sorted[K]) Join(order uint64, rest []byte) (k K, err error) {
	b := NewBuffer()
	defer b.Recycle()
	b.grow(2*len(rest) + 32) // for both forms of most keys
	plain, err := s.typ.unsort(b.Bytes, order, rest)
	if err != nil {
		return k, err
	}
	err = s.Decode(plain, &k)
	return k, err
}

// AppendSortedJSON is AppendJSON for what Sorted.Split returns. It refuses anything else.
func (t *Type) AppendSortedJSON(dst []byte, order uint64, rest []byte) ([]byte, error) {
	if _, part := t.unsortable(); part != nil {
		return dst, fmt.Errorf("%w: %v has no order", ErrMalformed, part)
	}
	plain, err := t.unsort(nil, order, rest)
	if err != nil {
		return dst, err
	}
	return t.AppendKeyJSON(dst, plain)
}

// unsort returns the hash map key that splits into order and rest, if there is one.
func (t *Type) unsort(scratch []byte, order uint64, rest []byte) (plain []byte, err error) {
	sorted := append(binary.BigEndian.AppendUint64(scratch[:0], order), rest...)
	plain = sorted[len(sorted):]
	var unread []byte
	if t.kind == kindString {
		plain, unread, err = appendUnsortedString(plain, sorted)
	} else {
		plain, unread, err = t.appendUnsorted(plain, sorted)
	}
	isPadding := len(rest) == 0 && prefix(unread) == 0
	if err == nil && len(unread) > 0 && !isPadding {
		return nil, errLong
	}
	return plain, err
}

// appendUnsorted is the inverse of appendSorted.
func (t *Type) appendUnsorted(dst, src []byte) (_, rest []byte, err error) {
	switch t.kind {
	case kindString:
		start := len(dst)
		dst, src, err = appendUnsortedString(dst, src)
		count := binary.AppendUvarint(make([]byte, 0, binary.MaxVarintLen64), uint64(len(dst)-start))
		return slices.Insert(dst, start, count...), src, err
	case kindTime:
		dst, src, err = appendUnsortedNumber(dst, src, kindInt64)
		if err != nil {
			return dst, nil, err
		}
		return appendUnsortedNumber(dst, src, kindUint32)
	case kindArray:
		for i := 0; i < t.count && err == nil; i++ {
			before := len(src)
			dst, src, err = t.elem.appendUnsorted(dst, src)
			if len(src) == before { // nor will the others take any
				break
			}
		}
		return dst, src, err
	case kindStruct, kindPackedStruct:
		for _, f := range t.fields {
			if err == nil && f.matters() {
				dst, src, err = f.typ.appendUnsorted(dst, src)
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
			return dst, nil, errShort
		}
		switch src[i+1] {
		case stringEnds:
			return append(dst, src[:i]...), src[i+2:], nil
		case stringGoesOn:
			dst, src = append(dst, src[:i+1]...), src[i+2:]
		default:
			return dst, nil, errRange
		}
	}
}

func appendUnsortedNumber(dst, src []byte, k kind) (_, rest []byte, err error) {
	size := kinds[k].size
	sorted, rest, err := cut(src, size)
	if err != nil {
		return dst, nil, err
	}
	bits := prefix(sorted)
	switch {
	case k.float() && bits&signBit == 0:
		bits = ^bits
	case !k.unsigned():
		bits ^= signBit
	}
	start := len(dst)
	dst = binary.LittleEndian.AppendUint64(dst, bits>>(64-8*size))[:start+size]
	if k.float() && !isKeyFloat(loadFloat(dst[start:])) {
		return dst, nil, errRange
	}
	return dst, rest, nil
}

func isKeyFloat(f float64) bool { return !math.IsNaN(f) && (f != 0 || !math.Signbit(f)) }
