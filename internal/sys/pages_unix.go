//go:build unix

package sys

import (
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/casement/casement/internal/shm"
)

// reservePages returns addresses that cannot be used yet, and so count against no limit on memory.
func reservePages(size shm.Size) (shm.Memory, error) {
	flags := unix.MAP_PRIVATE | unix.MAP_ANON
	if runtime.GOOS == "solaris" || runtime.GOOS == "illumos" {
		const noReserve = 0x40 // MAP_NORESERVE, which not every system defines. Without it these two set swap aside
		flags |= noReserve
	}
	base, err := unix.MmapPtr(-1, 0, nil, uintptr(size), unix.PROT_NONE, flags)
	return shm.MemoryAt(base, size), err
}

// commitPages makes reserved or discarded pages usable.
func commitPages(m shm.Memory) error {
	const usable = unix.PROT_READ | unix.PROT_WRITE
	if runtime.GOOS == "aix" { // which does not map over a mapping
		return unix.Mprotect(m.All(), usable)
	}
	_, err := unix.MmapPtr(-1, 0, m.Base(), uintptr(m.Size()), usable, unix.MAP_PRIVATE|unix.MAP_ANON|unix.MAP_FIXED)
	return err
}

// discardPages frees the memory of committed pages, which stay readable. Mapping fresh pages over them frees it at
// once, whereas madvise means something else on each system.
func discardPages(m shm.Memory) error {
	if runtime.GOOS == "aix" {
		return unix.Madvise(m.All(), unix.MADV_DONTNEED)
	}
	return commitPages(m)
}

// releasePages undoes reservePages.
func releasePages(m shm.Memory) error { return unix.MunmapPtr(m.Base(), uintptr(m.Size())) }
