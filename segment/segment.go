// Package segment creates, opens and maps memory that processes share.
//
//	s, err := segment.OpenOrCreate("shop", 1<<30) // /dev/shm/shop, of up to 1 GiB
//	jobs, err := queue.Open[Job](s, "jobs")
//
// A segment is a sparse file with a heap and a directory of named objects in it. Packages
// offptr, sync and structures/... put things there. Any process that has the segment open
// may be killed or stopped at any instruction. The other processes go on, and take back in
// the background what a dead process held.
//
// Each process calls [OpenOrCreate] with the same name, opens its containers in the
// segment, and calls [Segment.Close] at the end. The segment and its contents stay until
// [Remove]. Tests can use [InMemory]. All calls are safe for any number of goroutines.
//
// # Waiting
//
// In this package, in offptr and in the containers, a call that takes no context can
// wait for other processes in only four cases:
//
//   - Opening a segment waits while another process is upgrading it, and for a second if it
//     cannot tell at once whether the last users are dead: see Open.
//   - Opening, removing or inspecting objects needs one of the segment's 128 slots for such
//     calls. So does making room in a handle for one more concurrent call. If all the slots
//     are taken the call waits, and after five seconds fails with ErrBusy.
//   - An allocation that finds no room waits up to 20 ms for memory that another process
//     is just then giving back to the system, or taking from it again.
//   - A write that meets another call's unfinished change of several words waits for
//     microseconds, or about 10 ms at most, and then aborts that change. Such changes are
//     transactions, the resizing of a map, a skip list or a cache, and the moving of a
//     delayed message.
//
// Besides, every call waits while a Backup copies the segment aside.
package segment

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"unsafe"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/object"
	isegment "github.com/casement/casement/internal/segment"
	"github.com/casement/casement/internal/structures"
	"github.com/casement/casement/internal/upgrade"
)

// The errors of every package in the module. Test for them with errors.Is.
var (
	// ErrClosed means that the segment, or the handle on an object, was closed. It also matches fs.ErrClosed.
	ErrClosed = errClosed()
	// ErrNoSpace means that the segment has reached its ceiling, or that the file
	// system under it is full, or the memory that the machine and the process's cgroup allow.
	ErrNoSpace = errNoSpace()
	// ErrNeverFits means that something is larger than the segment's ceiling allows, or
	// than the bound of the object that is to hold it, so waiting for room is no use. It
	// also matches ErrNoSpace.
	ErrNeverFits = errNeverFits()
	// ErrCorrupt means that the file is damaged, or is no segment.
	ErrCorrupt = errCorrupt()
	// ErrVersion means that a later release wrote the segment or the object, or that
	// a process which is attached keeps the segment from being upgraded.
	ErrVersion = errVersion()
	// ErrTypeMismatch means that a name belongs to another kind of object, or to an object
	// whose elements have another layout.
	ErrTypeMismatch = errTypeMismatch()
	// ErrNotSymmetric means that RequireSymmetric could not be met.
	ErrNotSymmetric = errNotSymmetric()
	// ErrBusy means that another process or handle is in the call's way: for example, it
	// has the object open that the call would remove. The error's text says what is in the
	// way.
	ErrBusy = errBusy()
)

// As in io/fs, these keep an internal name out of the documentation.
func errClosed() error       { return fault.ErrClosed }
func errNoSpace() error      { return fault.ErrNoSpace }
func errNeverFits() error    { return fault.ErrNeverFits }
func errCorrupt() error      { return fault.ErrCorrupt }
func errVersion() error      { return fault.ErrVersion }
func errTypeMismatch() error { return fault.ErrTypeMismatch }
func errNotSymmetric() error { return fault.ErrNotSymmetric }
func errBusy() error         { return fault.ErrBusy }

// Segment is one attachment to shared memory. Two Segments in one process are as separate
// as Segments in different processes.
//
//nolint:unused // object.Of reads it
type Segment struct{ ref }

