package sys

import (
	"math/rand/v2"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/casement/casement/internal/shm"
)

// Mapped is nil, or sees each mapping come and go under the build tag sim.
var Mapped func(m shm.Memory, mapped bool)

// Map maps the first size bytes of f: at the given address and nowhere else, or
// anywhere if that is zero. It never replaces another mapping.
func (f *File) Map(address uintptr, size shm.Size) (shm.Memory, error) {
	flags := unix.MAP_SHARED | unix.MAP_NORESERVE
	if address != 0 {
		flags |= unix.MAP_FIXED_NOREPLACE
	}
	// The address is not Go memory, so the rules for converting it do not apply.
	hint := *(*unsafe.Pointer)(unsafe.Pointer(&address))
	base, err := unix.MmapPtr(f.fd, 0, hint, uintptr(size), unix.PROT_READ|unix.PROT_WRITE, flags)
	if err != nil {
		return shm.Memory{}, err
	}
	if address != 0 && uintptr(base) != address { // old kernels and emulators take the flag as a hint
		_ = unix.MunmapPtr(base, uintptr(size))
		return shm.Memory{}, unix.EEXIST
	}
	// A core dump would read, and so commit, every hole.
	_, _, _ = unix.Syscall(unix.SYS_MADVISE, uintptr(base), uintptr(size), unix.MADV_DONTDUMP)
	m := shm.MemoryAt(base, size)
	if shm.Simulated && Mapped != nil {
		Mapped(m, true)
	}
	return m, nil
}

// Unmap undoes Map.
func Unmap(m shm.Memory) error {
	shm.Step(shm.Syscall)
	if shm.Simulated && Mapped != nil {
		Mapped(m, false)
	}
	return unix.MunmapPtr(m.Base(), uintptr(m.Size()))
}

// QuietAddress draws an address that is likely to be free in every process:
// above where Go may put its heap, and below executables and libraries.
func QuietAddress() uintptr {
	const span, alignment = 15 << 40, 1 << 21
	start := uintptr(0x4400 << 32)
	if runtime.GOARCH == "arm64" {
		start = 0x8400 << 32
	}
	return start + rand.N[uintptr](span/alignment)*alignment
}
