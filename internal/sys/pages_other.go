//go:build !unix && !windows

package sys

// WebAssembly and Plan 9 cannot reserve addresses, so the whole file is on Go's heap. Each call is documented in pages_unix.go.

import (
	"fmt"
	"runtime"

	"github.com/casement/casement/internal/shm"
)

func reservePages(size shm.Size) (shm.Memory, error) {
	const most = 1 << 30 // Go ends a program whose heap cannot grow, and WebAssembly has 4 GiB in all
	if size > most {
		return shm.Memory{}, fmt.Errorf("on %s the whole ceiling is allocated at once, and may be 1 GiB at most", runtime.GOOS)
	}
	return shm.MemoryOf(make([]byte, size)), nil
}

func commitPages(shm.Memory) error  { return nil }
func discardPages(shm.Memory) error { return nil }
func releasePages(shm.Memory) error { return nil }
