package offptr

import (
	"fmt"
	"io/fs"

	"github.com/casement/casement/internal/layout"
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/segment"
)

// New allocates a zeroed T, which stays until some process frees it. The T is lost if the
// caller dies before storing the pointer where others can find it; a Domain has no such
// gap.
func New[T any](s *segment.Segment) (Ptr[T], error) {
	off, err := allocate[T](s, shm.SizeOf[T]())
	return Ptr[T]{off: off}, err
}

func allocate[T any](s *segment.Segment, size shm.Size) (uint64, error) {
	a := object.Of(s)
	if _, err := layout.Flat[T](); err != nil {
		return 0, a.Segment.Wrap(err)
	}
	off, err := a.Allocator.NewLoose(size)
	return uint64(off), a.Segment.Wrap(err)
}

// Free frees what New returned, in this process or another. Freeing nil does
// nothing. A pointer to anything else, or to what is free already, gets
// fs.ErrInvalid; but once the memory has been reused, a second Free cannot be told
// from a first. If the caller dies, the T is freed or it is not.
func Free[T any](s *segment.Segment, p Ptr[T]) error {
	a := object.Of(s)
	return a.Segment.Wrap(a.Allocator.FreeLoose(shm.Offset(p.off)))
}

// MakeSlice is New for n elements.
func MakeSlice[T any](s *segment.Segment, n int) (Slice[T], error) {
	if n < 0 {
		return Slice[T]{}, object.Of(s).Segment.Wrap(fmt.Errorf("%w: length %d is negative", fs.ErrInvalid, n))
	}
	off, err := allocate[T](s, bytesFor[T](uint64(n)))
	if err != nil {
		return Slice[T]{}, err
	}
	return Slice[T]{off: off, len: uint64(n)}, nil
}

// FreeSlice is Free for what MakeSlice returned.
func FreeSlice[T any](s *segment.Segment, v Slice[T]) error { return Free(s, Ptr[T]{off: v.off}) }

var _, _ = New[int], Free[int] // lets users' packages inline what they call
