// Package shm is the only door to shared memory: it turns offsets into
// addresses, and supplies the one type through which shared words are accessed.
package shm

import (
	"fmt"
	"unsafe"

	"github.com/casement/casement/internal/fault"
)

// Offset is a place in a Memory: its distance in bytes from the start.
type Offset uint64

// Size is a number of bytes.
type Size uint64

// Plus returns the place n bytes after o.
func (o Offset) Plus(n Size) Offset { return o + Offset(n) }

// Minus returns the number of bytes from an earlier place to o.
func (o Offset) Minus(earlier Offset) Size { return Size(o - earlier) }

const (
	// WordSize is the size and alignment of a Word.
	WordSize = 8
	// CacheLine is the unit in which shared structures keep writers apart.
	CacheLine = 64
)

// SizeOf returns the size of a T.
func SizeOf[T any]() Size { return Size(unsafe.Sizeof(*(*T)(nil))) }

// Align rounds n up to a multiple of unit, which is a power of two.
func Align[T Offset | Size](n, unit T) T { return (n + unit - 1) &^ (unit - 1) }

// Memory is a mapping, or a part of a mapping. The zero value is empty.
type Memory struct {
	base unsafe.Pointer
	size Size
}

// MemoryAt describes size mapped bytes at base.
func MemoryAt(base unsafe.Pointer, size Size) Memory { return Memory{base, size} }

// MemoryOf is the inverse of All.
func MemoryOf(b []byte) Memory { return Memory{unsafe.Pointer(unsafe.SliceData(b)), Size(len(b))} }

// Base returns the address of offset zero.
func (m Memory) Base() unsafe.Pointer { return m.base }

// Size returns the length in bytes.
func (m Memory) Size() Size { return m.size }

// End returns the first offset that lies outside m.
func (m Memory) End() Offset { return Offset(m.size) }

// Contains reports whether n bytes at off lie inside m.
func (m Memory) Contains(off Offset, n Size) bool {
	return Size(off) <= m.size && n <= m.size-Size(off)
}

// HasWords reports whether At would accept n bytes at off.
func (m Memory) HasWords(off Offset, n Size) bool { return off%WordSize == 0 && m.Contains(off, n) }

// OffsetOf is the inverse of At. If p lies outside m, so does the result.
func (m Memory) OffsetOf(p unsafe.Pointer) Offset { return Offset(uintptr(p) - uintptr(m.base)) }

// Part returns the n bytes at off. Every address in the library comes from here, or from TryAt.
func (m Memory) Part(off Offset, n Size) Memory {
	if Size(off) > m.size || n > m.size-Size(off) { // Contains, written out so that callers are inlined too
		panic(badOffset(off))
	}
	return Memory{unsafe.Add(m.base, off), n}
}

// Bytes returns the n bytes at off, for plain access.
func (m Memory) Bytes(off Offset, n Size) []byte { return m.Part(off, n).All() }

// All returns the whole of m, for plain access.
func (m Memory) All() []byte { return unsafe.Slice((*byte)(m.base), m.size) }

// At returns the shared structure at off, which must be aligned to a word.
func At[T any](m Memory, off Offset) *T {
	if off%WordSize != 0 {
		panic(badOffset(off))
	}
	return (*T)(m.Part(off, Size(unsafe.Sizeof(*(*T)(nil)))).base)
}

// TryAt is At that returns nil in place of a panic.
func TryAt[T any](m Memory, off Offset) *T {
	const impossible = 1 << 62 // the compiler can prove most offsets smaller, which leaves one comparison
	if off%WordSize != 0 || off > impossible || Size(off)+Size(unsafe.Sizeof(*(*T)(nil))) > m.size {
		return nil
	}
	return (*T)(unsafe.Add(m.base, off))
}

// Array returns the n shared structures at off.
func Array[T any](m Memory, off Offset, n int) []T {
	m.Part(off, Size(n)*SizeOf[T]())
	return unsafe.Slice(At[T](m, off), n)
}

// badOffset is Damage whose text is made only when it is caught. Formatting it on
// the spot would keep Part from being inlined.
type badOffset Offset

func (o badOffset) Error() string { return string(o.Damage()) }

func (o badOffset) Damage() fault.Damage {
	return fault.Damage(fmt.Sprintf("offset %#x is misaligned or out of bounds", uint64(o)))
}
