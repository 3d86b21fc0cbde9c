package sys

import (
	"errors"
	"fmt"
	"math/bits"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/casement/casement/internal/shm"
)

// Mapped is nil, or sees each mapping come and go under the build tag sim.
var Mapped func(m shm.Memory, mapped bool)

// Map maps the first size bytes of f: at the given address and nowhere else, or anywhere if the address is zero. It
// never replaces another mapping.
func (f *File) Map(address uintptr, size shm.Size) (shm.Memory, error) {
	return f.MapRange(address, 0, size)
}

// MapRange is Map for the size bytes at off, a multiple of the page size.
func (f *File) MapRange(address uintptr, off shm.Offset, size shm.Size) (shm.Memory, error) {
	if err := f.Verify(); err != nil {
		return shm.Memory{}, err
	}
	f.dropCacheIfNearlyFull()
	m, err := f.mmap(address, f.base+off, size)
	if err == nil && shm.Simulated && Mapped != nil {
		Mapped(m, true)
	}
	return m, err
}

func (f *File) mmap(address uintptr, off shm.Offset, size shm.Size) (shm.Memory, error) {
	flags := unix.MAP_SHARED | unix.MAP_NORESERVE
	if address != 0 {
		flags |= unix.MAP_FIXED_NOREPLACE
	}
	// The address is not Go memory, so the rules for converting it do not apply.
	hint := *(*unsafe.Pointer)(unsafe.Pointer(&address))
	// After mlockall(MCL_FUTURE), mmap commits every page that may be accessed. So access
	// is granted afterwards, and then pages are locked as they are touched.
	base, err := unix.MmapPtr(f.fd, int64(off), hint, uintptr(size), unix.PROT_NONE, flags)
	if errors.Is(err, unix.EAGAIN) {
		return shm.Memory{}, fmt.Errorf("after mlockall, all of it counts against RLIMIT_MEMLOCK: %w", err)
	}
	if err != nil {
		return shm.Memory{}, err
	}
	m := shm.MemoryAt(base, size)
	if address != 0 && uintptr(base) != address { // old kernels and emulators take the flag as a hint
		_ = munmap(m)
		return shm.Memory{}, unix.EEXIST
	}
	if err := unix.Mprotect(m.All(), unix.PROT_READ|unix.PROT_WRITE); err != nil {
		_ = munmap(m)
		return shm.Memory{}, err
	}
	// A core dump would read, and so commit, every hole.
	_ = unix.Madvise(m.All(), unix.MADV_DONTDUMP)
	if f.medium == disk {
		// Read-ahead makes large folios, and a store to a folio needs storage for all of it, holes included. On a full
		// disk such a store raises SIGBUS.
		_ = unix.Madvise(m.All(), unix.MADV_RANDOM)
	}
	return m, nil
}

func munmap(m shm.Memory) error { return unix.MunmapPtr(m.Base(), uintptr(m.Size())) }

// DontFork leaves a mapping out of the children that fork makes.
func DontFork(m shm.Memory) error { return unix.Madvise(m.All(), unix.MADV_DONTFORK) }

// Unmap undoes Map.
func Unmap(m shm.Memory) error {
	shm.Step(shm.Syscall)
	if shm.Simulated && Mapped != nil {
		Mapped(m, false)
	}
	return munmap(m)
}

// Blank replaces a mapping by zeroes, so that it keeps no file open and a late access does no harm. The zeroes are
// mapped as shared, though with nobody, since private pages would count against ulimit -d.
func Blank(m shm.Memory) error {
	_, err := unix.MmapPtr(-1, 0, m.Base(), uintptr(m.Size()), unix.PROT_READ|unix.PROT_WRITE,
		unix.MAP_SHARED|unix.MAP_ANONYMOUS|unix.MAP_FIXED|unix.MAP_NORESERVE)
	_ = unix.Madvise(m.All(), unix.MADV_DONTDUMP)
	return err
}

// addressBits is the width of the addresses that the kernel hands out.
var addressBits = sync.OnceValue(func() int {
	probe, err := unix.Mmap(-1, 0, 1, unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return 47
	}
	defer func() { _ = unix.Munmap(probe) }()
	return bits.Len(uint(uintptr(unsafe.Pointer(unsafe.SliceData(probe)))))
})
