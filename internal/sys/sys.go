// Package sys holds the library's system calls. It compiles everywhere, but makes
// and opens files only where CheckPlatform allows.
package sys

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
)

// SharedDir is where POSIX shared-memory objects live.
const SharedDir = "/dev/shm"

var errPlatform = fmt.Errorf("%w: Casement needs Linux on amd64, arm64, riscv64 or ppc64le, and this is %s/%s",
	errors.ErrUnsupported, runtime.GOOS, runtime.GOARCH)

// CheckPlatform returns an errors.ErrUnsupported unless segments work here. The format
// needs 64-bit addresses and little-endian words, and liveness needs Linux's file locks.
func CheckPlatform() error {
	switch runtime.GOOS + "/" + runtime.GOARCH {
	case "linux/amd64", "linux/arm64", "linux/riscv64", "linux/ppc64le", "android/amd64", "android/arm64":
		return nil
	}
	return errPlatform
}

// QuietAddress draws an address that is likely to be free in every process:
// above where Go may put its heap, and below executables and libraries.
func QuietAddress() uintptr {
	const span, alignment = 15 << 40, 1 << 21
	start := uint64(0x4400 << 32)
	if runtime.GOARCH == "arm64" {
		start = 0x8400 << 32
	}
	return uintptr(start + rand.Uint64N(span/alignment)*alignment)
}
