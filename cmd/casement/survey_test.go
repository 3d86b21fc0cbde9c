//go:build !sim

package main

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/segment"
)

type listed struct {
	Name                  string
	Size, Committed, Used int64
	Attached              *int
	Error                 string
}

func list(t *testing.T, args ...string) map[string]listed {
	t.Helper()
	found := map[string]listed{}
	for _, l := range decodeLines[listed](casement(t, statusOK, append(args, "--json")...).out) {
		found[filepath.Base(l.Name)] = l
	}
	return found
}

func files(dir string) string {
	var names []string
	for _, e := range env.Must(os.ReadDir(dir)) {
		names = append(names, e.Name())
	}
	return strings.Join(names, " ")
}

const everything = "busy busy-damaged cut dir empty fifo idle link newer other symmetric"

// zoo fills a directory with every kind of file that ls may meet.
func zoo(t *testing.T) string {
	const versionAt, sizeAt = 8, 32
	dir := t.TempDir() + "/"
	newQueue(t, create(t, dir+"busy", 64<<30), "q", strings.Repeat("x", 1<<20))
	create(t, dir+"busy-damaged", 1<<20)
	patch(t, dir+"busy-damaged", sizeAt, 1)
	for _, name := range []string{"idle", "newer", "cut"} {
		env.OK(t, create(t, dir+name, 1<<20).Close())
	}
	env.OK(t, create(t, dir+"symmetric", 1<<20, segment.WithPlacement(segment.RequireSymmetric)).Close())
	patch(t, dir+"newer", versionAt, 3)
	env.OK(t, os.Truncate(dir+"cut", 5000))
	env.OK(t, os.WriteFile(dir+"other", []byte("another program's file"), 0o600))
	env.OK(t, os.WriteFile(dir+"empty", nil, 0o600))
	env.OK(t, os.Mkdir(dir+"dir", 0o700))
	env.OK(t, os.Symlink("idle", dir+"link"))
	env.OK(t, syscall.Mkfifo(dir+"fifo", 0o600))
	return dir
}

func TestLs(t *testing.T) {
	dir := zoo(t)
	found := list(t, "ls", dir)
	equal(t, len(found), 6)
	if b := found["busy"]; b.Name != dir+"busy" || b.Size != 64<<30 || b.Used < 1<<20 || b.Committed < b.Used || *b.Attached != 1 {
		t.Errorf("busy: %+v", b)
	}
	equal(t, *found["idle"].Attached+*found["symmetric"].Attached, 0)
	for name, want := range map[string]string{"newer": "version 3", "cut": "cut short", "busy-damaged": "checksum"} {
		contains(t, found[name].Error, want)
		equal(t, found[name].Attached, nil)
	}
	r := casement(t, statusOK, "ls", dir)
	contains(t, r.out, "NAME", "64GiB", "(unsupported format")
	equal(t, r.errors, "")

	cmd := command(t, "ls", ".")
	cmd.Dir = dir
	contains(t, finish(t, statusOK, cmd).out, "\n./idle ")
}

func TestUnreadable(t *testing.T) {
	dir := t.TempDir() + "/"
	env.OK(t, create(t, dir+"hidden", 1<<20, segment.WithMode(0)).Close())
	env.OK(t, create(t, dir+"read-only", 1<<20, segment.WithMode(0o400)).Close())
	unprivileged := func(args ...string) result {
		cmd := command(t, args...)
		if os.Geteuid() == 0 { // as another user of a new namespace, we own the files and have no capabilities
			ids := []syscall.SysProcIDMap{{ContainerID: 1, HostID: 0, Size: 1}}
			cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWUSER, UidMappings: ids}
			probe := process(t, "true")
			probe.SysProcAttr = cmd.SysProcAttr
			if err := probe.Run(); err != nil {
				env.Lacks(t, "a user namespace, since root can read everything", err)
			}
		}
		return finish(t, statusOK, cmd)
	}
	r := unprivileged("ls", dir)
	contains(t, r.out, "read-only", "permission denied")
	contains(t, r.errors, "could not read 1 ")
	contains(t, unprivileged("prune", "--remove", dir).errors, "passed over", "read-only")
	equal(t, files(dir), "hidden read-only")
}

