//go:build !sim

package crash_test

// Ordinary accidents that befall a segment's descriptor, name or memory.

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/offptr"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/hashmap"
	"github.com/casement/casement/structures/queue"
	"github.com/casement/casement/window"
)

var withoutStandardFiles = env.NewRole("without-standard-files", func(args []string) {
	stderr := env.Must(unix.Dup(unix.Stderr))
	defer func() { _ = unix.Dup3(stderr, unix.Stderr, 0) }() // for a panic
	env.Check(errors.Join(unix.Close(0), unix.Close(1), unix.Close(2)))
	env.Must(segment.Anonymous(env.MiB)) // first, since the test's own timers would make the runtime open descriptors
	env.Check(env.Together(8, func(i int) error {
		path := filepath.Join(args[0], strconv.Itoa(i))
		s := env.Must(segment.Create(path, env.MiB))
		env.Must(segment.Open(path))
		env.Must(segment.FromFile(env.Must(s.File())))
		env.Must(segment.Anonymous(env.MiB))
		return numbers(s).TryPush(1)
	})())
	env.Must(window.Join(forever))
	for fd := range uintptr(3) {
		file, err := os.Readlink(fmt.Sprint("/proc/self/fd/", fd))
		env.Require(err != nil, "descriptor %d is %s", fd, file)
	}
})

func TestNoDescriptorIsAStandardOne(t *testing.T) {
	withoutStandardFiles.Start(t, nil, t.TempDir()).Wait()
}

// descriptorOf returns this process's only descriptor for a file.
func descriptorOf(path string) int {
	want := env.Must(os.Stat(path))
	for _, entry := range env.Must(os.ReadDir("/proc/self/fd")) {
		if info, err := os.Stat("/proc/self/fd/" + entry.Name()); err == nil && os.SameFile(info, want) {
			return env.Must(strconv.Atoi(entry.Name()))
		}
	}
	panic("no descriptor for " + path)
}

var careless = env.NewRole("careless", func(args []string) {
	var t env.Panicking
	var logged env.Log
	path, otherPath := filepath.Join(args[0], "segment"), filepath.Join(args[0], "other")
	s := env.Must(segment.Create(path, 64*env.MiB, segment.WithLogger(logged.Logger())))
	fd, contents := descriptorOf(path), bytes.Repeat([]byte{1}, 16*env.MiB)
	env.OK(t, offptr.FreeSlice(s, env.Must(offptr.MakeSlice[byte](s, 8*env.MiB))))
	holder := env.Must(segment.Open(path))
	env.Must(theMutex(holder).Lock(forever, holder))
	env.OK(t, os.WriteFile(otherPath, contents, 0o600))
	env.OK(t, unix.Dup3(env.Must(unix.Open(otherPath, unix.O_RDWR, 0)), fd, 0))

	locked, _, err := theMutex(s).TryLock(s)
	env.Require(!locked && err == nil, "it has taken a living peer for dead, or failed with %v", err)
	env.Is(t, s.Trim(), unix.EBADF, "closed the file's descriptor")
	env.Is(t, env.Err(offptr.MakeSlice[byte](s, 32*env.MiB)), unix.EBADF)
	env.Is(t, env.Err(s.File()), unix.EBADF)
	logged.Await(t, "closed the file's descriptor")
	env.OK(t, s.Close())
	env.Eventually(t, "it is unmapped", func() bool { return s.Base() == nil })
	env.OK(t, env.Err(unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0)))
	env.Require(bytes.Equal(env.Must(os.ReadFile(otherPath)), contents), "the other file has changed")
	testseg.Rest(t, holder)
})

func TestDescriptorClosedBehindOurBack(t *testing.T) { careless.Start(t, nil, t.TempDir()).Wait() }

func TestRemovedNameIsLogged(t *testing.T) {
	var creator, opener env.Log
	name := testseg.Name(t)
	testseg.Keep(t, env.Must(segment.Create(name, env.MiB, segment.WithLogger(creator.Logger()))))
	testseg.Keep(t, env.Must(segment.Open(name, segment.WithLogger(opener.Logger()))))
	env.OK(t, os.Remove("/dev/shm/"+name))
	creator.Await(t, "name has been removed")
	opener.Await(t, "name has been removed")
}