// ref lets the module's other packages reach what is inside a Segment.
type ref = object.Ref //nolint:unused // likewise

func attach(name string, mapped *isegment.Segment, err error) (*Segment, error) {
	if err != nil {
		return nil, wrapName(name, err)
	}
	a := object.Attach(mapped, structures.Kinds)
	if err := mapped.CheckIfUnclean(a.Check); err != nil {
		_ = a.Close()
		return nil, mapped.Wrap(err)
	}
	s := new(Segment)
	object.Bind(s, a)
	return s, nil
}

func wrapName(name string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("segment %.300q: %w", name, err)
}

func (s *Segment) mapped() *isegment.Segment { return object.Of(s).Segment }

// Create makes a segment, or fails with fs.ErrExist.
//
// The names "jobs" and "/jobs" are the POSIX shared-memory object /dev/shm/jobs.
// Any other slash makes the name a file path.
//
// The size, from 1 MiB to 1 TiB, is a ceiling. Memory is committed as it is used,
// so 64 GiB costs almost nothing until it fills.
//
// The name appears only when the segment is whole, so a death leaves all of it or nothing.
func Create(name string, size int64, opts ...Option) (*Segment, error) {
	s, err := isegment.Create(name, size, configure(opts))
	return attach(name, s, err)
}

// Open attaches to a segment, or fails with fs.ErrNotExist. In /dev/shm it refuses
// a symbolic link, and a world-writable file of a user other than the caller or
// root, with fs.ErrPermission.
//
// It fails with ErrBusy if the file is in use by a process that cannot share it with the
// caller: a process on another machine, in another gVisor sandbox, or on the other side of
// an overlay mount. If the last users had the file on another file system or during another
// boot, Open takes a second to be sure that they are dead.
//
// A file that was still in use when the machine last stopped must first pass Check, or Open
// fails with ErrCorrupt. Check finds a broken structure, but not a stale payload.
//
// A segment that is stored in an earlier format is first upgraded, once and in the same
// file, which takes time and storage in proportion to its contents. A death in the middle
// loses nothing. Open leaves the file as it was, and fails with ErrVersion while a process
// that uses the earlier format is attached, with ErrNoSpace if the file system cannot hold
// the contents twice, and with ErrCorrupt if any part is damaged. The upgrade needs address
// space for twice the ceiling, and may raise the ceiling of a full segment. While another
// process is upgrading the segment Open waits, and fails with ErrBusy if the upgrade makes
// no progress for five seconds.
func Open(name string, opts ...Option) (*Segment, error) {
	s, err := upgrade.Open(name, configure(opts))
	return attach(name, s, err)
}

// OpenOrCreate opens a segment as Open does, or makes it as Create does if there is none.
// If several processes call it at once, exactly one creates the segment. An existing
// segment keeps its size.
func OpenOrCreate(name string, size int64, opts ...Option) (*Segment, error) {
	if err := isegment.ValidSize(size); err != nil {
		return nil, wrapName(name, err)
	}
	// Each round is lost only to another process, unless the name is a dangling link.
	const rounds = 100
	for round := 0; ; round++ {
		s, err := Open(name, opts...)
		if !errors.Is(err, fs.ErrNotExist) || round == rounds {
			return s, err
		}
		s, err = Create(name, size, opts...)
		if !errors.Is(err, fs.ErrExist) {
			return s, err
		}
	}
}

// Anonymous makes a segment with no name, which is gone with its last user. Other
// processes reach it through File and FromFile.
func Anonymous(size int64, opts ...Option) (*Segment, error) {
	s, err := isegment.Anonymous(size, configure(opts))
	if err != nil {
		return nil, isegment.WrapName("", err)
	}
	return attach("", s, nil)
}

