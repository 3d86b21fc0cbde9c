//go:build !sim

package crash_test

// Segments on file systems that fill. Each is mounted by a child, in a mount namespace of its own.

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/sys"
	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/queue"
)

// mount mounts a file system that needs no device.
func mount(kind, dir, options string) {
	err := unix.Mount(kind, dir, kind, 0, options)
	if errors.Is(err, unix.EPERM) || errors.Is(err, unix.ENODEV) {
		env.ChildLacks("to mount "+kind, err)
	}
	env.Check(err)
}

// disks describes the file systems that are filled.
var disks = map[string]struct {
	size    int64    // one that its mkfs accepts
	room    int      // what is left to the segment: enough for read-ahead to reach large folios
	options []string // for its mkfs
}{
	"ext4": {64 * env.MiB, 9 * env.MiB, []string{"-b", "4096"}},
	"ext2": {32 * env.MiB, 5 * env.MiB, []string{"-b", "4096"}}, // it has no fallocate
	"xfs":  {300 * env.MiB, 9 * env.MiB, nil},
}

// mountDisk makes a file system in memory, mounts it, and returns where. The mount and
// its loop device go with the caller's namespace.
func mountDisk(kind, scratch string) string {
	mount("tmpfs", scratch, "")
	loop, err := os.Open("/dev/loop-control")
	if err != nil {
		env.ChildLacks("loop devices", err)
	}
	env.Check(loop.Close())
	image, dir := filepath.Join(scratch, "image"), filepath.Join(scratch, kind)
	env.Check(errors.Join(os.Mkdir(dir, 0o700), os.WriteFile(image, nil, 0o600), os.Truncate(image, disks[kind].size)))

	out, err := exec.Command("mkfs."+kind, append(disks[kind].options, "-q", image)...).CombinedOutput()
	if errors.Is(err, exec.ErrNotFound) {
		env.ChildLacks("mkfs."+kind, err)
	}
	env.Require(err == nil, "mkfs: %v: %s", err, out)

	out, err = exec.Command("mount", "-n", "-t", kind, "-o", "loop", image, dir).CombinedOutput()
	if err != nil && !strings.Contains(string(env.Must(os.ReadFile("/proc/filesystems"))), "\t"+kind+"\n") {
		env.ChildLacks("a kernel with "+kind, err)
	}
	env.Require(err == nil, "mount: %v: %s", err, out)
	return dir
}

func freeBytes(dir string) int64 {
	var st unix.Statfs_t
	env.Check(unix.Statfs(dir, &st))
	return int64(st.Bavail) * st.Bsize
}

// writeBack cleans the dirty pages of the file system that holds dir.
func writeBack(dir string) {
	f := env.Must(os.Open(dir))
	defer f.Close()
	_ = unix.Syncfs(int(f.Fd())) // it may report that the disk is full
}

// fillDisk takes all the free space of the file system that holds dir, for a file of that name.
func fillDisk(dir, name string) {
	f, err := os.Create(filepath.Join(dir, name))
	if errors.Is(err, syscall.ENOSPC) {
		return
	}
	env.Check(err)
	defer f.Close()
	_ = unix.Fallocate(int(f.Fd()), 0, 0, freeBytes(dir)-env.MiB) // quicker than writing, where it works
	env.Must(f.Seek(0, io.SeekEnd))
	for _, size := range []int{env.MiB, 4 * env.KiB} {
		block := make([]byte, size)
		for err = nil; err == nil; {
			_, err = f.Write(block)
		}
		env.Is(env.Panicking{}, err, syscall.ENOSPC)
		writeBack(dir)
	}
}

// evict empties the page cache of a file that nobody maps, so that each page must be read
// and dirtied again.
func evict(f *os.File) {
	_ = f.Sync() // it may report that the disk is full
	env.Check(unix.Fadvise(int(f.Fd()), 0, 0, unix.FADV_DONTNEED))
}

const diskMessage = 3000

// pushUntilFull returns how many messages fitted.
func pushUntilFull(q *queue.Queue[[]byte]) int {
	for n := 0; ; n++ {
		err := q.TryPush(env.Pattern(uint64(n), diskMessage))
		if err != nil {
			env.Is(env.Panicking{}, err, segment.ErrNoSpace, "file system")
			return n
		}
	}
}

