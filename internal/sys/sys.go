// Package sys holds the library's system calls. It compiles everywhere, but makes and opens files only where
// CheckPlatform allows. A MemoryFile stands in for a file on any platform.
package sys

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
)

// SharedDir is where POSIX shared-memory objects live.
const SharedDir = "/dev/shm"

// LockScope stands for the kernel and the file system that keep a description's locks. It is zero if they are unknown.
// Two descriptions of a file that have the same scope see each other's locks.
type LockScope uint32

const onOverlay LockScope = 1

// IsOnOverlay reports whether the file system is an overlay.
func (s LockScope) IsOnOverlay() bool { return s&onOverlay != 0 }

// Futex is a word to sleep on, and the value that it must have. The word must not lie on a goroutine's stack.
type Futex struct {
	Word  *uint32
	Value uint32
}

// MostFutexes is how many words one thread can sleep on.
const MostFutexes = 128

var errPlatform = fmt.Errorf("%w: Casement needs Linux on amd64, arm64, riscv64 or ppc64le, and this is %s/%s (for tests, see segment.InMemory)",
	errors.ErrUnsupported, runtime.GOOS, runtime.GOARCH)

// CheckPlatform returns an errors.ErrUnsupported unless segments in files work here. The format
// needs 64-bit addresses and little-endian words, and liveness needs Linux's file locks.
func CheckPlatform() error {
	switch runtime.GOOS + "/" + runtime.GOARCH {
	case "linux/amd64", "linux/arm64", "linux/riscv64", "linux/ppc64le", "android/amd64", "android/arm64":
		return nil
	}
	return errPlatform
}

// QuietAddress draws an address that is likely to be free in every process.
func QuietAddress() uintptr {
	const alignment = 1 << 21
	start, span := quietRange(addressBits())
	return uintptr(start + rand.Uint64N(span/alignment)*alignment)
}

// quietRange returns where addresses of this width are clear of Go's heap, which grows up from
// 256 GiB on arm64 and from 768 GiB elsewhere, and of executables and libraries, which lie high.
func quietRange(addressBits int) (start, span uint64) {
	switch {
	case addressBits >= 48:
		return 0x8400 << 32, 15 << 40
	case addressBits == 47:
		return 0x4400 << 32, 15 << 40
	}
	return 64 << 30, 128 << 30
}
