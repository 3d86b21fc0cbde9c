package sys

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/casement/casement/internal/shm"
)

// File is an open file description that nobody else shares, so its locks stand
// for one attachment.
type File struct {
	*descriptor
	temp   string // the name to remove, where unnamed files are not supported
	medium medium
	part   // zero, unless Part has made the File
}

// Opened is nil, or sees each new File under the build tag sim, so that a
// scheduler can close the files of a peer that it kills.
var Opened func(*File)

func newFile(fd int, temp string) *File {
	f := &File{descriptor: mark(fd), temp: temp}
	f.medium = mediumOf(f.fileSystem())
	if shm.Simulated && Opened != nil {
		Opened(f)
	}
	return f
}

func retry(call func() error) error {
	shm.Step(shm.Syscall)
	for {
		if err := call(); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

func open(path string, flags int) (fd int, err error) {
	err = retry(func() error {
		fd, err = newDescriptor(func() (int, error) { return unix.Open(path, flags|unix.O_CLOEXEC|unix.O_NOCTTY, 0o600) })
		return err
	})
	return fd, nameMissingDir(err, path)
}

// nameMissingDir adds to ENOENT that it is the directory of path that is missing, if it is.
func nameMissingDir(err error, path string) error {
	dir, _ := filepath.Split(path)
	if !errors.Is(err, unix.ENOENT) || dir == "" || unix.Stat(dir, new(unix.Stat_t)) == nil {
		return err
	}
	switch dir {
	case procDir:
		return fmt.Errorf("/proc is not mounted, and files are linked and reopened through it: %w", err)
	case SharedDir + "/":
		return fmt.Errorf("%s does not exist (mount a tmpfs there, or give a path as the name): %w", SharedDir, err)
	}
	return fmt.Errorf("the directory %.300q does not exist: %w", dir, err)
}

// CreateUnnamed makes a file in dir, which has no name until Link is called.
func CreateUnnamed(dir string) (*File, error) {
	if err := CheckPlatform(); err != nil {
		return nil, err
	}
	dir = strings.TrimSuffix(dir, "/") + "/"
	temp := ""
	fd, err := open(dir, unix.O_RDWR|unix.O_TMPFILE)
	if errors.Is(err, unix.EOPNOTSUPP) || errors.Is(err, unix.EISDIR) {
		temp = filepath.Join(dir, ".casement-"+rand.Text())
		fd, err = open(temp, unix.O_RDWR|unix.O_CREAT|unix.O_EXCL)
	}
	if err != nil {
		return nil, noSpace(err)
	}
	f := newFile(fd, temp)
	f.overwriteInPlace()
	return f, nil
}

// CreateAnonymous makes a file that no directory holds.
func CreateAnonymous() (*File, error) {
	if err := CheckPlatform(); err != nil {
		return nil, err
	}
	fd, err := newDescriptor(func() (int, error) { return unix.MemfdCreate("casement", unix.MFD_CLOEXEC) })
	if err != nil {
		return nil, err
	}
	return newFile(fd, ""), nil
}

// Open opens an existing regular file. In SharedDir, where anyone can plant a
// name, it refuses symbolic links and other users' world-writable files.
func Open(path string, writable bool) (*File, error) {
	if err := CheckPlatform(); err != nil {
		return nil, err
	}
	flags := unix.O_RDONLY | unix.O_NONBLOCK // a FIFO must not hang us
	if writable {
		flags = unix.O_RDWR | unix.O_NONBLOCK
	}
	abs, err := filepath.Abs(path)
	public := err == nil && filepath.Dir(abs) == SharedDir
	if public {
		flags |= unix.O_NOFOLLOW
	}
	fd, err := open(path, flags)
	if public && errors.Is(err, unix.ELOOP) {
		return nil, fmt.Errorf("it is a symbolic link: %w", fs.ErrPermission)
	}
	if err != nil {
		return nil, err
	}
	var st unix.Stat_t
	err = unix.Fstat(fd, &st)
	switch {
	case err != nil:
	case st.Mode&unix.S_IFMT != unix.S_IFREG:
		err = fmt.Errorf("it is not a regular file: %w", fs.ErrInvalid)
	case public && st.Mode&0o002 != 0 && st.Uid != 0 && int(st.Uid) != os.Geteuid():
		err = fmt.Errorf("it is world-writable and belongs to another user (uid %d): %w", st.Uid, fs.ErrPermission)
	default:
		return newFile(fd, ""), nil
	}
	_ = unix.Close(fd)
	return nil, err
}

const procDir = "/proc/self/fd/"

func procPath(fd int) string { return procDir + strconv.Itoa(fd) }

// OpenInherited opens afresh the file behind a descriptor that this process is said to have inherited. It leaves the
// descriptor alone, since the number may belong to some other file.
func OpenInherited(fd int) (*File, error) { return Open(procPath(fd), true) }

// Reopen opens the file behind f afresh, so that the two share no locks.
func Reopen(f *os.File) (file *File, err error) {
	if err := CheckPlatform(); err != nil {
		return nil, err
	}
	conn, err := f.SyscallConn()
	if err != nil {
		return nil, err
	}
	closed := conn.Control(func(fd uintptr) { file, err = reopen(fd) })
	if closed != nil {
		return nil, closed
	}
	return file, err
}

func reopen(fd uintptr) (*File, error) {
	flags, err := unix.FcntlInt(fd, unix.F_GETFL, 0)
	if err != nil {
		return nil, err
	}
	if flags&unix.O_ACCMODE != unix.O_RDWR {
		return nil, fmt.Errorf("the descriptor is not open for reading and writing: %w", fs.ErrPermission)
	}
	return Open(procPath(int(fd)), true)
}

// Reopen returns another description of f, which holds none of its locks.
func (f *File) Reopen() (Backing, error) {
	if err := f.Verify(); err != nil {
		return nil, err
	}
	other, err := Open(procPath(f.fd), true)
	if err != nil {
		return nil, err
	}
	return other, nil
}

// Share returns a fresh description of f, which holds none of its locks.
func (f *File) Share(name string) (*os.File, error) {
	if err := f.Verify(); err != nil {
		return nil, err
	}
	fd, err := open(procPath(f.fd), unix.O_RDWR)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), name), nil
}

