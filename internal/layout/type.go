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

// maxNesting is the most references on the way to any part of a value.
const maxNesting = 1000

// A kind is the first byte of a descriptor's entry. The numbers are part of the format.
type kind uint8

const (
	kindBool kind = iota + 1
	kindInt
	kindInt8
	kindInt16
	kindInt32
	kindInt64
	kindUint
	kindUint8
	kindUint16
	kindUint32
	kindUint64
	kindUintptr
	kindFloat32
	kindFloat64
	kindComplex64
	kindComplex128
	kindString
	kindTime
	kindSlice
	kindArray
	kindStruct
	kindPtr
	kindAtomicPtr
	kindSlicePtr
	kindOpaque

	// The rest need a descriptor of version 2.
	kindGoPointer
	kindNestedSlice
	kindMap
	kindPackedStruct // one whose offsets are not recorded
	kindMarshaler
	kindAddr
	kindAddrPort
	kindCodec
	kindEnd
)

// kinds has each kind's name, and its size in memory where the kind alone decides that.
var kinds = [kindEnd]struct {
	name string
	size int
}{
	kindBool: {"bool", 1}, kindInt: {"int", 8}, kindUint: {"uint", 8}, kindUintptr: {"uintptr", 8},
	kindInt8: {"int8", 1}, kindInt16: {"int16", 2}, kindInt32: {"int32", 4}, kindInt64: {"int64", 8},
	kindUint8: {"uint8", 1}, kindUint16: {"uint16", 2}, kindUint32: {"uint32", 4}, kindUint64: {"uint64", 8},
	kindFloat32: {"float32", 4}, kindFloat64: {"float64", 8},
	kindComplex64: {"complex64", 8}, kindComplex128: {"complex128", 16},
	kindString: {"string", 16}, kindTime: {"time.Time", 24}, kindSlice: {"slice", 24},
	kindPtr: {"offptr.Ptr", 8}, kindAtomicPtr: {"offptr.Atomic", 8}, kindSlicePtr: {"offptr.Slice", 16},
	kindGoPointer: {"pointer", 8}, kindNestedSlice: {"slice", 24}, kindMap: {"map", 8},
	kindAddr: {"netip.Addr", 24}, kindAddrPort: {"netip.AddrPort", 32},
}

func (k kind) signed() bool    { return kindInt <= k && k <= kindInt64 }
func (k kind) unsigned() bool  { return kindUint <= k && k <= kindUintptr }
func (k kind) float() bool     { return k == kindFloat32 || k == kindFloat64 }
func (k kind) complex() bool   { return k == kindComplex64 || k == kindComplex128 }
func (k kind) pointer() bool   { return kindPtr <= k && k <= kindSlicePtr }
func (k kind) reference() bool { return kindGoPointer <= k && k <= kindMap }
func (k kind) extended() bool  { return k > kindOpaque }

// indirect reports whether a type's parts lie outside it, so that one of them may contain it.
func (k kind) indirect() bool { return k.pointer() || k.reference() }

// A Type is a recorded layout: field names, kinds, offsets and sizes, without Go's type names. It never changes.
// Types form a graph whose only cycles pass through an indirect kind.
type Type struct {
	kind   kind
	size   int     // in memory; a descriptor does not record that of an extended type
	count  int     // of an array
	name   string  // of an opaque leaf, a marshaler or a codec
	key    *Type   // of a map
	elem   *Type   // of an array, slice or map; what a pointer leads to
	fields []field // of a struct, by rising offset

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

type field struct {
	name    string
	offset  int
	typ     *Type
	omitted bool // it is not recorded
}

// matters reports whether the field carries a value, which blank and empty ones do not.
func (f field) matters() bool { return f.name != "_" && f.typ.size > 0 }

// finish validates t and fills in what follows from its parts, which are finished.
// It leaves an indirect kind's parts alone.
func (t *Type) finish() error {
	t.extended = t.kind.extended()
	t.flat = t.kind != kindString && t.kind != kindTime && t.kind != kindSlice && !t.extended
	t.planned = !t.kind.reference() && t.kind != kindMarshaler
	t.hasFloat = t.kind.float() || t.kind.complex()
	t.depth, t.weight = 1, 1
	if size := kinds[t.kind].size; size != 0 {
		t.size = size
	}
	switch t.kind {
	case kindSlice:
		if !t.elem.flat || t.elem.size == 0 {
			return errors.New("a slice's elements must be pointer-free and at least one byte long")
		}
		t.include(t.elem)
	case kindArray:
		if t.elem.size > 0 && t.count > maxSize/t.elem.size {
			return errors.New("larger than 1 TiB")
		}
		if t.count == 0 && !t.elem.flat {
			return errors.New("an empty array's elements must be pointer-free")
		}
		t.size = t.count * t.elem.size
		t.include(t.elem)
	case kindStruct:
		end := 0
		for _, f := range t.fields {
			if f.offset < end || f.offset+f.typ.size > t.size {
				return fmt.Errorf("field %s overlaps another or lies outside its struct", f.name)
			}
			end = f.offset + f.typ.size
			t.includeField(f)
		}
		if t.extended {
			return errors.New("a struct with offsets must have basic fields")
		}
	case kindPackedStruct:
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

func (t *Type) includeField(f field) {
	t.include(f.typ)
	t.omits = t.omits || f.omitted && f.matters()
}

func (t *Type) isEmpty() bool {
	switch {
	case t.flat:
		return t.size == 0
	case t.kind == kindArray:
		return t.elem.empty
	case t.kind == kindStruct || t.kind == kindPackedStruct:
		return !slices.ContainsFunc(t.fields, func(f field) bool { return f.matters() && !f.typ.empty })
	}
	return false
}

// needsFiller reports whether t is a slice or map whose elements would take no bytes. Each
// then takes a zero byte, so that no count in an encoding can exceed the bytes that follow it.
func (t *Type) needsFiller() bool {
	return t.kind == kindNestedSlice && t.elem.empty || t.kind == kindMap && t.key.empty && t.elem.empty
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
	return t.kind == kindString || t.kind == kindCodec || t.isByteSlice()
}

func (t *Type) isByteSlice() bool { return t.kind == kindSlice && t.elem.kind == kindUint8 }

// IsJSON reports whether t stands for a codec with the name of codec.JSON.
func (t *Type) IsJSON() bool { return t.kind == kindCodec && t.name == "json" }

// unit returns the element size of a type whose encoding as a whole value is all elements, and 0 for any other.
func (t *Type) unit() int {
	switch t.kind {
	case kindString, kindCodec:
		return 1
	case kindSlice:
		return t.elem.size
	}
	return 0
}