// InMemory makes a segment for this process alone, for tests. It needs no file, so it works on
// macOS, Windows and Go's other 64-bit systems too. Its size is a ceiling, as for Create, and it is
// gone when its last attachment closes. Reopen gives more attachments, all at one address.
// File fails with errors.ErrUnsupported.
//
// A segment that is made in a testing/synctest bubble follows that bubble's clock, and its
// waits block durably. It must be used and closed in the same bubble. docs/testing.md says
// more.
func InMemory(size int64, opts ...Option) (*Segment, error) {
	s, err := isegment.InMemory(size, configure(opts))
	if err != nil {
		return nil, isegment.WrapInMemory(err)
	}
	return attach("", s, nil)
}

// Reopen returns another attachment to the same segment, as another process would have. It
// shares no handle, lock or option with s, and either may be closed first. A test closes an
// attachment to stand for a death.
//
// Reopen needs no name, and so also works after Remove. A file's second mapping cannot have
// the address of its first mapping, so under RequireSymmetric Reopen fails with
// ErrNotSymmetric, unless the segment is InMemory.
func (s *Segment) Reopen(opts ...Option) (*Segment, error) {
	other, err := s.mapped().Reopen(configure(opts))
	if err != nil {
		return nil, s.mapped().Wrap(err)
	}
	return attach("", other, nil)
}

// FromFile attaches to the segment behind a descriptor that was inherited, or
// received over a Unix socket. It reopens the file through /proc, so the caller
// still owns f and may close it. It upgrades as Open does.
func FromFile(f *os.File, opts ...Option) (*Segment, error) {
	if f == nil {
		return nil, fmt.Errorf("segment: %w: the file is nil", fs.ErrInvalid)
	}
	s, err := upgrade.FromFile(f, configure(opts))
	return attach(f.Name(), s, err)
}

// Remove removes a segment's name, and does not wait. The processes that are attached go
// on, and each logs the removal. The memory is freed when the last of them has left. Remove
// refuses a file that is no segment.
func Remove(name string) error {
	return wrapName(name, isegment.Remove(name))
}

// Base returns the address of offset zero in this mapping, or nil once it is unmapped.
func (s *Segment) Base() unsafe.Pointer {
	if s.mapped().Unmapped() {
		return nil
	}
	return s.mapped().Mem.Base()
}

// Symmetric reports whether this mapping is at the address agreed at creation. No
// address is agreed for a segment placed Anywhere.
func (s *Segment) Symmetric() bool { return s.mapped().Symmetric() }

// File returns a new descriptor for the segment, for exec.Cmd.ExtraFiles or
// SCM_RIGHTS. The caller closes it. A segment from InMemory has none: errors.ErrUnsupported.
func (s *Segment) File() (*os.File, error) {
	f, err := s.mapped().File()
	return f, s.mapped().Wrap(err)
}

// Recover does now what otherwise happens in the background: it finds the dead processes,
// and takes back what they held in the heap and in the objects open here. If the caller
// dies, another process finishes the job.
func (s *Segment) Recover() error { return s.mapped().Wrap(object.Of(s).Maintenance.Recover()) }

// Trim compacts the lists, skip lists, maps and caches that are open here, frees the room of
// their deleted and expired entries, and gives the free memory back to the system. Memory that
// stays free goes back by itself in about ten seconds; Trim does it now. Other calls go on
// meanwhile, and a death in it harms nothing.
func (s *Segment) Trim() error { return s.mapped().Wrap(object.Of(s).Trim()) }

// Close closes the objects opened through s and detaches. It never removes the name. To
// other processes it is like a death: the next holder of a mutex that was locked is told
// so. But the deliveries that Close gives back do not count towards a dead letter.
//
// Close does not wait for other calls: they return ErrClosed, and the last call to return
// detaches and unmaps. Addresses from Base and Deref become invalid. Close does wait for
// background work that is under way. The last attachment to leave a file on a disk also
// waits until the file is synced.
func (s *Segment) Close() error { return s.mapped().Wrap(object.Of(s).Close()) }
