package layout

import (
	"encoding/binary"
	"fmt"
	"math"
	"time"
	"unsafe"
)

// A plan lists the steps that encode or decode one type. Its steps are data, not closures, so that the compiler can
// see that the value does not escape.
type plan []step

type step struct {
	op     op
	offset int  // in the value
	size   int  // opCopy, opFloat: of the bytes; opSlice, opRepeat: of an element
	count  int  // opRepeat
	each   plan // opRepeat
}

type op uint8

const (
	opCopy  op = iota
	opFloat    // in keys only
	opString
	opSlice
	opTime
	opRepeat
)

// An encoding is one of the two ways to write a type.
type encoding uint8

const (
	asValue encoding = iota // pointer-free parts are copied whole
	asKey                   // canonical: no padding, and one zero
)

const timeWidth = 12 // seconds since 1970 and nanoseconds

var (
	errShort = fmt.Errorf("%w: cut short", ErrMalformed)
	errLong  = fmt.Errorf("%w: bytes left over", ErrMalformed)
	errRange = fmt.Errorf("%w: out of range", ErrMalformed)
)

// add appends the steps for a t that lies at offset.
func (p plan) add(t *Type, offset int, as encoding) plan {
	switch {
	case t.size == 0:
		return p
	case t.flat && as == asValue:
		return p.addCopy(offset, t.size)
	}
	switch t.kind {
	case kindFloat32, kindFloat64:
		return append(p, step{op: opFloat, offset: offset, size: t.size})
	case kindComplex64, kindComplex128:
		half := t.size / 2
		return append(p, step{op: opFloat, offset: offset, size: half}, step{op: opFloat, offset: offset + half, size: half})
	case kindString:
		return append(p, step{op: opString, offset: offset})
	case kindSlice:
		return append(p, step{op: opSlice, offset: offset, size: t.elem.size})
	case kindTime:
		return append(p, step{op: opTime, offset: offset})
	case kindArray:
		if each := plan(nil).add(t.elem, 0, as); !each.copies(t.elem) {
			return append(p, step{op: opRepeat, offset: offset, size: t.elem.size, count: t.count, each: each})
		}
	case kindStruct:
		for _, f := range t.fields {
			if f.matters() {
				p = p.add(f.typ, offset+f.offset, as)
			}
		}
		return p
	}
	return p.addCopy(offset, t.size)
}

func (p plan) addCopy(offset, size int) plan {
	if last := len(p) - 1; last >= 0 && p[last].op == opCopy && p[last].offset+p[last].size == offset {
		p[last].size += size
		return p
	}
	return append(p, step{op: opCopy, offset: offset, size: size})
}

// copies reports whether p does nothing but copy all of a t.
func (p plan) copies(t *Type) bool { return len(p) == 1 && p[0].op == opCopy && p[0].size == t.size }

// encode appends the value at v. It fails only for a NaN in a key.
func (p plan) encode(dst []byte, v unsafe.Pointer) (_ []byte, ok bool) {
	for i := range p {
		s := &p[i]
		at := unsafe.Add(v, s.offset)
		switch s.op {
		case opCopy:
			dst = append(dst, bytesAt(at, s.size)...)
		case opFloat:
			switch f := loadFloat(bytesAt(at, s.size)); {
			case math.IsNaN(f):
				return nil, false
			case f == 0:
				var zero [8]byte
				dst = append(dst, zero[:s.size]...)
			default:
				dst = append(dst, bytesAt(at, s.size)...)
			}
		case opString:
			text := *(*string)(at)
			dst = append(binary.AppendUvarint(dst, uint64(len(text))), text...)
		case opSlice:
			h := (*sliceHeader)(at)
			dst = append(binary.AppendUvarint(dst, uint64(h.len)), bytesAt(h.data, h.len*s.size)...)
		case opTime:
			t := (*time.Time)(at)
			dst = binary.LittleEndian.AppendUint64(dst, uint64(t.Unix()))
			dst = binary.LittleEndian.AppendUint32(dst, uint32(t.Nanosecond()))
		case opRepeat:
			for j := range s.count {
				dst, ok = s.each.encode(dst, unsafe.Add(at, j*s.size))
				if !ok {
					return nil, false
				}
			}
		}
	}
	return dst, true
}

