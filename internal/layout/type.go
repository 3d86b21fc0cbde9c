// Package layout records how Go types lie in memory, compares such records, and copies values and keys in and out
// of bytes. Everything it writes is part of the segment format; docs/format-types.md describes it.
//
// A type is basic if a descriptor of version 1 can record it, and otherwise extended. A basic type holds no
// reference: no Go pointer, no map, and no slice whose elements are more than their memory.
package layout

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"sync"
)

// Limits of a Type. They bound the work that a damaged descriptor can cause.
const (
	maxTypes  = 1 << 12                 // distinct types in one descriptor
	maxDepth  = 100                     // nesting, not counting what pointers and references lead to
	maxWeight = 1 << 16                 // fields at all depths, counting an array's element once
	maxName   = 1 << 10                 // bytes in a name
	maxSize   = min(1<<40, math.MaxInt) // bytes in a value: the largest segment
)

// MaxNesting is the most references on the way to any part of a value.
const MaxNesting = 1000

// A Kind is the first byte of a descriptor's entry. The numbers are part of the format.
type Kind uint8

// The kinds. Those from KindGoPointer on need a descriptor of version 2.
const (
	KindBool Kind = iota + 1
	KindInt
	KindInt8
	KindInt16
	KindInt32
	KindInt64
	KindUint
	KindUint8
	KindUint16
	KindUint32
	KindUint64
	KindUintptr
	KindFloat32
	KindFloat64
	KindComplex64
	KindComplex128
	KindString
	KindTime
	KindSlice
	KindArray
	KindStruct
	KindPtr
	KindAtomicPtr
	KindSlicePtr
	KindOpaque

	KindGoPointer
	KindNestedSlice
	KindMap
	KindPackedStruct // one whose offsets are not recorded
	KindMarshaler
	KindAddr
	KindAddrPort
	KindCodec
	kindEnd
)

// kinds has each kind's name, and its size in memory where the kind alone decides that.
var kinds = [kindEnd]struct {
	name string
	size int
}{
	KindBool: {"bool", 1}, KindInt: {"int", 8}, KindUint: {"uint", 8}, KindUintptr: {"uintptr", 8},
	KindInt8: {"int8", 1}, KindInt16: {"int16", 2}, KindInt32: {"int32", 4}, KindInt64: {"int64", 8},
	KindUint8: {"uint8", 1}, KindUint16: {"uint16", 2}, KindUint32: {"uint32", 4}, KindUint64: {"uint64", 8},
	KindFloat32: {"float32", 4}, KindFloat64: {"float64", 8},
	KindComplex64: {"complex64", 8}, KindComplex128: {"complex128", 16},
	KindString: {"string", 16}, KindTime: {"time.Time", 24}, KindSlice: {"slice", 24},
	KindPtr: {"offptr.Ptr", 8}, KindAtomicPtr: {"offptr.Atomic", 8}, KindSlicePtr: {"offptr.Slice", 16},
	KindGoPointer: {"pointer", 8}, KindNestedSlice: {"slice", 24}, KindMap: {"map", 8},
	KindAddr: {"netip.Addr", 24}, KindAddrPort: {"netip.AddrPort", 32},
}

// Name returns a kind's name, as in Go.
func (k Kind) Name() string { return kinds[k].name }

// Size returns a kind's size in memory, or zero unless the kind alone decides that.
func (k Kind) Size() int { return kinds[k].size }

// IsSigned reports whether k is a signed integer.
func (k Kind) IsSigned() bool { return KindInt <= k && k <= KindInt64 }

// IsUnsigned reports whether k is an unsigned integer.
func (k Kind) IsUnsigned() bool { return KindUint <= k && k <= KindUintptr }

// IsFloat reports whether k is a float.
func (k Kind) IsFloat() bool { return k == KindFloat32 || k == KindFloat64 }

// IsComplex reports whether k is a complex number.
func (k Kind) IsComplex() bool { return k == KindComplex64 || k == KindComplex128 }

func (k Kind) pointer() bool   { return KindPtr <= k && k <= KindSlicePtr }
func (k Kind) reference() bool { return KindGoPointer <= k && k <= KindMap }
func (k Kind) extended() bool  { return k > KindOpaque }

// indirect reports whether a type's parts lie outside it, so that one of them may contain it.
func (k Kind) indirect() bool { return k.pointer() || k.reference() }

// A Type is a recorded layout: field names, kinds, offsets and sizes, without Go's type names. It never changes.
// Types form a graph whose only cycles pass through an indirect kind.
type Type struct {
	kind   Kind
	size   int     // in memory; a descriptor does not record that of an extended type
	count  int     // of an array
	name   string  // of an opaque leaf, a marshaler or a codec
	key    *Type   // of a map
	elem   *Type   // of an array, slice or map; what a pointer leads to
	fields []Field // of a struct, by rising offset

	// Set by finish.
	flat     bool // holds no Go pointer, so its memory is its encoding
	extended bool
	planned  bool // holds no reference or marshaler, so a plan can encode it
	empty    bool // its encoding as a value has no bytes
	omits    bool // holds an omitted field that keeps its place
	hasFloat bool // not counting what indirect kinds lead to
	depth    int  // see maxDepth
	weight   int  // see maxWeight

	// Set only in a Type that was made from a Go type.
	goType       reflect.Type
	plan         plan       // of a planned part of an Encoder's type
	spareEntries *sync.Pool // of a map: zeroed *mapEntry
	common       commonMap  // of a map that needs no reflection
}

