package sys

import (
	"io"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/casement/casement/internal/shm"
)

// SetLock takes or drops this description's lock on one byte.
func (f *File) SetLock(at uint64, locked bool) error {
	lock := unix.Flock_t{Type: unix.F_UNLCK, Whence: io.SeekStart, Start: int64(at), Len: 1}
	if locked {
		lock.Type = unix.F_WRLCK
	}
	return retry(func() error { return unix.FcntlFlock(uintptr(f.fd), unix.F_OFD_SETLK, &lock) })
}

// SetSharedLock is SetLock for a read lock, which Locked sees and AnyExclusiveLock does not.
func (f *File) SetSharedLock(at uint64) error {
	lock := unix.Flock_t{Type: unix.F_RDLCK, Whence: io.SeekStart, Start: int64(at), Len: 1}
	return retry(func() error { return unix.FcntlFlock(uintptr(f.fd), unix.F_OFD_SETLK, &lock) })
}

// Locked reports whether another description holds the byte. In doubt it says
// yes, since taking the living for dead is the worse mistake.
func (f *File) Locked(at uint64) bool {
	return f.conflicts(unix.Flock_t{Type: unix.F_WRLCK, Whence: io.SeekStart, Start: int64(at), Len: 1})
}

// AnyExclusiveLock reports whether another description holds any byte by SetLock. In doubt it says yes.
func (f *File) AnyExclusiveLock() bool {
	return f.conflicts(unix.Flock_t{Type: unix.F_RDLCK, Whence: io.SeekStart})
}

func (f *File) conflicts(lock unix.Flock_t) bool {
	shm.Step(shm.Syscall)
	// Raw, because it never blocks, and telling the runtime would wake its monitor thread.
	_, _, errno := unix.RawSyscall(unix.SYS_FCNTL, uintptr(f.fd), unix.F_OFD_GETLK, uintptr(unsafe.Pointer(&lock)))
	return errno != 0 || lock.Type != unix.F_UNLCK
}
