//go:build !sim

package upgrade

// File systems that are small or odd, and limits. Each test runs in a child, which mounts in a namespace of its own.

import (
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/segment"
	"github.com/casement/casement/internal/segment/heap"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/sys"
	env "github.com/casement/casement/internal/testing/testenv"
)

func startInNamespace(t *testing.T, role env.Role) *env.Child {
	child := role.Command(t, nil, t.TempDir())
	child.Cmd.SysProcAttr.Unshareflags = syscall.CLONE_NEWNS
	return child.Start()
}

func (s Sample) createIn(dir string) *os.File {
	return s.WriteTo(env.Must(os.Create(filepath.Join(dir, "segment"))))
}

// The file system grows until the upgrade succeeds, so it runs out of room at each of its steps.
var growingTmpfs = env.NewRole("growing-tmpfs", func(args []string) {
	t, dir, want := env.Panicking{}, args[0], Second.contents()
	env.Check(unix.Mount("tmpfs", dir, "tmpfs", 0, ""))
	f := Second.createIn(dir)
	// Give it the storage that a segment in use has.
	file := env.Must(sys.Reopen(f))
	env.Check(withOld(file, env.Must(readHeader(file, 0)), func(old *oldFile) error {
		env.Check(errors.Join(old.findData(), file.Commit(0, old.mem.Size())))
		old.punchUnbacked()
		return nil
	}))
	before := fingerprint(f)
	_, taken, _ := file.Size()
	for size := taken; ; size += 12 * env.KiB {
		env.Check(unix.Mount("", dir, "", unix.MS_REMOUNT, fmt.Sprint("size=", size)))
		got, err := upgraded(f)
		if err == nil {
			env.Require(size > taken && got == want, "in %d bytes it has become:\n%s", size, got)
			return
		}
		env.Is(t, err, fault.ErrNoSpace, "MiB more", "upgrade a copy elsewhere", "file system")
		env.Equal(t, "the file", fingerprint(f), before)
		if size == taken {
			env.Equal(t, "a copy", env.Must(lookedAt(f)), want)
		}
	}
})

func TestFileSystemWithoutRoom(t *testing.T) { startInNamespace(t, growingTmpfs).Wait() }

// A full xfs refuses to commit even the storage that a file has already.
var onFullXFS = env.NewRole("full-xfs", func(args []string) {
	disk, dir := filepath.Join(args[0], "disk"), filepath.Join(args[0], "xfs")
	env.Check(unix.Mount("tmpfs", args[0], "tmpfs", 0, ""))
	env.Check(errors.Join(os.Mkdir(dir, 0o700), os.WriteFile(disk, nil, 0o600), os.Truncate(disk, 300*env.MiB)))
	for _, command := range [][]string{{"mkfs.xfs", "-q", disk}, {"mount", "-n", "-t", "xfs", "-o", "loop", disk, dir}} {
		if out, err := exec.Command(command[0], command[1:]...).CombinedOutput(); err != nil {
			env.Say(fmt.Sprintf("%v: %q", err, out))
			return
		}
	}
	env.Say("mounted")
	f, filler := First.createIn(dir), env.Must(os.Create(filepath.Join(dir, "filler")))
	Advance(f, 1)
	for at, n := int64(0), int64(256*env.MiB); n >= 4*env.KiB; {
		if unix.Fallocate(int(filler.Fd()), 0, at, n) == nil {
			at += n
		} else {
			n /= 2
		}
	}
	env.Equal(env.Panicking{}, "the contents", env.Must(upgraded(f)), First.contents())
})

func TestFullDiskDoesNotStopAnUpgradeThatHasBegun(t *testing.T) {
	child := startInNamespace(t, onFullXFS)
	if line := child.Line(); line != "mounted" {
		env.Lacks(t, "mkfs.xfs, xfs and a loop device", errors.New(line))
	}
	child.Wait()
}

