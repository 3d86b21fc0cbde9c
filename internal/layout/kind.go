package layout

// A Kind is the first byte of a descriptor's entry. The numbers are part of the format.
type Kind uint8

// The kinds. The kinds from KindGoPointer on need a descriptor of version 2.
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
	KindPackedStruct // a struct whose offsets are not recorded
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

// indirect reports whether a type's parts lie outside it, so that a part may contain the type
// itself.
func (k Kind) indirect() bool { return k.pointer() || k.reference() }

// goKind maps to one kind any two kinds that differ only because their parts do.
func (k Kind) goKind() Kind {
	switch k {
	case KindNestedSlice:
		return KindSlice
	case KindPackedStruct:
		return KindStruct
	}
	return k
}