func TestPrune(t *testing.T) {
	dir := zoo(t)
	contains(t, casement(t, statusOK, "prune", dir).errors, "--remove", "newer")
	equal(t, len(list(t, "prune", dir)), 3)
	equal(t, files(dir), everything)
	equal(t, len(list(t, "prune", "--remove", dir)), 3)
	equal(t, files(dir), "busy busy-damaged dir empty fifo link newer other")
}

func TestRm(t *testing.T) {
	dir := zoo(t)
	contains(t, casement(t, statusBusy, "rm", dir+"busy").errors, filepath.Base(self), "--force")
	casement(t, statusBusy, "rm", dir+"busy-damaged")
	contains(t, casement(t, statusFailed, "rm", dir+"newer").errors, "--force")
	casement(t, statusCorrupt, "rm", dir+"other")
	r := casement(t, statusCorrupt, "rm", "-f", dir+"other", dir+"empty", dir+"dir", dir+"fifo")
	equal(t, strings.Count(r.errors, "\n"), 4)
	equal(t, files(dir), everything)

	casement(t, statusBusy, "rm", dir+"idle", dir+"busy", dir+"cut", dir+"symmetric")
	casement(t, statusOK, "rm", "--force", dir+"busy", dir+"busy-damaged", dir+"newer")
	equal(t, files(dir), "dir empty fifo link other")
}

func TestOnlyUsersCount(t *testing.T) {
	name, s := newSegment(t, 1<<20)
	dir := filepath.Dir(name)
	newQueue(t, s, "q", "hello")
	env.OK(t, s.Close())

	pop := start(t, command(t, "pop", name, "q"))
	pop.line()
	equal(t, *list(t, "ls", dir)["jobs"].Attached, 1)
	env.OK(t, pop.Process.Signal(syscall.SIGSTOP))
	contains(t, casement(t, statusBusy, "rm", name).errors, "casement pop")
	pop.endBy(t, syscall.SIGKILL)
	equal(t, *list(t, "ls", dir)["jobs"].Attached, 0)

	env.OK(t, look(name, func(*segment.Segment) error {
		equal(t, *list(t, "ls", dir)["jobs"].Attached, 0)
		contains(t, casement(t, statusOK, "stat", name).out, "Nobody is attached")
		casement(t, statusOK, "check", name)
		casement(t, statusOK, "rm", name)
		return nil
	}))
}

// What needs the real /dev/shm gets one of its own.
func TestSharedDir(t *testing.T) {
	name, s := newSegment(t, 1<<20)
	newQueue(t, s, "todo", "hello")
	env.OK(t, s.Close())
	private := &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
	const mount = "mount -t tmpfs tmpfs /dev/shm"
	probe := process(t, "sh", "-c", mount)
	probe.SysProcAttr = private
	if err := probe.Run(); err != nil {
		env.Lacks(t, "the right to mount", err)
	}
	cmd := process(t, "sh", "-ec", mount+`
		cp "$0" /dev/shm/jobs; cp "$0" '/dev/shm/jobs$(x)'; echo > /dev/shm/junk
		"$CASEMENT" __complete stat j
		"$CASEMENT" __complete rm jobs ""
		"$CASEMENT" pop -n 1 /jobs todo
		"$CASEMENT" ls | cut -d " " -f 1
		"$CASEMENT" prune --remove | wc -l
		ls /dev/shm`, name)
	cmd.SysProcAttr = private
	equal(t, finish(t, statusOK, cmd).out, "jobs\n:4\n:4\nhello\nNAME\njobs\njobs$(x)\n3\njunk\n")
}