// decodeAll fills the value at v from the whole of src.
func (p plan) decodeAll(src []byte, v unsafe.Pointer) error {
	rest, err := p.decode(src, v)
	if err == nil && len(rest) > 0 {
		return errLong
	}
	return err
}

func (p plan) decode(src []byte, v unsafe.Pointer) (rest []byte, err error) {
	for i := range p {
		s := &p[i]
		at := unsafe.Add(v, s.offset)
		var b []byte
		switch s.op {
		case opCopy, opFloat:
			b, src, err = cut(src, s.size)
			copy(bytesAt(at, s.size), b)
		case opString:
			b, src, err = cutCounted(src, 1)
			*(*string)(at) = string(b)
		case opSlice:
			b, src, err = cutCounted(src, s.size)
			*(*sliceHeader)(at) = cloneSlice(b, s.size)
		case opTime:
			*(*time.Time)(at), src, err = cutTime(src)
		case opRepeat:
			for j := 0; j < s.count && err == nil; j++ {
				src, err = s.each.decode(src, unsafe.Add(at, j*s.size))
			}
		}
		if err != nil {
			return nil, err
		}
	}
	return src, nil
}

func cut(src []byte, n int) (b, rest []byte, err error) {
	if n > len(src) {
		return nil, nil, errShort
	}
	return src[:n], src[n:], nil
}

// cutCounted takes a count, then that many elements of the given size.
func cutCounted(src []byte, size int) (b, rest []byte, err error) {
	count, n := binary.Uvarint(src)
	if n <= 0 || count > uint64((len(src)-n)/size) {
		return nil, nil, errShort
	}
	return cut(src[n:], int(count)*size)
}

func cutTime(src []byte) (t time.Time, rest []byte, err error) {
	b, rest, err := cut(src, timeWidth)
	if err != nil {
		return t, nil, err
	}
	nanos := binary.LittleEndian.Uint32(b[8:])
	if nanos >= 1e9 {
		return t, nil, errRange
	}
	return time.Unix(int64(binary.LittleEndian.Uint64(b)), int64(nanos)).UTC(), rest, nil
}

// A sliceHeader is a slice of any element type.
type sliceHeader struct {
	data     unsafe.Pointer
	len, cap int
}

// cloneSlice copies b into a new slice of pointer-free elements of the given size; nil if there are none.
func cloneSlice(b []byte, size int) sliceHeader {
	if len(b) == 0 {
		return sliceHeader{}
	}
	if size == 1 {
		clone := make([]byte, len(b)) // followed by copy, it is not cleared first
		copy(clone, b)
		return sliceHeader{unsafe.Pointer(&clone[0]), len(b), len(b)}
	}
	words := make([]uint64, (len(b)+7)/8) // aligned for any element
	data := unsafe.Pointer(&words[0])
	copy(bytesAt(data, len(b)), b)
	return sliceHeader{data, len(b) / size, len(b) / size}
}

func bytesAt(p unsafe.Pointer, n int) []byte { return unsafe.Slice((*byte)(p), n) }

// loadUint reads a number of 1, 2, 4 or 8 bytes.
func loadUint(b []byte) uint64 {
	switch len(b) {
	case 1:
		return uint64(b[0])
	case 2:
		return uint64(binary.LittleEndian.Uint16(b))
	case 4:
		return uint64(binary.LittleEndian.Uint32(b))
	}
	return binary.LittleEndian.Uint64(b)
}

func loadInt(b []byte) int64 {
	unused := 64 - 8*len(b)
	return int64(loadUint(b)<<unused) >> unused
}

func loadFloat(b []byte) float64 {
	if len(b) == 4 {
		return float64(math.Float32frombits(binary.LittleEndian.Uint32(b)))
	}
	return math.Float64frombits(binary.LittleEndian.Uint64(b))
}