// A Field is a part of a struct.
type Field struct {
	Name    string
	Offset  int
	Type    *Type
	omitted bool // it is not recorded
}

// Matters reports whether the field carries a value, which blank and empty ones do not.
func (f Field) Matters() bool { return f.Name != "_" && f.Type.size > 0 }

// finish validates t and fills in what follows from its parts, which are finished.
// It leaves an indirect kind's parts alone.
func (t *Type) finish() error {
	t.extended = t.kind.extended()
	t.flat = t.kind != KindString && t.kind != KindTime && t.kind != KindSlice && !t.extended
	t.planned = !t.kind.reference() && t.kind != KindMarshaler
	t.hasFloat = t.kind.IsFloat() || t.kind.IsComplex()
	t.depth, t.weight = 1, 1
	if size := kinds[t.kind].size; size != 0 {
		t.size = size
	}
	switch t.kind {
	case KindSlice:
		if !t.elem.flat || t.elem.size == 0 {
			return errors.New("a slice's elements must be pointer-free and at least one byte long")
		}
		t.include(t.elem)
	case KindArray:
		if t.elem.size > 0 && t.count > maxSize/t.elem.size {
			return errors.New("larger than 1 TiB")
		}
		if t.count == 0 && !t.elem.flat {
			return errors.New("an empty array's elements must be pointer-free")
		}
		t.size = t.count * t.elem.size
		t.include(t.elem)
	case KindStruct:
		end := 0
		for _, f := range t.fields {
			if f.Offset < end || f.Offset+f.Type.size > t.size {
				return fmt.Errorf("field %s overlaps another or lies outside its struct", f.Name)
			}
			end = f.Offset + f.Type.size
			t.includeField(f)
		}
		if t.extended {
			return errors.New("a struct with offsets must have basic fields")
		}
	case KindPackedStruct:
		for _, f := range t.fields {
			t.includeField(f)
		}
	}
	t.empty = t.isEmpty()
	switch {
	case t.size > maxSize:
		return errors.New("larger than 1 TiB")
	case t.depth > maxDepth:
		return fmt.Errorf("nested more than %d deep", maxDepth)
	case t.weight > maxWeight:
		return fmt.Errorf("more than %d fields", maxWeight)
	}
	return nil
}

func (t *Type) include(part *Type) {
	t.flat = t.flat && part.flat
	t.extended = t.extended || part.extended
	t.planned = t.planned && part.planned
	t.omits = t.omits || part.omits
	t.hasFloat = t.hasFloat || part.hasFloat
	t.depth = max(t.depth, part.depth+1)
	t.weight += part.weight
}

func (t *Type) includeField(f Field) {
	t.include(f.Type)
	t.omits = t.omits || f.omitted && f.Matters()
}

func (t *Type) isEmpty() bool {
	switch {
	case t.flat:
		return t.size == 0
	case t.kind == KindArray:
		return t.elem.empty
	case t.kind == KindStruct || t.kind == KindPackedStruct:
		return !slices.ContainsFunc(t.fields, func(f Field) bool { return f.Matters() && !f.Type.empty })
	}
	return false
}

// NeedsFiller reports whether t is a slice or map whose elements would take no bytes. Each
// then takes a zero byte, so that no count in an encoding can exceed the bytes that follow it.
func (t *Type) NeedsFiller() bool {
	return t.kind == KindNestedSlice && t.elem.empty || t.kind == KindMap && t.key.empty && t.elem.empty
}

// Width returns the encoded size of a pointer-free type, which may be 0, and -1 for any other.
func (t *Type) Width() int {
	if !t.flat {
		return -1
	}
	return t.size
}

// IsBytes reports whether t is a string or a []byte, or stands for a codec. Any bytes are an encoding of those.
func (t *Type) IsBytes() bool {
	return t.kind == KindString || t.kind == KindCodec || t.IsByteSlice()
}

// IsByteSlice reports whether t is a []byte.
func (t *Type) IsByteSlice() bool { return t.kind == KindSlice && t.elem.kind == KindUint8 }

// IsJSON reports whether t stands for a codec with the name of codec.JSON.
func (t *Type) IsJSON() bool { return t.kind == KindCodec && t.name == "json" }

// Unit returns the element size of a type whose encoding as a whole value is all elements, and 0 for any other.
func (t *Type) Unit() int {
	switch t.kind {
	case KindString, KindCodec:
		return 1
	case KindSlice:
		return t.elem.size
	}
	return 0
}

// LeafKind returns the kind of what t holds, which for an atomic number is that number's.
func (t *Type) LeafKind() Kind {
	for _, a := range atomics {
		if t.name == a.name && t.size == int(a.typ.Size()) {
			return a.holds
		}
	}
	return t.kind
}
