package sys

// A file that only this process uses needs no help from the kernel. Its contents are a range of reserved
// addresses, whose pages get memory as they are committed, and its locks are a table. The files pages_*.go
// have each system's calls.

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"os"
	"runtime"
	"sync"
	"unsafe"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/shm"
)

// MemoryFile stands in for an open description of a file that no other process can reach. Every mapping of it has the
// same address. A page that has never been committed cannot be read through the mapping, unlike a hole in a File.
type MemoryFile struct {
	*contents
	isClosed bool // the mutex guards it
}

// contents is what the descriptions of one MemoryFile share.
type contents struct {
	pages  shm.Memory
	length shm.Size

	mu           sync.Mutex
	descriptions int
	committed    pageSet
	locks        map[uint64]*MemoryFile
}

var pageSize = shm.Size(os.Getpagesize())

// CreateInMemory makes a file that is one hole, and lasts until its last description is closed.
func CreateInMemory(size int64) (*MemoryFile, error) {
	if unsafe.Sizeof(uintptr(0)) < 8 {
		return nil, fmt.Errorf("%w: Casement needs a 64-bit processor, and this is %s/%s",
			errors.ErrUnsupported, runtime.GOOS, runtime.GOARCH)
	}
	pages, err := reservePages(shm.Align(shm.Size(size), pageSize))
	if err != nil {
		return nil, fmt.Errorf("%w in this process for %d bytes of addresses (%w)", fault.ErrNoSpace, size, err)
	}
	return &MemoryFile{contents: &contents{pages: pages, length: shm.Size(size), descriptions: 1, locks: map[uint64]*MemoryFile{}}}, nil
}

// use runs a call under the mutex, unless f is closed.
func (f *MemoryFile) use(call func() error) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.isClosed {
		return fault.ErrClosed
	}
	return call()
}

// Reopen returns another description, which holds none of f's locks.
func (f *MemoryFile) Reopen() (other Backing, err error) {
	err = f.use(func() error {
		f.descriptions++
		other = &MemoryFile{contents: f.contents}
		return nil
	})
	return other, err
}

// Close drops f's locks. The last Close gives back the memory and its addresses.
func (f *MemoryFile) Close() error {
	return f.use(func() error {
		f.isClosed = true
		maps.DeleteFunc(f.locks, func(_ uint64, holder *MemoryFile) bool { return holder == f })
		f.descriptions--
		if f.descriptions > 0 {
			return nil
		}
		f.committed = pageSet{}
		return releasePages(f.pages)
	})
}

// Map returns the first size bytes, at the only address that they can have. They are valid until f is closed.
func (f *MemoryFile) Map(address uintptr, size shm.Size) (shm.Memory, error) {
	if size > f.length || address != 0 && address != uintptr(f.pages.Base()) {
		return shm.Memory{}, fmt.Errorf("%w: the memory has another size or address", fs.ErrInvalid)
	}
	return f.pages.Part(0, size), nil
}

// Size returns the length, and how much of it is committed.
func (f *MemoryFile) Size() (length, committed int64, err error) {
	err = f.use(func() error {
		committed = f.committed.count * int64(pageSize)
		return nil
	})
	return int64(f.length), committed, err
}

// Commit gives memory to the pages on which n bytes at off lie. It leaves alone the pages that have memory already.
func (f *MemoryFile) Commit(off shm.Offset, n shm.Size) error {
	if n == 0 {
		return nil
	}
	return f.use(func() error {
		for _, hole := range f.committed.runs(pagesAround(Extent{off, n}), false) {
			if err := commitPages(f.pages.Part(hole.At, hole.Size)); err != nil {
				return fmt.Errorf("%w in this process's memory (%w)", fault.ErrNoSpace, err)
			}
			f.committed.set(hole, true)
		}
		return nil
	})
}

// Punch gives back the memory of the pages that lie within n bytes at off. The pages can still be read.
func (f *MemoryFile) Punch(off shm.Offset, n shm.Size) error {
	return f.use(func() error {
		for _, run := range f.committed.runs(pagesWithin(Extent{off, n}), true) {
			f.committed.set(run, false) // first, since a failure may leave the pages in any state
			if err := discardPages(f.pages.Part(run.At, run.Size)); err != nil {
				return err
			}
		}
		return nil
	})
}

// Data returns the parts of an extent that are committed, in order.
func (f *MemoryFile) Data(within Extent) (data []Extent, err error) {
	err = f.use(func() error {
		data = f.data(within)
		return nil
	})
	return data, err
}

func (c *contents) data(within Extent) []Extent {
	end := min(within.End(), shm.Offset(c.length))
	if within.At >= end {
		return nil
	}
	runs := c.committed.runs(pagesAround(Between(within.At, end)), true)
	for i, run := range runs {
		runs[i] = Between(max(run.At, within.At), min(run.End(), end))
	}
	return runs
}

// ReadAt reads len(b) bytes at off, or as many as there are. A hole reads as zeros.
func (f *MemoryFile) ReadAt(b []byte, off shm.Offset) (n int, err error) {
	err = f.use(func() error {
		b = b[:min(shm.Size(len(b)), f.length-min(shm.Size(off), f.length))]
		clear(b)
		for _, run := range f.data(Extent{off, shm.Size(len(b))}) {
			copy(b[run.At-off:], f.pages.Bytes(run.At, run.Size))
		}
		n = len(b)
		return nil
	})
	return n, err
}

// SetLock takes or drops this description's lock on one byte.
func (f *MemoryFile) SetLock(at uint64, locked bool) error {
	return f.use(func() error {
		switch holder := f.locks[at]; {
		case locked && holder != nil && holder != f:
			return fault.ErrBusy
		case locked:
			f.locks[at] = f
		case holder == f:
			delete(f.locks, at)
		}
		return nil
	})
}

// Locked reports whether another description holds the byte.
func (f *MemoryFile) Locked(at uint64) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.locks[at] != nil && f.locks[at] != f
}

// The rest of Backing is about descriptors, names, file systems and other processes. A MemoryFile has none of those.

// LockScope returns the same scope for all descriptions, since they see each other's locks.
func (*MemoryFile) LockScope() LockScope { return onOverlay << 1 }

// LocksOnAnyLayer finds no locks.
func (*MemoryFile) LocksOnAnyLayer() map[uint64]bool { return nil }

// RefuseOtherMachines never fails.
func (*MemoryFile) RefuseOtherMachines() error { return nil }

// Unmap leaves the memory to Close.
func (*MemoryFile) Unmap(shm.Memory) error { return nil }

// Verify never fails.
func (*MemoryFile) Verify() error { return nil }

// IsLost reports false.
func (*MemoryFile) IsLost() bool { return false }

// Names returns zero.
func (*MemoryFile) Names() (n int, ok bool) { return 0, true }

// Capacity returns the largest Size.
func (*MemoryFile) Capacity() shm.Size { return math.MaxInt64 }

// FreeStorage returns the largest Size. As with Go's heap, a shortage shows only when the system refuses memory.
func (*MemoryFile) FreeStorage(bool) shm.Size { return math.MaxInt64 }

// Sync does nothing.
func (*MemoryFile) Sync() error { return nil }
