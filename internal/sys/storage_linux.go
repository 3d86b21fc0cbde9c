package sys

import (
	"errors"
	"fmt"
	"math"
	"os"

	"golang.org/x/sys/unix"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/shm"
)

// medium is what a file's pages are stored in.
type medium uint8

const (
	disk      medium = iota // any other file system: a page fault may ask it for storage
	memory                  // tmpfs, or a memfd
	hugePages               // hugetlbfs
)

func mediumOf(fileSystem uint32) medium {
	switch fileSystem {
	case unix.TMPFS_MAGIC:
		return memory
	case unix.HUGETLBFS_MAGIC:
		return hugePages
	}
	return disk
}

// overwriteInPlace turns off copy-on-write for an empty file, as chattr +C does. With copy-on-write, btrfs needs new
// storage whenever a page is dirtied again. Other file systems refuse or ignore the flag.
func (f *File) overwriteInPlace() {
	const noCopyOnWrite = 0x00800000 // FS_NOCOW_FL
	const compress = 0x00000004      // FS_COMPR_FL, which a directory may hand down, and which excludes FS_NOCOW_FL
	flags, err := unix.IoctlGetUint32(f.fd, unix.FS_IOC_GETFLAGS)
	if err == nil {
		_ = unix.IoctlSetPointerInt(f.fd, unix.FS_IOC_SETFLAGS, int(flags&^compress|noCopyOnWrite))
	}
}

// dropCacheIfNearlyFull gets rid of the large folios that another program's read has left. A store to a folio needs
// storage for any hole in it, and raises SIGBUS if there is none. While the disk has room, the cache is worth keeping.
func (f *File) dropCacheIfNearlyFull() {
	const ample = 256 << 20
	if f.medium != disk {
		return
	}
	if _, free := f.space(); free < ample {
		_ = unix.Fadvise(f.fd, 0, 0, unix.FADV_DONTNEED)
	}
}

// Capacity returns the size of the file system that holds the file, or the largest Size if the size is unknown.
func (f *File) Capacity() shm.Size {
	capacity, _ := f.space()
	return capacity
}

// FreeStorage returns how many more bytes the file system has. For a file in memory it can also ask what the
// machine and the process's cgroups have left, which takes some hundred microseconds.
func (f *File) FreeStorage(asksMemory bool) shm.Size {
	_, free := f.space()
	if asksMemory && f.medium == memory {
		return min(free, f.spareMemory())
	}
	return free
}

// space returns the file system's size and its free bytes. If they are unknown, both are the largest Size.
func (f *File) space() (capacity, free shm.Size) {
	var st unix.Statfs_t
	if f.IsLost() || unix.Fstatfs(f.fd, &st) != nil || st.Blocks == 0 {
		return math.MaxInt64, math.MaxInt64
	}
	return shm.Size(st.Blocks) * shm.Size(st.Bsize), shm.Size(st.Bfree) * shm.Size(st.Bsize)
}

// Commit backs n bytes at off with storage, so that touching them cannot fault. It never changes their contents, so
// other processes may be using or committing any of the bytes. A failure or a death may leave some of the bytes backed.
func (f *File) Commit(off shm.Offset, n shm.Size) error {
	// A signal undoes a whole call, and the Go runtime sends many.
	const piece = 1 << 20
	off += f.base
	if n > piece { // do not fill the file system or the memory on the way to failing
		if !f.mayFit(off, n, func() shm.Size { return f.FreeStorage(false) }) {
			return f.commitError(unix.ENOSPC)
		}
		if !f.takeMemory(n) && !f.mayFit(off, n, f.spareMemory) {
			return f.commitError(errNoMemory)
		}
	}
	for end := off.Plus(n); off < end; off += piece {
		if err := f.commitPiece(off, min(piece, end.Minus(off))); err != nil {
			return f.commitError(err)
		}
	}
	return nil
}

func (f *File) commitPiece(off shm.Offset, n shm.Size) error {
	if !f.takeMemory(n) {
		return errNoMemory
	}
	err := f.use(func() error { return unix.Fallocate(f.fd, 0, int64(off), int64(n)) })
	if err != nil && !errors.Is(err, unix.EOPNOTSUPP) {
		return err
	}
	if f.medium != disk {
		return nil
	}
	return f.populate(off, n)
}

