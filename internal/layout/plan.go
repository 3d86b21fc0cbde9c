package layout

import (
	"encoding/binary"
	"math"
	"net/netip"
	"time"
	"unsafe"
)

// A plan lists the steps that encode or decode one planned type. Its steps are data, not closures, so that the compiler can
// see that the value does not escape.
type plan []step

type step struct {
	op     op
	offset int    // in the value
	size   int    // opCopy, opFloat: of the bytes; opSlice, opRepeat: of an element
	count  int    // opRepeat
	each   plan   // opRepeat
	typ    *Type  // opClear, opZero
	zero   []byte // opZero: the encoding
}

type op uint8

const (
	opCopy  op = iota
	opFloat    // in keys only
	opString
	opSlice
	opTime
	opRepeat
	opAddr
	opAddrPort
	opClear // zeroes the omitted fields in what the step before has copied
	opZero  // an omitted field of a struct that is not flat
)

// An Encoding is one of the two ways to write a type.
type Encoding uint8

// The encodings.
const (
	AsValue Encoding = iota // pointer-free parts are copied whole
	AsKey                   // canonical: no padding, and -0 is written as 0
)

const timeWidth = 12 // seconds since 1970 and nanoseconds

// add appends the steps for a t that lies at offset.
func (p plan) add(t *Type, offset int, as Encoding) plan {
	switch {
	case t.size == 0 || t.empty:
		return p
	case t.flat && as == AsValue:
		return p.addCopy(offset, t.size).addClear(t, offset)
	}
	switch t.kind {
	case KindFloat32, KindFloat64:
		return append(p, step{op: opFloat, offset: offset, size: t.size})
	case KindComplex64, KindComplex128:
		half := t.size / 2
		return append(p, step{op: opFloat, offset: offset, size: half}, step{op: opFloat, offset: offset + half, size: half})
	case KindString:
		return append(p, step{op: opString, offset: offset})
	case KindSlice:
		return append(p, step{op: opSlice, offset: offset, size: t.elem.size}).addClear(t, offset)
	case KindAddr:
		return append(p, step{op: opAddr, offset: offset})
	case KindAddrPort:
		return append(p, step{op: opAddrPort, offset: offset})
	case KindTime:
		return append(p, step{op: opTime, offset: offset})
	case KindArray:
		if each := plan(nil).add(t.elem, 0, as); !each.copies(t.elem) {
			return append(p, step{op: opRepeat, offset: offset, size: t.elem.size, count: t.count, each: each})
		}
	case KindStruct, KindPackedStruct:
		for _, f := range t.fields {
			switch {
			case !f.Matters():
			case f.omitted:
				p = append(p, step{op: opZero, typ: f.Type, zero: f.Type.AppendZero(nil)})
			default:
				p = p.add(f.Type, offset+f.Offset, as)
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

func (p plan) addClear(t *Type, offset int) plan {
	if !t.omits {
		return p
	}
	return append(p, step{op: opClear, offset: offset, typ: t})
}

// copies reports whether p does nothing but copy all of a t.
func (p plan) copies(t *Type) bool { return len(p) == 1 && p[0].op == opCopy && p[0].size == t.size }

// encode appends the value at v. It fails with ErrNaN, for a key, and with errOverrun if a copy
// would make dst longer than stop.
func (p plan) encode(dst []byte, v unsafe.Pointer, stop int) (_ []byte, err error) {
	for i := range p {
		s := &p[i]
		at := unsafe.Add(v, s.offset)
		switch s.op {
		case opCopy:
			if len(dst)+s.size > stop {
				return nil, errOverrun
			}
			dst = append(dst, bytesAt(at, s.size)...)
		case opFloat:
			switch f := LoadFloat(bytesAt(at, s.size)); {
			case math.IsNaN(f):
				return nil, ErrNaN
			case f == 0:
				var zero [8]byte
				dst = append(dst, zero[:s.size]...)
			default:
				dst = append(dst, bytesAt(at, s.size)...)
			}
		case opString:
			text := *(*string)(at)
			if len(dst)+len(text) > stop {
				return nil, errOverrun
			}
			dst = append(binary.AppendUvarint(dst, uint64(len(text))), text...)
		case opSlice:
			h := (*sliceHeader)(at)
			if len(dst)+h.len*s.size > stop {
				return nil, errOverrun
			}
			dst = append(binary.AppendUvarint(dst, uint64(h.len)), bytesAt(h.data, h.len*s.size)...)
		case opTime:
			dst = AppendInstant(dst, (*time.Time)(at))
		case opRepeat:
			for j := range s.count {
				dst, err = s.each.encode(dst, unsafe.Add(at, j*s.size), stop)
				if err != nil {
					return nil, err
				}
			}
		case opAddr:
			dst = AppendAddr(dst, *(*netip.Addr)(at))
		case opAddrPort:
			dst = AppendAddrPort(dst, *(*netip.AddrPort)(at))
		case opClear:
			copied := len(s.typ.memory(at))
			s.typ.clearOmitted(dst[len(dst)-copied:])
		case opZero:
			dst = append(dst, s.zero...)
		}
	}
	return dst, nil
}

// AppendInstant appends the encoding of a time, which has no zone.
func AppendInstant(dst []byte, t *time.Time) []byte {
	dst = binary.NativeEndian.AppendUint64(dst, uint64(t.Unix()))
	return binary.NativeEndian.AppendUint32(dst, uint32(t.Nanosecond()))
}

// decodeAll fills the value at v from the whole of src. If the type omits a field, the value must
// be zero beforehand.
func (p plan) decodeAll(src []byte, v unsafe.Pointer) error {
	rest, err := p.decode(src, v)
	if err == nil && len(rest) > 0 {
		return ErrLong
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
			b, src, err = Cut(src, s.size)
			copy(bytesAt(at, s.size), b)
		case opString:
			b, src, err = CutText(src)
			*(*string)(at) = string(b)
		case opSlice:
			b, src, err = CutCounted(src, s.size)
			*(*sliceHeader)(at) = cloneSlice(b, s.size)
		case opTime:
			*(*time.Time)(at), src, err = CutTime(src)
		case opRepeat:
			for j := 0; j < s.count && err == nil; j++ {
				src, err = s.each.decode(src, unsafe.Add(at, j*s.size))
			}
		case opAddr:
			*(*netip.Addr)(at), src, err = CutAddr(src)
		case opAddrPort:
			*(*netip.AddrPort)(at), src, err = CutAddrPort(src)
		case opClear:
			s.typ.clearOmitted(s.typ.memory(at))
		case opZero:
			src, err = s.typ.Skip(src, 0)
		}
		if err != nil {
			return nil, err
		}
	}
	return src, nil
}

// size returns the length that encode would append.
func (p plan) size(v unsafe.Pointer) (total int) {
	for i := range p {
		s := &p[i]
		at := unsafe.Add(v, s.offset)
		switch s.op {
		case opCopy:
			total += s.size
		case opString:
			total += countedSize(len(*(*string)(at)), 1)
		case opSlice:
			total += countedSize((*sliceHeader)(at).len, s.size)
		case opTime:
			total += timeWidth
		case opAddr:
			total += countedSize(addrSize(*(*netip.Addr)(at)), 1)
		case opAddrPort:
			total += countedSize(addrSize((*netip.AddrPort)(at).Addr()), 1) + portWidth
		case opZero:
			total += len(s.zero)
		case opRepeat:
			for j := 0; j < s.count && total <= maxSize; j++ {
				total += s.each.size(unsafe.Add(at, j*s.size))
			}
		}
	}
	return total
}
