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

// A Type is a recorded layout: field names, kinds, offsets and sizes, without Go's type names. It never changes.
// Types form a graph whose only cycles pass through an indirect kind.
type Type struct {
	kind   Kind
	size   int     // in memory; a descriptor does not record the size of an extended type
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
	omitted bool // tagged to be left out; a descriptor does not record this
}

// Matters reports whether the field carries a value, which blank and empty fields do not.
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

// NeedsFiller reports whether t is a slice or map whose elements would take no bytes. Each element
// then takes a zero byte, so that no count in an encoding can exceed the bytes that follow it.
func (t *Type) NeedsFiller() bool {
	return t.kind == KindNestedSlice && t.elem.empty || t.kind == KindMap && t.key.empty && t.elem.empty
}

// Width returns the encoded size of a pointer-free type, which may be 0, and -1 for any other type.
func (t *Type) Width() int {
	if !t.flat {
		return -1
	}
	return t.size
}

// IsBytes reports whether t is a string or a []byte, or stands for a codec. Any bytes are an
// encoding of such a type.
func (t *Type) IsBytes() bool {
	return t.kind == KindString || t.kind == KindCodec || t.IsByteSlice()
}

// IsByteSlice reports whether t is a []byte.
func (t *Type) IsByteSlice() bool { return t.kind == KindSlice && t.elem.kind == KindUint8 }

// IsJSON reports whether t stands for a codec with the name of codec.JSON.
func (t *Type) IsJSON() bool { return t.kind == KindCodec && t.name == "json" }

// Unit returns the element size of a type whose encoding as a whole value is just its elements,
// with no count. For any other type it returns 0.
func (t *Type) Unit() int {
	switch t.kind {
	case KindString, KindCodec:
		return 1
	case KindSlice:
		return t.elem.size
	}
	return 0
}

// LeafKind returns the kind of what t holds. For an atomic number that is the kind of the number.
func (t *Type) LeafKind() Kind {
	for _, a := range atomics {
		if t.name == a.name && t.size == int(a.typ.Size()) {
			return a.holds
		}
	}
	return t.kind
}

// The accessors below are for package typejson, which walks a value's encoding without the Go type.

// Kind returns the type's kind.
func (t *Type) Kind() Kind { return t.kind }

// Size returns the size in memory of a basic type.
func (t *Type) Size() int { return t.size }

// Count returns the length of an array.
func (t *Type) Count() int { return t.count }

// Name returns the name of an opaque leaf, a marshaler or a codec.
func (t *Type) Name() string { return t.name }

// KeyType returns the type of a map's keys.
func (t *Type) KeyType() *Type { return t.key }

// Elem returns the type of the elements of an array, slice or map, or of what a pointer leads to.
func (t *Type) Elem() *Type { return t.elem }

// Fields returns a struct's fields, by rising offset. The caller must not change them.
func (t *Type) Fields() []Field { return t.fields }

// IsFlat reports whether the type holds no Go pointer, so that its memory is its encoding.
func (t *Type) IsFlat() bool { return t.flat }

// IsExtended reports whether the type needs a descriptor of version 2.
func (t *Type) IsExtended() bool { return t.extended }

// HasNoBytes reports whether the encoding of a value is empty.
func (t *Type) HasNoBytes() bool { return t.empty }

// Mattering returns the fields for which Matters is true.
func Mattering(fields []Field) []Field {
	return slices.DeleteFunc(slices.Clone(fields), func(f Field) bool { return !f.Matters() })
}
