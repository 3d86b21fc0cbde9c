//go:build !sim

package crash_test

// Segments on machines whose memory or mounts are not the usual ones.

import (
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/offptr"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/window"
)

// heir finds what a process leaves that is killed late in committing a block: storage
// beyond the end of the heap, which nothing records and nobody has touched.
var heir = env.NewRole("heir", func([]string) {
	var t env.Panicking
	mountShared(64 * env.MiB)
	s := env.Must(segment.Create("heir", env.GiB))
	env.Must(offptr.MakeSlice[byte](s, 10*env.MiB))
	end := env.Must(unix.Seek(int(env.Must(s.File()).Fd()), 10*env.MiB, unix.SEEK_HOLE))
	env.Check(unix.Fallocate(int(env.Must(s.File()).Fd()), 0, end, 39*env.MiB))

	// A block that cannot fit is still refused before it takes the rest from other files.
	free := freeBytes("/dev/shm")
	env.Is(t, env.Err(offptr.MakeSlice[byte](s, 58*env.MiB)), segment.ErrNoSpace, "file system")
	env.Equal(t, "free bytes", freeBytes("/dev/shm"), free)

	env.OK(t, env.Err(offptr.MakeSlice[byte](s, 40*env.MiB)))
	testseg.Rest(t, s)
})

func TestStorageOfAnUnfinishedCommitIsUsed(t *testing.T) { startUnshared(t, heir).Wait() }

// refiller gives memory back, and then finds that another file has taken all but a little of it.
var refiller = env.NewRole("refiller", func([]string) {
	const block, left = 100 * env.KiB, 900 * env.KiB
	var t env.Panicking
	mountShared(64 * env.MiB)
	s := env.Must(segment.Create("refiller", 32*env.MiB))
	whole := env.Must(offptr.MakeSlice[byte](s, 31*env.MiB))
	for env.Err(offptr.MakeSlice[byte](s, block)) == nil { // so that the heap cannot grow instead
	}
	env.OK(t, offptr.FreeSlice(s, whole))
	env.OK(t, s.Trim())
	env.OK(t, os.WriteFile("/dev/shm/ballast", make([]byte, freeBytes("/dev/shm")-left), 0o600))

	for env.Err(offptr.MakeSlice[byte](s, block)) == nil { // which writes to each of its pages
	}
	env.Require(freeBytes("/dev/shm") < block+16*env.KiB, "it has left %d bytes unused", freeBytes("/dev/shm"))
	testseg.Rest(t, s)
})

func TestHollowPagesAreRefilledWithTheLastOfTheRoom(t *testing.T) { startUnshared(t, refiller).Wait() }

var committer = env.NewRole("committer", func([]string) {
	s := testseg.Inherited(0)
	env.Say("attached")
	env.Await()
	env.Must(offptr.MakeSlice[byte](s, 40*env.MiB))
	env.Await()
})

// smallTmpfs holds a small tmpfs, which its parent reaches through /proc.
var smallTmpfs = env.NewRole("small-tmpfs", func([]string) {
	mountShared(64 * env.MiB)
	env.Say("/proc/" + env.Must(os.Readlink("/proc/self")) + "/root/dev/shm")
	env.Await()
})

func TestKillWhileCommitting(t *testing.T) {
	dir := startUnshared(t, smallTmpfs).Line()
	path := filepath.Join(dir, "segment")
	env.Eventually(t, "a kill comes before the end of the commit", func() bool {
		s := testseg.Keep(t, env.Must(segment.Create(path, env.GiB)))
		env.OK(t, segment.Remove(path))
		c := committer.Start(t, s).Expect("attached")
		c.Resume()
		env.Eventually(t, "most is committed", func() bool { return freeBytes(dir) < 38*env.MiB })
		c.Kill()
		if testseg.Committed(s) < 40*env.MiB {
			env.OK(t, env.Err(offptr.MakeSlice[byte](s, 40*env.MiB)))
			testseg.Rest(t, s)
			return true
		}
		env.OK(t, s.Close())
		env.Eventually(t, "the file is gone", func() bool { return freeBytes(dir) == 64*env.MiB })
		return false
	})
}

// mayLockAnyAmount reports whether this process has CAP_IPC_LOCK.
func mayLockAnyAmount() bool {
	var sets [2]unix.CapUserData
	env.Check(unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0]))
	return sets[0].Effective&(1<<unix.CAP_IPC_LOCK) != 0
}

