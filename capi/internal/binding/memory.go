package binding

import (
	"fmt"
	"io/fs"
	"runtime/debug"
	"sync/atomic"
	"unsafe"

	"github.com/casement/casement/internal/segment"
)

// Readable returns the caller's bytes, or an error that names the parameter if some cannot be read.
// A fault later on, in the middle of a push, could not be undone.
func Readable(parameter string, at unsafe.Pointer, size uint64) ([]byte, error) {
	return probe(parameter, at, size, "read", func(b *byte) { load(b) })
}

// Writable is Readable for room.
func Writable(parameter string, at unsafe.Pointer, size uint64) ([]byte, error) {
	return probe(parameter, at, size, "written", rewrite)
}

//go:noinline
func load(b *byte) byte { return *b }

// rewrite faults as a store does, but changes nothing: if the size is wrong, b may be another thread's.
func rewrite(b *byte) {
	word := unsafe.Add(unsafe.Pointer(b), -int(uintptr(unsafe.Pointer(b))%4))
	atomic.AddUint32((*uint32)(word), 0)
}

// probe touches a byte of each page.
func probe(parameter string, at unsafe.Pointer, size uint64, verb string, touch func(*byte)) (b []byte, err error) {
	const leastPageSize = 4 << 10
	switch {
	case size == 0:
		return []byte{}, nil
	case at == nil:
		return nil, fmt.Errorf("%w: %s is NULL, and its size is %d", fs.ErrInvalid, parameter, size)
	case size > segment.MaxSize:
		return nil, fmt.Errorf("%w: the size of %s is %d, which is more than any segment's", fs.ErrInvalid, parameter, size)
	}
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if recover() != nil {
			b, err = nil, fmt.Errorf("%w: not all %d bytes of %s can be %s", fs.ErrInvalid, size, parameter, verb)
		}
	}()
	b = unsafe.Slice((*byte)(at), size)
	for i := 0; i < len(b); i += leastPageSize {
		touch(&b[i])
	}
	touch(&b[len(b)-1])
	return b, nil
}
