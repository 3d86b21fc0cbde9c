// Package offptr provides pointers that work in every process that maps a
// segment, wherever each maps it, and memory for them to point to.
//
// A [Ptr] is a displacement from the segment's base. What it points to must be
// free of Go pointers: numbers, bools, the types of this package, of
// casement/sync and of sync/atomic, and arrays and structs of those.
//
// There are three ways to get memory. [New] and [Free] are manual, like malloc.
// [Named] gives a root that other processes can find. A [Domain] manages the
// nodes of a lock-free structure, so that none is freed while in use and none is
// lost when a process dies.
//
// No call in this package waits for another process, except in the cases that package
// segment lists under Waiting.
package offptr

import (
	"fmt"
	"io/fs"
	"unsafe"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/layout"
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/segment"
)

// Ptr points to a T in a segment. The zero value is nil, and Ptrs are comparable.
type Ptr[T any] struct {
	_   [0]*T
	off uint64
}

// IsNil reports whether p is nil.
func (p Ptr[T]) IsNil() bool { return p.off == 0 }

// Offset returns the distance from the segment's base, in bytes.
func (p Ptr[T]) Offset() uint64 { return p.off }

// Deref returns the address of the T in this mapping, or nil if p is nil. It is
// valid until s is closed. Like an index out of range, Deref panics if the T lies
// outside the segment or the segment is unmapped.
func (p Ptr[T]) Deref(s *segment.Segment) *T {
	if p.off == 0 {
		return nil
	}
	return (*T)(address(s, p.off, shm.SizeOf[T]()))
}

func address(s *segment.Segment, off uint64, size shm.Size) unsafe.Pointer {
	mapped := object.Of(s).Segment
	if mapped.Unmapped() {
		panic(mapped.Wrap(fault.ErrClosed))
	}
	return mapped.Mem.Part(shm.Offset(off), size).Base()
}

// At returns a pointer to the T at an offset, which must be aligned and lie in
// the segment's heap. Zero gives nil.
func At[T any](s *segment.Segment, offset uint64) (Ptr[T], error) {
	mapped, off := object.Of(s).Segment, shm.Offset(offset)
	_, err := layout.Flat[T]()
	switch align := uint64(unsafe.Alignof(*(*T)(nil))); {
	case err != nil || offset == 0:
	case mapped.Unmapped():
		err = fault.ErrClosed
	case !mapped.Mem.Contains(off, shm.SizeOf[T]()) || !mapped.Heap.Covers(off):
		err = fmt.Errorf("%w: %d bytes at offset %#x lie outside its heap", fs.ErrInvalid, shm.SizeOf[T](), offset)
	case offset%align != 0:
		err = fmt.Errorf("%w: offset %#x is not aligned to %d bytes", fs.ErrInvalid, offset, align)
	default:
		return Ptr[T]{off: offset}, nil
	}
	return Ptr[T]{}, mapped.Wrap(err)
}

// Of is the inverse of Deref. The address may be that of a field or an element.
func Of[T any](s *segment.Segment, addr *T) (Ptr[T], error) {
	if addr == nil {
		return At[T](s, 0)
	}
	mapped := object.Of(s).Segment
	off := mapped.Mem.OffsetOf(unsafe.Pointer(addr))
	if off == 0 || off >= mapped.Mem.End() {
		return Ptr[T]{}, mapped.Wrap(fmt.Errorf("%w: address %p lies outside its heap", fs.ErrInvalid, addr))
	}
	return At[T](s, uint64(off))
}

// Slice is a run of Ts in a segment. The zero value is empty.
type Slice[T any] struct {
	_   [0]*T
	off uint64
	len uint64
}

// Len returns the number of elements.
func (v Slice[T]) Len() int { return int(v.len) }

// Deref returns the elements in this mapping. It panics as Ptr.Deref does.
func (v Slice[T]) Deref(s *segment.Segment) []T {
	if v.off == 0 {
		return nil
	}
	return unsafe.Slice((*T)(address(s, v.off, bytesFor[T](v.len))), v.len)
}

// bytesFor returns the size of n Ts, or more than any segment has.
func bytesFor[T any](n uint64) shm.Size {
	const tooMany = 1 << 62
	size := shm.SizeOf[T]()
	if size != 0 && shm.Size(n) > tooMany/size {
		return tooMany
	}
	return shm.Size(n) * size
}
