// Package shm is the only door to shared memory: it turns offsets into
// addresses, and supplies the one type through which shared words are accessed.
package shm

import (
	"fmt"
	"unsafe"

	"github.com/casement/casement/internal/fault"
)

// Offset is a distance in bytes from the start of a Memory. In a link, zero is nil.
type Offset uint64

// CacheLine is the unit in which shared structures keep writers apart.
const CacheLine = 64

// Memory is a mapping, or a part of one. The zero value is empty.
type Memory struct {
	base unsafe.Pointer
	size Offset
}

// MemoryAt describes size mapped bytes at base.
func MemoryAt(base unsafe.Pointer, size uint64) Memory { return Memory{base, Offset(size)} }

// Base returns the address of offset zero.
func (m Memory) Base() unsafe.Pointer { return m.base }

// Size returns the length in bytes.
func (m Memory) Size() Offset { return m.size }

// Contains reports whether n bytes at off lie inside m.
func (m Memory) Contains(off, n Offset) bool { return off <= m.size && n <= m.size-off }

// OffsetOf is the inverse of At. The result lies outside m if p does.
func (m Memory) OffsetOf(p unsafe.Pointer) Offset { return Offset(uintptr(p) - uintptr(m.base)) }

// Part returns the n bytes at off. Every address in the library comes from here.
func (m Memory) Part(off, n Offset) Memory {
	if off > m.size || n > m.size-off {
		panic(stray(off))
	}
	return Memory{unsafe.Add(m.base, off), n}
}

// Bytes returns the n bytes at off, for plain access.
func (m Memory) Bytes(off, n Offset) []byte { return m.Part(off, n).All() }

// All returns the whole of m, for plain access.
func (m Memory) All() []byte { return unsafe.Slice((*byte)(m.base), m.size) }

// At returns the shared structure at off, which must be aligned to a word.
func At[T any](m Memory, off Offset) *T {
	if off%8 != 0 {
		panic(stray(off))
	}
	return (*T)(m.Part(off, Offset(unsafe.Sizeof(*(*T)(nil)))).base)
}

// Array returns the n shared structures at off.
func Array[T any](m Memory, off Offset, n int) []T {
	m.Part(off, Offset(n)*SizeOf[T]())
	return unsafe.Slice(At[T](m, off), n)
}

// SizeOf returns the size of a T.
func SizeOf[T any]() Offset { return Offset(unsafe.Sizeof(*(*T)(nil))) }

// Align rounds n up to a multiple of the power of two, to.
func Align(n, to Offset) Offset { return (n + to - 1) &^ (to - 1) }

// stray is Damage that costs nothing to describe, so that Part is inlined.
type stray Offset

func (s stray) Error() string { return string(s.Damage()) }

func (s stray) Damage() fault.Damage {
	return fault.Damage(fmt.Sprintf("offset %#x is misaligned or out of bounds", uint64(s)))
}

// Loop detects a cycle in a list whose nodes are not reused during the walk
// (Brent's method). The zero value is ready.
type Loop struct {
	mark  Offset
	steps uint64
}

// Visit notes one more node, and abandons the operation if the list has a cycle.
func (l *Loop) Visit(off Offset) {
	if off == l.mark {
		fault.Corrupt("a list returns to offset %#x", off)
	}
	if l.steps++; l.steps&(l.steps-1) == 0 {
		l.mark = off
	}
}
