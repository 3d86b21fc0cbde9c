//go:build !sim

package main

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/offptr"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/hashmap"
)

func TestBackupAndRestore(t *testing.T) {
	name, s := newSegment(t, 1<<20)
	newQueue(t, s, "todo", "first", "second")
	dir := t.TempDir()
	file, link, restored, grown := dir+"/backup", dir+"/link", dir+"/restored", dir+"/grown"
	env.Equal(t, "the output", casement(t, statusOK, "backup", name, file), result{})
	equal(t, env.Must(os.Stat(file)).Mode(), 0o600)
	env.Equal(t, "the output", casement(t, statusOK, "restore", restored, file), result{})
	equal(t, casement(t, statusOK, "pop", restored, "todo", "-n", "2").out, "first\nsecond\n")
	contains(t, casement(t, statusFailed, "restore", restored, file).errors, "exists", "another name")

	finish(t, statusOK, process(t, "sh", "-c", `"$CASEMENT" backup "$1" | "$CASEMENT" restore "$2" - --size 64GiB --mode 660`, "sh", name, grown))
	contains(t, casement(t, statusOK, "stat", "--json", grown).out, `"size":68719476736`, `"len":2`)
	equal(t, env.Must(os.Stat(grown)).Mode(), 0o660)

	env.OK(t, os.Symlink(file, link))
	env.OK(t, os.Chmod(file, 0o640))
	casement(t, statusOK, "backup", grown, link)
	equal(t, env.Must(os.Lstat(file)).Mode(), 0o640)
	contains(t, casement(t, statusFailed, "restore", dir+"/small", file, "--size", "2MiB").errors, "cannot shrink")
	contains(t, casement(t, statusUsage, "restore", dir+"/small", file, "--size", "much").errors, "--size")
	contains(t, casement(t, statusUsage, "restore", dir+"/small", file, "--mode", "1777").errors, "--mode")
	contains(t, casement(t, statusMissing, "restore", dir+"/small", dir+"/none").errors, "none")
	contains(t, casement(t, statusCorrupt, "restore", dir+"/small", name).errors, "not a backup")
	contains(t, feed(t, statusCorrupt, string(env.Must(os.ReadFile(file))[:5000]), "restore", dir+"/small").errors, "cut short")
	equal(t, files(dir), "backup grown link restored")
}

func TestABackupKeepsItsFilesOwner(t *testing.T) {
	name, _ := newSegment(t, 1<<20)
	file := filepath.Join(t.TempDir(), "backup")
	casement(t, statusOK, "backup", name, file)
	owner := func() [2]uint32 {
		var stat unix.Stat_t
		env.OK(t, unix.Stat(file, &stat))
		return [2]uint32{stat.Uid, stat.Gid}
	}
	_ = os.Chown(file, 1234, 5678) // which only root may
	earlier := owner()
	casement(t, statusOK, "backup", name, file)
	equal(t, owner(), earlier)
}

func TestAFailedBackupHarmsNoFile(t *testing.T) {
	name, s := newSegment(t, 8<<20)
	file := filepath.Join(t.TempDir(), "backup")
	casement(t, statusOK, "backup", name, file)
	earlier := env.Must(os.ReadFile(file))
	env.Must(offptr.MakeSlice[byte](s, 4<<20))

	casement(t, statusMissing, "backup", name+"-none", file)
	limited := process(t, "sh", "-c", `ulimit -f 1024; exec "$CASEMENT" backup "$1" "$2"`, "sh", name, file)
	contains(t, finish(t, statusFailed, limited).errors, "file too large")
	equal(t, bytes.Equal(env.Must(os.ReadFile(file)), earlier), true)
	equal(t, files(filepath.Dir(file)), "backup")

	contains(t, casement(t, statusFailed, "backup", name, name).errors, "is not a backup")
	contains(t, casement(t, statusFailed, "backup", name, filepath.Dir(file)).errors, "is a directory")
	contains(t, casement(t, statusMissing, "backup", name, file+"-none/backup").errors, "does not exist")
	contains(t, casement(t, statusFailed, "backup", name, "/dev/full").errors, "no space left")
	contains(t, finish(t, statusFailed, process(t, "sh", "-c", `"$CASEMENT" backup "$1" >&-`, "sh", name)).errors, "closed")
	casement(t, statusOK, "check", name)
}