// A sparse copy of a file in mid-upgrade may lack the storage at the front.
var sparseOnFullTmpfs = env.NewRole("sparse-on-full-tmpfs", func(args []string) {
	t, dir := env.Panicking{}, args[0]
	env.Check(unix.Mount("tmpfs", dir, "tmpfs", 0, ""))
	f := Second.createIn(dir)
	Advance(f, 1)
	file := env.Must(sys.Reopen(f))
	env.Check(file.Punch(minAlignment, shm.Size(len(Second())-minAlignment)))
	_, taken, _ := file.Size()
	env.Check(unix.Mount("", dir, "", unix.MS_REMOUNT, fmt.Sprint("size=", taken)))
	env.Is(t, env.Err(upgraded(f)), fault.ErrNoSpace, "tries again")
	env.Check(unix.Mount("", dir, "", unix.MS_REMOUNT, fmt.Sprint("size=", 3*taken)))
	env.Equal(t, "the contents", env.Must(upgraded(f)), Second.contents())
})

func TestCopyWithoutStorageIsTriedAgain(t *testing.T) { startInNamespace(t, sparseOnFullTmpfs).Wait() }

// ramfs can neither allocate storage, nor punch holes, nor find them.
var onRamfs = env.NewRole("ramfs", func(args []string) {
	env.Check(unix.Mount("ramfs", args[0], "ramfs", 0, ""))
	f := Second.createIn(args[0])
	env.Equal(env.Panicking{}, "the contents", env.Must(upgraded(f)), Second.contents())
	// The heap grows over the pages whose old descriptors no punch has cleared.
	s := env.Must(FromFile(f, segment.Config{}))
	env.Must(s.Heap.Alloc(nil, heap.Request{Size: 14 * env.MiB, State: heap.LooseState}))
})

func TestFileSystemWithoutHoles(t *testing.T) { startInNamespace(t, onRamfs).Wait() }

var underFileLimit = env.NewRole("file-limit", func([]string) {
	t, f := env.Panicking{}, First.InMemory()
	before, size := fingerprint(f), uint64(len(First()))
	for _, limit := range []uint64{2 * size, size, size / 2} { // for the plan, for the image, and for a private copy
		env.Check(unix.Setrlimit(unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: limit, Max: limit}))
		env.Is(t, env.Err(upgraded(f)), fault.ErrNoSpace, "ulimit -f")
		env.Equal(t, "the file", fingerprint(f), before)
	}
	env.Is(t, env.Err(lookedAt(f)), fault.ErrNoSpace, "ulimit -f")
})

func TestLimitOnTheLengthOfFiles(t *testing.T) { underFileLimit.Start(t, nil).Wait() }

// emptyOfSize returns a segment of format 1 that holds nothing.
func emptyOfSize(size uint64) *os.File {
	f := Sample(func() []byte { return Small()[:4096] }).InMemory()
	env.Check(errors.Join(f.Truncate(headerSize), f.Truncate(int64(size))))
	poke(f, sizeAt, size)
	h := env.Must(readHeader(env.Must(sys.Reopen(f)), 0))
	poke(f, checksumAt-4, uint64(crc32.ChecksumIEEE(h[:checksumAt]))<<32)
	var old oldFile
	old.layOut(size)
	poke(f, committedAt, reservePages)
	for page := range uint64(reservePages) {
		poke(f, old.descriptorAt(page), reserveClass<<3|slabPage)
	}
	return f
}

// Any process that could map the segment must be able to finish, since there is no way back.
var underAddressLimit = env.NewRole("address-limit", func([]string) {
	const size = 16 << 30
	f := emptyOfSize(size)
	Advance(f, 1)
	var pages uint64
	env.Must(fmt.Sscan(string(env.Must(os.ReadFile("/proc/self/statm"))), &pages))
	limit := pages*uint64(os.Getpagesize()) + size*3/2
	env.Check(unix.Setrlimit(unix.RLIMIT_AS, &unix.Rlimit{Cur: limit, Max: limit}))
	env.Must(upgraded(f))
})

func TestAddressLimitDoesNotStopAnUpgradeThatHasBegun(t *testing.T) {
	underAddressLimit.Start(t, nil).Wait()
}
