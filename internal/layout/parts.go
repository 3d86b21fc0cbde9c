package layout

// What package typejson reads of a type, to walk a value's encoding without the Go type.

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