// Link gives an unnamed file its name, unless the name is taken.
func (f *File) Link(path string) error {
	source := procPath(f.fd)
	if f.temp != "" {
		source = f.temp
		defer f.removeTemp()
	}
	err := f.use(func() error {
		return unix.Linkat(unix.AT_FDCWD, source, unix.AT_FDCWD, path, unix.AT_SYMLINK_FOLLOW)
	})
	return noSpace(nameMissingDir(err, source))
}

func (f *File) removeTemp() {
	if f.temp != "" {
		_ = unix.Unlink(f.temp)
		f.temp = ""
	}
}

// Exists reports whether anything has the name path.
func Exists(path string) bool {
	return retry(func() error { return unix.Lstat(path, new(unix.Stat_t)) }) == nil
}

// Unlink removes a name.
func Unlink(path string) error { return retry(func() error { return unix.Unlink(path) }) }

// Descriptor returns the descriptor, which the File still owns.
func (f *File) Descriptor() int { return f.fd }

// Close closes the descriptor. The file's locks last until its mapping is gone too.
func (f *File) Close() error {
	if f.isPart {
		return nil
	}
	shm.Step(shm.Syscall)
	f.removeTemp()
	if err := f.Verify(); err != nil { // the number may be another file's
		return err
	}
	fd := f.fd
	f.fd = -1
	return unix.Close(fd)
}

// Chmod sets the permission bits exactly.
func (f *File) Chmod(mode fs.FileMode) error { return unix.Fchmod(f.fd, uint32(mode.Perm())) }

// Truncate sets the length, leaving a hole.
func (f *File) Truncate(size int64) error {
	err := f.use(func() error { return unix.Ftruncate(f.fd, size) })
	if errors.Is(err, unix.EINVAL) && f.medium == hugePages {
		return fmt.Errorf("%w: on hugetlbfs the size must be a multiple of the page size, %d, and %d is not (%w)",
			fs.ErrInvalid, f.SizeUnit(), size, err)
	}
	return err
}

// SizeUnit returns the number of which the length must be a multiple.
func (f *File) SizeUnit() shm.Size {
	var st unix.Statfs_t
	if f.medium != hugePages || unix.Fstatfs(f.fd, &st) != nil {
		return 1
	}
	return shm.Size(st.Bsize)
}

// Size returns the length, and how much of it is backed by storage.
func (f *File) Size() (length, committed int64, err error) {
	if err := f.Verify(); err != nil {
		return 0, 0, err
	}
	var st unix.Stat_t
	err = unix.Fstat(f.fd, &st)
	return st.Size, st.Blocks * 512, err
}

// ReadAt reads len(b) bytes at off, or as many as there are. Unlike a mapping, it takes no storage for a hole.
func (f *File) ReadAt(b []byte, off shm.Offset) (n int, err error) {
	err = f.use(func() error {
		n, err = unix.Pread(f.fd, b, int64(off))
		return err
	})
	return n, err
}