// newMemoryCgroup makes a cgroup inside this process's own, and returns the file by which a process joins it.
func newMemoryCgroup(t *testing.T, limit int) string {
	parent, limitFile := "", ""
	for line := range strings.Lines(string(env.Must(os.ReadFile("/proc/self/cgroup")))) {
		switch fields := strings.SplitN(strings.TrimSpace(line), ":", 3); {
		case fields[1] == "memory":
			parent, limitFile = "/sys/fs/cgroup/memory"+fields[2], "memory.limit_in_bytes"
		case fields[1] == "" && parent == "":
			parent, limitFile = "/sys/fs/cgroup"+fields[2], "memory.max"
		}
	}
	dir, err := os.MkdirTemp(parent, "casement-test-")
	if err != nil {
		env.Lacks(t, "root, to make a cgroup", err)
	}
	t.Cleanup(func() { env.Eventually(t, "the cgroup is gone", func() bool { return os.Remove(dir) == nil }) })
	if err := os.WriteFile(filepath.Join(dir, limitFile), []byte(strconv.Itoa(limit)), 0); err != nil {
		env.Lacks(t, "a cgroup that hands down the memory controller", err)
	}
	return filepath.Join(dir, "cgroup.procs")
}

const cgroupLimit = 128 * env.MiB

// glutton fills a segment whose ceiling is far above its cgroup's limit.
var glutton = env.NewRole("glutton", func(args []string) {
	var t env.Panicking
	env.OK(t, os.WriteFile(args[0], []byte(strconv.Itoa(os.Getpid())), 0))
	s := testseg.Inherited(0)
	q, m := env.Must(queue.Open[[]byte](s, "q")), env.Must(hashmap.Open[int, []byte](s, "m"))
	message := make([]byte, 20*env.KiB)
	if args[1] == "restarted" {
		for range env.Must(q.Len()) {
			env.OK(t, queue.ReceiveInPlace(forever, q, func(*queue.Delivery[[]byte]) error { return nil }))
		}
		env.OK(t, q.TryPush(message))
		return
	}
	before := testseg.Committed(s)
	env.Is(t, env.Err(offptr.MakeSlice[byte](s, 2*cgroupLimit)), segment.ErrNoSpace, "cgroup")
	env.Equal(t, "the refused block has taken little", testseg.Committed(s) < before+env.MiB, true)

	var err error
	for err == nil {
		err = q.TryPush(message)
	}
	env.Is(t, err, segment.ErrNoSpace, "the share that producers leave")
	env.Require(testseg.Committed(s) > cgroupLimit/2, "only %d bytes were used", testseg.Committed(s))
	stored := 0
	for err = nil; err == nil; stored++ {
		err = m.Store(stored, message)
	}
	env.Is(t, err, segment.ErrNoSpace, "cgroup")
	env.Require(stored > 64, "producers left room for only %d values", stored)
})

func TestOutgrowingACgroupIsAnError(t *testing.T) {
	if env.Race {
		t.Skip("the race detector's own memory grows with what is touched")
	}
	cgroup, s := newMemoryCgroup(t, cgroupLimit), testseg.New(t, 4*env.GiB)
	glutton.Start(t, s, cgroup, "first").Wait()
	glutton.Start(t, s, cgroup, "restarted").Wait()
	testseg.Rest(t, s)
}

// resident keeps a segment open, and holds a delivery.
var resident = env.NewRole("resident", func(args []string) {
	s := env.Must(segment.Create(args[0], env.MiB))
	env.Check(numbers(s).TryPush(1))
	env.Must(numbers(s).TryReceive())
	env.Say("holding")
	env.Await()
})

// overlay holds an overlay, which its parent reaches through /proc.
var overlay = env.NewRole("overlay", func(args []string) {
	mount("tmpfs", args[0], "")
	env.Check(os.Chdir(args[0]))
	for _, dir := range []string{"lower", "upper", "work", "merged"} {
		env.Check(os.Mkdir(dir, 0o700))
	}
	mount("overlay", "merged", "lowerdir=lower,upperdir=upper,workdir=work")
	env.Say("/proc/" + env.Must(os.Readlink("/proc/self")) + "/root" + args[0])
	env.Await()
})

func TestPeerBehindAnOverlayIsNotTakenForDead(t *testing.T) {
	dir := startUnshared(t, overlay, t.TempDir()).Line()
	for own, other := range map[string]string{"/merged/a": "/upper/a", "/upper/b": "/merged/b"} {
		c := resident.Start(t, nil, dir+own).Expect("holding")
		env.Is(t, env.Err(segment.Open(dir+other)), segment.ErrBusy, "overlay", `"resident"`)
		c.Stop()
		env.Is(t, env.Err(segment.Open(dir+other)), segment.ErrBusy, "overlay", `"resident"`)
		s := env.Must(segment.Open(dir + own))
		env.Equal(t, "peers", len(testseg.Rest(t, s).Peers), 2)
		env.OK(t, s.Close())
		c.Kill()
		s = testseg.Keep(t, env.Must(segment.Open(dir+other)))
		env.OK(t, receiveOne(t, numbers(s), 1)())
	}
}
