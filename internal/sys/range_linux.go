package sys

import (
	"fmt"
	"io"
	"math"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/casement/casement/internal/shm"
)

// Blank puts private zeroes in the place of a mapping, so that it holds no file
// and a late access does no harm.
func Blank(m shm.Memory) error {
	_, err := unix.MmapPtr(-1, 0, m.Base(), uintptr(m.Size()), unix.PROT_READ|unix.PROT_WRITE,
		unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_FIXED|unix.MAP_NORESERVE)
	return err
}

// ShareLocked is Share for a description that holds the lock on one byte.
func (f *File) ShareLocked(name string, at uint64) (*os.File, error) {
	shared, err := f.Share(name)
	if err != nil {
		return nil, err
	}
	lock := unix.Flock_t{Type: unix.F_WRLCK, Whence: io.SeekStart, Start: int64(at), Len: 1}
	if err := retry(func() error { return unix.FcntlFlock(shared.Fd(), unix.F_OFD_SETLK, &lock) }); err != nil {
		_ = shared.Close()
		return nil, err
	}
	return shared, nil
}

// OpenInherited opens afresh the file behind a descriptor that this process is
// said to have inherited, and leaves the descriptor alone: it may be something else.
func OpenInherited(fd int) (*File, error) { return Open(procPath(fd), true) }

// AvailableMemory estimates how many more bytes this machine can commit. A file
// that no directory holds has no other limit, short of the out-of-memory killer.
func AvailableMemory() int64 {
	info, _ := os.ReadFile("/proc/meminfo")
	var sum int64
	for _, field := range []string{"MemAvailable:", "SwapFree:"} {
		var kib int64
		_, rest, _ := strings.Cut(string(info), field)
		if _, err := fmt.Sscan(rest, &kib); err != nil {
			return math.MaxInt64
		}
		sum += kib << 10
	}
	var ceiling int64 // a container's, if there is one
	limit, _ := os.ReadFile("/sys/fs/cgroup/memory.max")
	if _, err := fmt.Sscan(string(limit), &ceiling); err == nil {
		return min(sum, ceiling)
	}
	return sum
}