// reopenOnFullDisk closes s, fills the disk, and opens s again after a backup has read it,
// which leaves large folios in the page cache. A store to one needs storage for all of it.
func reopenOnFullDisk(s *segment.Segment, path, ballast string) (*segment.Segment, *queue.Queue[[]byte]) {
	env.Check(s.Close())
	fillDisk(filepath.Dir(path), ballast)
	f := env.Must(os.Open(path))
	defer f.Close()
	evict(f)
	env.Must(io.Copy(io.Discard, f))
	s = env.Must(segment.Open(path))
	return s, env.Must(queue.Open[[]byte](s, "q"))
}

// awaitRoom waits for a removed file's blocks, which some file systems free in the background.
func awaitRoom(dir string, room int) {
	env.Eventually(env.Panicking{}, "the room is free", func() bool {
		writeBack(dir)
		return freeBytes(dir) > int64(room/2)
	})
}

var diskFiller = env.NewRole("disk-filler", func(args []string) {
	var t env.Panicking
	dir, room := mountDisk(args[0], args[1]), disks[args[0]].room
	path, spare := filepath.Join(dir, "segment"), filepath.Join(dir, "spare")
	s := env.Must(segment.Create(path, 24*env.MiB))
	q := env.Must(queue.Open[[]byte](s, "q"))
	env.Check(os.WriteFile(spare, make([]byte, room), 0o600))
	fillDisk(dir, "ballast")
	env.Check(os.Remove(spare))
	awaitRoom(dir, room)
	n := pushUntilFull(q)
	env.Require(n*diskMessage > room/3, "only %d messages fitted", n)

	s, q = reopenOnFullDisk(s, path, "rest")
	for i := range n {
		env.Same(t, "message", env.Must(q.TryPop()), env.Pattern(uint64(i), diskMessage))
	}
	testseg.Rest(t, s)
	env.OK(t, s.Trim())

	s, q = reopenOnFullDisk(s, path, "trimmed") // another file takes what was given back
	n = pushUntilFull(q)
	env.Require(n*diskMessage < room/3, "%d messages fitted where nothing was left", n)
	env.Check(os.Remove(filepath.Join(dir, "trimmed")))
	awaitRoom(dir, room)
	n += pushUntilFull(q)
	env.Require(n*diskMessage > room/3, "only %d messages fitted again", n)
	testseg.Rest(t, s)
	fillDisk(dir, "share") // which the producer has left
	env.Is(t, env.Err(segment.Create(filepath.Join(dir, "another"), env.GiB)), segment.ErrNoSpace, "file system")
})

func onEachDisk(t *testing.T, role env.Role) {
	for kind := range disks {
		t.Run(kind, func(t *testing.T) {
			startUnshared(t, role, kind, t.TempDir()).Wait()
		})
	}
}

func TestFullDiskIsAnError(t *testing.T) { onEachDisk(t, diskFiller) }

// holePuncher uses committed ranges that lie between holes, as a heap that has given memory back does.
var holePuncher = env.NewRole("hole-puncher", func(args []string) {
	const size, stride, kept = 16 * env.MiB, 64 * env.KiB, 16 * env.KiB
	var t env.Panicking
	dir := mountDisk(args[0], args[1])
	f := env.Must(sys.CreateUnnamed(dir))
	env.Check(errors.Join(f.Truncate(size), f.Commit(0, size)))
	for at := shm.Offset(0); at < size; at += stride {
		env.Check(f.Punch(at+kept, stride-kept))
	}
	fillDisk(dir, "ballast")
	writeBack(dir)
	env.Check(unix.Fadvise(int(env.Must(f.Share("")).Fd()), 0, 0, unix.FADV_DONTNEED))

	m := env.Must(f.Map(0, size))
	for at := shm.Offset(0); at < size; at += stride {
		copy(m.Bytes(at, kept), env.Pattern(uint64(at), kept))
	}
	env.Is(t, f.Commit(0, size), segment.ErrNoSpace)
	env.Check(os.Remove(filepath.Join(dir, "ballast")))

	// Committing changes nothing, even under a writer.
	counter, committed := shm.At[shm.Counter](m, kept), atomic.Bool{}
	env.Eventually(t, "the room is free", func() bool { return f.Commit(kept, shm.WordSize) == nil })
	counting := env.Go(func() error {
		for n := uint64(1); !committed.Load(); n++ {
			env.Equal(t, "counter", counter.Add(1), n)
		}
		return nil
	})
	env.Eventually(t, "all is committed", func() bool { return f.Commit(0, size) == nil })
	committed.Store(true)
	env.OK(t, counting())
	for at := shm.Offset(0); at < size; at += stride {
		env.Same(t, "contents", m.Bytes(at, kept), env.Pattern(uint64(at), kept))
	}
})

func TestHolesOnAFullDiskHarmNoNeighbour(t *testing.T) { onEachDisk(t, holePuncher) }
