//go:build !sim

package crash_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/offptr"
	"github.com/casement/casement/segment"
)

// TestBackupsOfTheBank backs the bank up while its tellers work, die and start again. Each backup must balance, and leak nothing.
func TestBackupsOfTheBank(t *testing.T) {
	s, records := testseg.New(t, 16*env.MiB), testseg.New(t, env.MiB)
	before := testseg.Rest(t, s).Used
	b := openBank(s, openBankLedger(records))
	b.found()
	var workers [bankWorkers]*env.Child
	start := func(i int) { workers[i] = bankWorker.Command(t, []env.Shared{s, records}, strconv.Itoa(i)).Start() }
	for i := range workers {
		start(i)
	}
	env.Eventually(t, "there are transfers", func() bool { return b.transfers() > 0 })
	for n := range max(*soakKills, env.Scale(10, 4)) {
		var backup bytes.Buffer
		book := new(bankLedger) // what the backup must hold: all that was done before it, and nothing that began after it
		for id := range book.tellers {
			book.tellers[id].transferred.done.Store(b.tellers[id].transferred.done.Load())
			book.tellers[id].plain.done.Store(b.tellers[id].plain.done.Load())
		}
		wait := env.Go(func() error { return s.Backup(env.Context(t), &backup) })
		time.Sleep(rand.N(100 * time.Millisecond))
		b.kill(n%bankWorkers, workers[n%bankWorkers].Expect("attaching"))
		start(n % bankWorkers)
		env.OK(t, wait())
		for id := range book.tellers {
			book.tellers[id].transferred.begun.Store(b.tellers[id].transferred.begun.Load())
			book.tellers[id].plain.begun.Store(b.tellers[id].plain.begun.Load())
		}

		name := testseg.Name(t)
		r := testseg.Keep(t, env.Must(segment.Restore(name, int64(n%2)*64*env.MiB, &backup)))
		testseg.Rest(t, r)
		copied := openBank(r, book)
		env.OK(t, env.Go(func() error { return survive(copied.audit) })())
		env.OK(t, copied.remove())
		env.Equal(t, "bytes in use at the end", testseg.Rest(t, r).Used, before)
		env.OK(t, errors.Join(r.Close(), segment.Remove(name)))
	}
}

var bystander = env.NewRole("bystander", func([]string) {
	testseg.Inherited(0)
	env.Say("attached")
	env.Await()
})

func TestBackupNamesAStoppedProcess(t *testing.T) {
	t.Parallel()
	s := testseg.New(t, env.MiB)
	child := bystander.Start(t, s).Expect("attached")
	child.Stop()
	env.Is(t, s.Backup(env.Context(t), io.Discard), segment.ErrBusy, fmt.Sprintf(`"bystander" (pid %d)`, child.Cmd.Process.Pid), "stopped")
	brief, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	env.Equal(t, "the error", s.Backup(brief, io.Discard), context.DeadlineExceeded)
	child.Continue()
	env.OK(t, s.Backup(env.Context(t), io.Discard))
}

var restorer = env.NewRole("restorer", func(args []string) {
	backup := env.Must(os.ReadFile(args[0]))
	env.Must(segment.Restore(args[1], 0, io.MultiReader(bytes.NewReader(backup[:len(backup)-1]), stalledReader{})))
})

type stalledReader struct{}

func (stalledReader) Read([]byte) (int, error) {
	env.Say("nearly done")
	env.Await()
	return 0, io.EOF
}

func TestAKilledRestoreMakesNothing(t *testing.T) {
	s, dir := testseg.New(t, 4*env.MiB), t.TempDir()
	env.Must(offptr.MakeSlice[byte](s, 2*env.MiB))
	file := env.Must(os.Create(filepath.Join(t.TempDir(), "backup")))
	env.OK(t, errors.Join(s.Backup(env.Context(t), file), file.Close()))
	restorer.Start(t, nil, file.Name(), filepath.Join(dir, "restored")).Expect("nearly done").Kill()
	env.Equal(t, "files made", len(env.Must(os.ReadDir(dir))), 0)
}

var restorerWithoutRoom = env.NewRole("restorer-without-room", func(args []string) {
	t, s := env.Panicking{}, env.Must(segment.Anonymous(8*env.MiB))
	env.Must(offptr.MakeSlice[byte](s, 4*env.MiB))
	var backup bytes.Buffer
	env.Check(s.Backup(context.Background(), &backup))
	mount("tmpfs", args[0], "size=2m")
	env.Is(t, env.Err(segment.Restore(filepath.Join(args[0], "restored"), 0, &backup)), segment.ErrNoSpace, "restoring 5 MiB", "file system")
	env.Equal(t, "free bytes", freeBytes(args[0]), 2*env.MiB)
	env.Is(t, s.Backup(context.Background(), env.Must(os.Create(filepath.Join(args[0], "backup")))), syscall.ENOSPC, "writing the backup")
	env.Check(s.Check())
})

func TestBackupAndRestoreOnAFullDisk(t *testing.T) {
	startUnshared(t, restorerWithoutRoom, t.TempDir()).Wait()
}

// crampedBackup backs up a segment that is too large for a copy in its cgroup.
var crampedBackup = env.NewRole("cramped-backup", func(args []string) {
	var t env.Panicking
	env.OK(t, os.WriteFile(args[0], []byte(strconv.Itoa(os.Getpid())), 0))
	s := testseg.Inherited(0)
	env.Check(os.Setenv("TMPDIR", "/dev/shm"))
	env.Is(t, s.Backup(forever, io.Discard), segment.ErrNoSpace, "TMPDIR", "cgroup")
	env.Check(os.Setenv("TMPDIR", args[1]))
	var st unix.Statfs_t
	env.Check(unix.Statfs(args[1], &st))
	if st.Type != unix.TMPFS_MAGIC {
		env.OK(t, s.Backup(forever, io.Discard))
	}
	env.Equal(t, "files left", len(env.Must(os.ReadDir(args[1]))), 0)
})

func TestBackupWithoutMemoryForItsCopy(t *testing.T) {
	if env.Race {
		t.Skip("the race detector's own memory grows with what is touched")
	}
	cgroup, s := newMemoryCgroup(t, cgroupLimit), testseg.New(t, env.GiB)
	env.Must(offptr.MakeSlice[byte](s, cgroupLimit*3/4))
	crampedBackup.Start(t, s, cgroup, t.TempDir()).Wait()
	testseg.Rest(t, s)
}
