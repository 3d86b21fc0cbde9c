package sys

import (
	"errors"
	"io"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/casement/casement/internal/shm"
)

// SetLock takes or drops this description's lock on one byte.
func (f *File) SetLock(at uint64, locked bool) error {
	return f.setLock(Extent{shm.Offset(at), 1}, locked)
}

// TryLock locks some bytes, and reports false if another description holds any of them.
func (f *File) TryLock(bytes Extent) (bool, error) {
	err := f.setLock(bytes, true)
	if errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EACCES) {
		return false, nil
	}
	return err == nil, err
}

// Unlock drops this description's locks on some bytes.
func (f *File) Unlock(bytes Extent) error { return f.setLock(bytes, false) }

func (f *File) setLock(bytes Extent, locked bool) error {
	if f.isPart {
		return nil
	}
	lock := writeLock(bytes)
	if !locked {
		lock.Type = unix.F_UNLCK
	}
	return f.use(func() error { return unix.FcntlFlock(uintptr(f.fd), unix.F_OFD_SETLK, &lock) })
}

func writeLock(bytes Extent) unix.Flock_t {
	return unix.Flock_t{Type: unix.F_WRLCK, Whence: io.SeekStart, Start: int64(bytes.At), Len: int64(bytes.Size)}
}

// FindLock returns a lock that another description holds on any of some bytes.
func (f *File) FindLock(bytes Extent) (held Extent, found bool, err error) {
	lock := writeLock(bytes)
	err = f.use(func() error { return unix.FcntlFlock(uintptr(f.fd), unix.F_OFD_GETLK, &lock) })
	return Extent{shm.Offset(lock.Start), shm.Size(lock.Len)}, err == nil && lock.Type != unix.F_UNLCK, err
}

// Locked reports whether another description holds the lock on a byte. In doubt it says yes, since taking a living peer
// for dead is the worse mistake.
func (f *File) Locked(at uint64) bool {
	lock := writeLock(Extent{shm.Offset(at), 1})
	shm.Step(shm.Syscall)
	// The call is raw because it never blocks, and telling the runtime would wake its monitor thread.
	_, _, errno := unix.RawSyscall(unix.SYS_FCNTL, uintptr(f.fd), unix.F_OFD_GETLK, uintptr(unsafe.Pointer(&lock)))
	return errno != 0 || lock.Type != unix.F_UNLCK || f.Verify() != nil
}

// ShareLocked is Share for a description that holds the lock on one byte.
func (f *File) ShareLocked(name string, at uint64) (*os.File, error) {
	shared, err := f.Share(name)
	if err != nil {
		return nil, err
	}
	lock := writeLock(Extent{shm.Offset(at), 1})
	if err := retry(func() error { return unix.FcntlFlock(shared.Fd(), unix.F_OFD_SETLK, &lock) }); err != nil {
		_ = shared.Close()
		return nil, err
	}
	return shared, nil
}
