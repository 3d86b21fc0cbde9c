// Package layout records how Go types lie in memory, compares such records, and copies values and keys in and out
// of bytes. Everything it writes is part of the segment format; docs/format-types.md describes it.
package layout

import (
	"errors"
	"fmt"
	"math"
)

// Errors that callers may want to tell apart.
var (
	ErrUnsupported = errors.New("unsupported type")
	ErrMalformed   = errors.New("malformed encoding")
	ErrNaN         = errors.New("NaN cannot be a key")
)

// Limits of a Type. They bound the work that a damaged descriptor can cause.
const (
	maxTypes  = 1 << 12                 // distinct types in one descriptor
	maxDepth  = 100                     // nesting, not counting pointers
	maxWeight = 1 << 16                 // fields at all depths, counting an array's element once
	maxName   = 1 << 10                 // bytes in a name
	maxSize   = min(1<<40, math.MaxInt) // bytes in a value: the largest segment
)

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
}

func (k kind) signed() bool   { return kindInt <= k && k <= kindInt64 }
func (k kind) unsigned() bool { return kindUint <= k && k <= kindUintptr }
func (k kind) float() bool    { return k == kindFloat32 || k == kindFloat64 }
func (k kind) complex() bool  { return k == kindComplex64 || k == kindComplex128 }
func (k kind) pointer() bool  { return kindPtr <= k && k <= kindSlicePtr }

// A Type is a recorded layout: field names, kinds, offsets and sizes, without Go's type names. It never changes.
// Types form a graph whose only cycles pass through a pointer's target.
type Type struct {
	kind   kind
	size   int     // in memory
	count  int     // of an array
	name   string  // of an opaque leaf
	elem   *Type   // of an array or slice; a pointer's target
	fields []field // of a struct, by rising offset

	// Set by finish.
	flat   bool // holds no Go pointer, so its memory is its encoding
	depth  int  // see maxDepth
	weight int  // see maxWeight
}

type field struct {
	name   string
	offset int
	typ    *Type
}

// matters reports whether the field carries a value, which blank and empty ones do not.
func (f field) matters() bool { return f.name != "_" && f.typ.size > 0 }

// finish validates t and fills in what follows from its parts, which are finished. It leaves a pointer's target alone.
func (t *Type) finish() error {
	t.flat = t.kind != kindString && t.kind != kindTime && t.kind != kindSlice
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
			t.include(f.typ)
		}
	}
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
	t.depth = max(t.depth, part.depth+1)
	t.weight += part.weight
}

// Width returns the encoded size of a pointer-free type, which may be 0, and -1 for any other.
func (t *Type) Width() int {
	if !t.flat {
		return -1
	}
	return t.size
}

// IsBytes reports whether t is a string or a []byte.
func (t *Type) IsBytes() bool {
	return t.kind == kindString || t.kind == kindSlice && t.elem.kind == kindUint8
}