func TestABackupOfADamagedSegmentReplacesNoGoodOne(t *testing.T) {
	name, s := newSegment(t, 1<<20)
	env.OK(t, env.Must(hashmap.Open[string, int](s, "index")).Store("a needle", 1))
	env.OK(t, s.Close())
	file := filepath.Join(t.TempDir(), "backup")
	casement(t, statusOK, "backup", name, file)
	good := env.Must(os.ReadFile(file))
	patch(t, name, int64(bytes.Index(env.Must(os.ReadFile(name)), []byte("a needle"))), 'A')

	contains(t, casement(t, statusCorrupt, "backup", name, file).errors, `map "index"`, "--no-check")
	equal(t, bytes.Equal(env.Must(os.ReadFile(file)), good), true)
	equal(t, files(filepath.Dir(file)), "backup")
	contains(t, casement(t, statusCorrupt, "backup", name).errors, `map "index"`)

	casement(t, statusOK, "backup", "--no-check", name, file)
	contains(t, string(env.Must(os.ReadFile(file))), "A needle")
	contains(t, casement(t, statusOK, "backup", "--no-check", name).out, "A needle")
}

func TestABackupOfABusySegmentPassesItsCheck(t *testing.T) {
	name, s := newSegment(t, 16<<20)
	m := env.Must(hashmap.Open[int, int](s, "m"))
	var done atomic.Bool
	var writer sync.WaitGroup
	defer writer.Wait()
	defer done.Store(true)
	writer.Go(func() {
		for i := 0; !done.Load(); i++ {
			env.Check(m.Store(i%10000, i))
		}
	})
	casement(t, statusOK, "backup", name, name+".backup")
	casement(t, statusOK, "backup", name)
}

func TestBackupToAPipeThatCloses(t *testing.T) {
	name, s := newSegment(t, 8<<20)
	env.Must(offptr.MakeSlice[byte](s, 4<<20))
	cmd, errors := command(t, "backup", name), new(bytes.Buffer)
	cmd.Stderr = errors
	r := start(t, cmd)
	env.Must(r.out.ReadByte())
	env.Eventually(t, "it has detached, though it cannot finish", func() bool { return len(env.Must(s.Stats()).Peers) == 1 })
	env.OK(t, r.pipe.Close())
	equal(t, r.wait().ExitStatus(), 128+int(syscall.SIGPIPE))
	contains(t, errors.String(), "writing the backup", "broken pipe")
}

func TestBackupOnATerminal(t *testing.T) {
	name, _ := newSegment(t, 1<<20)
	contains(t, onTerminal(t, statusUsage, "backup", name), "not written to a terminal")

	master := env.Must(os.OpenFile("/dev/ptmx", os.O_RDWR|syscall.O_NOCTTY, 0))
	defer master.Close()
	env.OK(t, unix.IoctlSetPointerInt(int(master.Fd()), unix.TIOCSPTLCK, 0))
	terminal := env.Must(os.OpenFile(fmt.Sprint("/dev/pts/", env.Must(unix.IoctlGetUint32(int(master.Fd()), unix.TIOCGPTN))), os.O_RDWR|syscall.O_NOCTTY, 0))
	for _, args := range [][]string{{"backup", name, name + ".backup"}, {"restore", name + ".new", name + ".backup"}} {
		cmd := command(t, args...)
		cmd.Stderr = terminal
		env.OK(t, cmd.Run())
	}
	typed := command(t, "restore", name+".typed")
	typed.Stdin = terminal
	contains(t, finish(t, statusUsage, typed).errors, "not read from a terminal")
	env.OK(t, terminal.Close())
	var screen bytes.Buffer
	_, _ = screen.ReadFrom(master) // it ends with EIO
	whole := size(env.Must(os.Stat(name + ".backup")).Size())
	done := fmt.Sprintf(": %s of %s (100%%)", whole, whole)
	contains(t, screen.String(), name+done, name+".new"+done)
}

func TestBackupDoesNotUpgrade(t *testing.T) {
	path := stored(t, "release2")
	before := env.Must(os.ReadFile(path))
	backup := casement(t, statusOK, "backup", path).out
	equal(t, bytes.Equal(env.Must(os.ReadFile(path)), before), true)
	feed(t, statusOK, backup, "restore", path+".new")
	s := env.Must(segment.Open(path + ".new"))
	defer s.Close()
	env.OK(t, s.Check())
	contains(t, casement(t, statusOK, "get", path+".new", "snapshots", "all").out, "in place")
}
