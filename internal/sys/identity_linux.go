package sys

import (
	"encoding/binary"
	"hash/crc32"
	"hash/fnv"
	"os"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

var knownBoot atomic.Uint64

// Boot returns a number that differs after each start of the kernel, or zero if the number cannot be read. Some
// containers have a boot number of their own.
func Boot() uint64 {
	if boot := knownBoot.Load(); boot != 0 {
		return boot
	}
	defer ReserveStandardDescriptors()()
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if len(id) == 0 {
		return 0
	}
	hash := fnv.New64a()
	_, _ = hash.Write(id)
	knownBoot.Store(hash.Sum64() | 1)
	return knownBoot.Load()
}

// LockScope returns the scope of this description's locks.
func (f *File) LockScope() LockScope {
	var st unix.Stat_t
	boot, kind := Boot(), f.fileSystem()
	if boot == 0 || unix.Fstat(f.fd, &st) != nil {
		return 0
	}
	//nolint:unconvert // the type varies with the processor
	facts, _ := binary.Append(nil, binary.LittleEndian, [...]uint64{boot, uint64(st.Dev), uint64(kind)})
	scope := LockScope(crc32.ChecksumIEEE(facts)) &^ onOverlay
	if kind == unix.OVERLAYFS_SUPER_MAGIC {
		scope |= onOverlay
	}
	return scope
}

// fileSystem returns the magic number of the file system's type, or zero.
func (f *File) fileSystem() uint32 {
	var st unix.Statfs_t
	_ = unix.Fstatfs(f.fd, &st)
	return uint32(st.Type)
}

// Names returns how many names the file has. ok is false if the kernel does not say.
func (f *File) Names() (n int, ok bool) {
	var st unix.Statx_t
	var emptyPath byte
	if f.Verify() != nil {
		return 0, false
	}
	// Raw, as in Locked.
	_, _, errno := unix.RawSyscall6(unix.SYS_STATX, uintptr(f.fd), uintptr(unsafe.Pointer(&emptyPath)),
		unix.AT_EMPTY_PATH|unix.AT_STATX_DONT_SYNC, unix.STATX_NLINK, uintptr(unsafe.Pointer(&st)), 0)
	return int(st.Nlink), errno == 0
}
