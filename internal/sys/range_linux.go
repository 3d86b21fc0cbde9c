package sys

import (
	"io"
	"math/bits"
	"os"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/casement/casement/internal/shm"
)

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

// OpenInherited opens afresh the file behind a descriptor that this process is said to have inherited. It leaves the
// descriptor alone, since the number may belong to some other file.
func OpenInherited(fd int) (*File, error) { return Open(procPath(fd), true) }