var memoryLocker = env.NewRole("memory-locker", func([]string) {
	var t env.Panicking
	if !mayLockAnyAmount() {
		env.ChildLacks("CAP_IPC_LOCK", os.ErrPermission)
	}
	env.Check(unix.Mlockall(unix.MCL_FUTURE))
	for _, s := range []*segment.Segment{testseg.Inherited(0), env.Must(segment.Anonymous(256 * env.MiB))} {
		env.OK(t, numbers(s).TryPush(1))
		env.Require(testseg.Committed(s) < 4*env.MiB, "%d bytes are committed", testseg.Committed(s))
	}

	// Capabilities belong to a thread, so the runtime's others can still map memory.
	runtime.LockOSThread()
	env.Check(unix.Setrlimit(unix.RLIMIT_MEMLOCK, &unix.Rlimit{Cur: env.MiB, Max: env.MiB}))
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var none [2]unix.CapUserData
	env.Check(unix.Capset(&header, &none[0]))
	env.Is(t, env.Err(segment.Anonymous(256*env.MiB)), unix.EAGAIN, "mlockall", "RLIMIT_MEMLOCK")
})

func TestLockedMemoryIsCommittedOnlyAsItIsUsed(t *testing.T) {
	if env.Race {
		t.Skip("the race detector's own mappings would be locked, and are huge")
	}
	memoryLocker.Start(t, testseg.New(t, 256*env.MiB)).Wait()
}

var withoutProc = env.NewRole("without-proc", func([]string) {
	const cause = "/proc is not mounted"
	var t env.Panicking
	mountShared(8 * env.MiB)
	s := env.Must(segment.Create("before", env.MiB))
	f := env.Must(s.File())
	mount("tmpfs", "/proc", "")
	env.Is(t, env.Err(segment.Create("after", env.MiB)), fs.ErrNotExist, cause)
	env.Is(t, env.Err(segment.OpenOrCreate("after", env.MiB)), fs.ErrNotExist, cause)
	env.Is(t, env.Err(segment.FromFile(f)), fs.ErrNotExist, cause)
	env.Is(t, env.Err(s.File()), fs.ErrNotExist, cause)
	env.Is(t, env.Err(window.Join(forever)), fs.ErrNotExist, cause)
	env.OK(t, env.Err(segment.Open("before")))
})

func TestErrorNamesMissingProc(t *testing.T) { startUnshared(t, withoutProc).Wait() }

var withoutSharedDir = env.NewRole("without-shared-dir", func([]string) {
	const cause = "/dev/shm does not exist"
	var t env.Panicking
	mount("tmpfs", "/dev", "")
	env.Is(t, env.Err(segment.Create("jobs", env.MiB)), fs.ErrNotExist, cause)
	env.Is(t, env.Err(segment.Open("jobs")), fs.ErrNotExist, cause)
	env.Is(t, env.Err(segment.OpenOrCreate("jobs", env.MiB)), fs.ErrNotExist, cause)
	env.Is(t, segment.Remove("jobs"), fs.ErrNotExist, cause)
	env.OK(t, env.Err(segment.Anonymous(env.MiB)))
})

func TestErrorNamesMissingSharedDir(t *testing.T) { startUnshared(t, withoutSharedDir).Wait() }

func TestErrorNamesAMissingDirectoryOnlyIfItIs(t *testing.T) {
	dir := t.TempDir()
	env.Is(t, env.Err(segment.Create(dir+"/absent/jobs", env.MiB)), fs.ErrNotExist, `/absent/" does not exist`)
	err := env.Err(segment.Open(dir + "/jobs"))
	env.Is(t, err, fs.ErrNotExist)
	env.Equal(t, "it blames the directory", strings.Contains(err.Error(), "does not exist"), false)
}

var onHugePages = env.NewRole("on-huge-pages", func(args []string) {
	var t env.Panicking
	mount("hugetlbfs", args[0], "size=0") // so that it takes none of the machine's
	var st unix.Statfs_t
	env.Check(unix.Statfs(args[0], &st))
	path := filepath.Join(args[0], "segment")
	env.Is(t, env.Err(segment.Create(path, st.Bsize+env.MiB+1)), fs.ErrInvalid, "hugetlbfs", "multiple", strconv.FormatInt(st.Bsize, 10))
	env.Is(t, env.Err(segment.Create(path, 16*st.Bsize)), segment.ErrNoSpace, "huge pages")
})

func TestErrorNamesHugePages(t *testing.T) { startUnshared(t, onHugePages, t.TempDir()).Wait() }