// populate takes the write fault of each page in a range, without writing, so that a lack of storage is an error and
// not a later SIGBUS. The faults get storage where there is no fallocate. They also get it for the rest of any large
// folio that another program's read has left in the page cache.
func (f *File) populate(off shm.Offset, n shm.Size) error {
	start := off - off%shm.Offset(os.Getpagesize())
	m, err := f.mmapUnforked(start, off.Plus(n).Minus(start))
	if err != nil {
		return err
	}
	defer func() { _ = munmap(m) }()
	err = retry(func() error { return unix.Madvise(m.All(), unix.MADV_POPULATE_WRITE) })
	switch {
	case errors.Is(err, unix.EFAULT):
		return unix.ENOSPC
	case errors.Is(err, unix.EINVAL): // before Linux 5.14
		return nil
	}
	return err
}

// mayFit reports false if the holes among n bytes at off surely exceed the free space.
//
// Part of the range may be backed already, as by a process that died committing it.
func (f *File) mayFit(off shm.Offset, n shm.Size, freeSpace func() shm.Size) bool {
	if n <= freeSpace() {
		return true
	}
	backed := f.mostBacked(off, n)
	return backed > 0 && n <= freeSpace()+backed // the free space is read again, since mostBacked took time
}

// mostBacked returns an upper bound on how many of the n bytes at off have storage.
func (f *File) mostBacked(off shm.Offset, n shm.Size) shm.Size {
	var pages unix.Cachestat_t
	if f.medium == memory && unix.Cachestat(uint(f.fd), &unix.CachestatRange{Off: uint64(off), Len: uint64(n)}, &pages, 0) == nil {
		return shm.Size(pages.Cache+pages.Evicted) * shm.Size(os.Getpagesize())
	}
	// On a disk, and before Linux 6.5, no call gives the answer: to lseek, storage that has never been touched is a
	// hole. So all of the file's storage counts, except for the data that lseek finds outside the range.
	outside := f.dataBetween(0, off) + f.dataBetween(off.Plus(n), math.MaxInt64)
	_, committed, err := f.Size()
	if err != nil {
		return n
	}
	return shm.Size(max(committed-outside, 0))
}

// dataBetween returns how many bytes from one offset up to another are not holes.
func (f *File) dataBetween(from, to shm.Offset) (sum int64) {
	data, _ := f.Data(Between(from, to))
	for _, e := range data {
		sum += int64(e.Size)
	}
	return sum
}

// Data returns the parts of an extent that are not holes, in order. The rest reads as zeros.
func (f *File) Data(within Extent) (data []Extent, err error) {
	for from, to := int64(within.At), int64(within.End()); from < to; {
		start, err := f.seek(from, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) || err == nil && start >= to {
			break
		}
		if err == nil {
			from, err = f.seek(start, unix.SEEK_HOLE)
		}
		if err != nil {
			return data, err
		}
		data = append(data, Between(shm.Offset(start), shm.Offset(min(from, to))))
	}
	return data, nil
}

// Sync waits until all that has been written to a file on a disk would outlast a power failure.
func (f *File) Sync() error {
	if f.medium != disk {
		return nil
	}
	return noSpace(f.use(func() error { return unix.Fdatasync(f.fd) }))
}

// Punch gives back the storage behind n bytes at off.
func (f *File) Punch(off shm.Offset, n shm.Size) error {
	defer forgetRefusal()
	return f.use(func() error {
		return unix.Fallocate(f.fd, unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, int64(f.base+off), int64(n))
	})
}

func (f *File) commitError(err error) error {
	err = noSpace(err)
	if f.medium == hugePages && errors.Is(err, unix.ENOSPC) {
		err = fmt.Errorf("%w: too few huge pages are free (see vm.nr_hugepages, and the mount's size)", err)
	}
	if f.isPart {
		f.refusal = err
	}
	return err
}

func noSpace(err error) error {
	if errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) || errors.Is(err, unix.ENOMEM) {
		return fmt.Errorf("%w in the file system that holds it (%w)", fault.ErrNoSpace, err)
	}
	return err
}
