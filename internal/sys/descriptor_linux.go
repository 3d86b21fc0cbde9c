package sys

// A descriptor is a number in a table that the whole program shares, and two accidents can make a number mean the wrong
// file. If descriptor 0, 1 or 2 is closed, the next file to be opened gets that number, and with it the program's
// output. And if the program closes our descriptor, as a daemon does when it starts, the next file that the program
// opens gets our system calls.

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// placeholders occupy whichever of the descriptors 0, 1 and 2 are closed, while any goroutine opens a file.
var placeholders struct {
	sync.Mutex
	users int
	fds   []int
}

// ReserveStandardDescriptors keeps new descriptors from being 0, 1 or 2, until release is called. A standard descriptor
// that was closed still seems closed to reads and writes.
func ReserveStandardDescriptors() (release func()) {
	p := &placeholders
	p.Lock()
	defer p.Unlock()
	p.users++
	for !areStandardOpen() {
		fd, err := unix.Open("/", unix.O_PATH|unix.O_CLOEXEC, 0)
		if err != nil {
			break
		}
		p.fds = append(p.fds, fd)
	}
	if len(p.fds) > 0 {
		time.AfterFunc(time.Hour, func() {}).Stop() // the Go runtime opens two descriptors at its first timer
	}
	return releasePlaceholders
}

func areStandardOpen() bool {
	for fd := range uintptr(unix.Stderr + 1) {
		if _, _, errno := unix.RawSyscall(unix.SYS_FCNTL, fd, unix.F_GETFD, 0); errno == unix.EBADF {
			return false
		}
	}
	return true
}

func releasePlaceholders() {
	p := &placeholders
	p.Lock()
	defer p.Unlock()
	p.users--
	if p.users > 0 {
		return
	}
	for _, fd := range p.fds {
		flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)
		if err == nil && flags&unix.O_PATH != 0 { // or else the program has put a file of its own there
			_ = unix.Close(fd)
		}
	}
	p.fds = nil
}

// newDescriptor runs a call that opens a file, and returns a descriptor that is never 0, 1 or 2.
func newDescriptor(call func() (int, error)) (int, error) {
	defer ReserveStandardDescriptors()()
	fd, err := call()
	if err != nil || fd > unix.Stderr {
		return fd, err
	}
	defer func() { _ = unix.Close(fd) }() // another thread has only just closed that number
	return unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, unix.Stderr+1)
}

var errLost = fmt.Errorf("other code in this process has closed the file's descriptor; close the segment and open it again: %w", unix.EBADF)

// descriptor recognizes its open file description by the file position. It sets the position at random, and no read or
// write uses it. Unlike an inode number, the position also tells two descriptions of one file apart.
type descriptor struct {
	fd       int
	position int64
	seeking  sync.RWMutex // held while the position is elsewhere
	isLost   atomic.Bool
}

func mark(fd int) *descriptor {
	const least = 1 << 30 // up to twice this fits every file system, and a 32-bit result
	d := &descriptor{fd: fd, position: least + rand.Int64N(least)}
	if _, err := unix.Seek(fd, d.position, io.SeekStart); err != nil {
		d.position, _ = unix.Seek(fd, 0, io.SeekCurrent)
	}
	return d
}

// Verify returns an error if other code has closed the descriptor. After one failure it always fails.
func (d *descriptor) Verify() error {
	d.seeking.RLock()
	defer d.seeking.RUnlock()
	return d.verify()
}

func (d *descriptor) verify() error {
	// Raw, as in Locked.
	position, _, _ := unix.RawSyscall(unix.SYS_LSEEK, uintptr(d.fd), 0, io.SeekCurrent)
	if int64(int(position)) != d.position || d.isLost.Load() {
		d.isLost.Store(true)
		return errLost
	}
	return nil
}

// IsLost reports whether Verify has failed. It makes no system call.
func (d *descriptor) IsLost() bool { return d.isLost.Load() }

// use runs a system call on the descriptor, unless the descriptor is lost.
func (d *descriptor) use(call func() error) error {
	return retry(func() error {
		if err := d.Verify(); err != nil {
			return err
		}
		return call()
	})
}

// seek returns what lseek finds, and puts the position back.
func (d *descriptor) seek(from int64, whence int) (int64, error) {
	d.seeking.Lock()
	defer d.seeking.Unlock()
	if err := d.verify(); err != nil {
		return 0, err
	}
	found, err := unix.Seek(d.fd, from, whence)
	_, restoring := unix.Seek(d.fd, d.position, io.SeekStart)
	return found, errors.Join(err, restoring)
}
