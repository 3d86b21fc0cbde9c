//go:build !sim

package sys_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/sys"
	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testenv/futex"
)

const fileSize = 4 * env.MiB

func keep(t *testing.T, f *sys.File) *sys.File {
	t.Cleanup(func() { _ = f.Close() })
	return f
}

func newFile(t *testing.T) *sys.File {
	f := keep(t, env.Must(sys.CreateAnonymous()))
	env.OK(t, f.Truncate(fileSize))
	return f
}

// reopen returns another description of f.
func reopen(t *testing.T, f *sys.File) *sys.File {
	shared := env.Must(f.Share("shared"))
	defer shared.Close()
	return keep(t, env.Must(sys.Reopen(shared)))
}

func mapRange(t *testing.T, f *sys.File, off shm.Offset, size shm.Size) shm.Memory {
	m := env.Must(f.MapRange(0, off, size))
	t.Cleanup(func() { env.Check(sys.Unmap(m)) })
	return m
}

func TestFileHasNoNameUntilItIsLinked(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "file")
	winner, loser := keep(t, env.Must(sys.CreateUnnamed(dir))), env.Must(sys.CreateUnnamed(dir))
	env.OK(t, winner.Truncate(3))
	env.Equal(t, "it exists", sys.Exists(path), false)
	env.OK(t, winner.Link(path))
	env.Equal(t, "it exists", sys.Exists(path), true)
	env.Is(t, loser.Link(path), fs.ErrExist)
	env.OK(t, loser.Close())

	opened := keep(t, env.Must(sys.Open(path, false)))
	env.Equal(t, "bytes read", env.Must(opened.ReadAt(make([]byte, 8), 0)), 3)
	env.OK(t, sys.Unlink(path))
	env.Equal(t, "files left", len(env.Must(os.ReadDir(dir))), 0)
}

func TestOpenRefusesAFIFOWithoutWaiting(t *testing.T) {
	path := filepath.Join(t.TempDir(), "fifo")
	env.OK(t, syscall.Mkfifo(path, 0o600))
	opened := env.Go(func() error { return env.Err(sys.Open(path, false)) })
	env.Is(t, opened(), fs.ErrInvalid, "regular")
}

func TestReopenGivesNoMoreAccess(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	env.OK(t, os.WriteFile(path, nil, 0o600))
	readOnly := env.Must(os.Open(path))
	defer readOnly.Close()
	env.Is(t, env.Err(sys.Reopen(readOnly)), fs.ErrPermission)
}

func TestLockBelongsToOneDescriptionAndOneByte(t *testing.T) {
	const at = 1 << 50 // as a peer's ID may be, far past the end
	holder := newFile(t)
	other := reopen(t, holder)
	env.OK(t, holder.SetLock(at, true))
	env.Equal(t, "locked, to another", other.Locked(at), true)
	env.Equal(t, "locked, to its holder", holder.Locked(at), false)
	env.Equal(t, "the next byte is locked", other.Locked(at+1), false)
	env.Is(t, other.SetLock(at, true), syscall.EAGAIN)
	env.OK(t, holder.SetLock(at, false))
	env.Equal(t, "locked, after it was dropped", other.Locked(at), false)

	shared := env.Must(holder.ShareLocked("shared", at))
	env.Equal(t, "locked by ShareLocked", holder.Locked(at), true)
	env.Is(t, env.Err(holder.ShareLocked("second", at)), syscall.EAGAIN)
	env.OK(t, shared.Close())
	env.Equal(t, "locked, after that is closed", holder.Locked(at), false)
}

// The peers' argument rests on this: whoever can still write is seen to be alive.
func TestLockLastsAsLongAsTheMapping(t *testing.T) {
	observer := newFile(t)
	holder := reopen(t, observer)
	m := env.Must(holder.Map(0, fileSize))
	env.OK(t, holder.SetLock(1, true))
	env.OK(t, holder.Close())
	env.Equal(t, "locked while mapped", observer.Locked(1), true)
	env.OK(t, sys.Unmap(m))
	env.Equal(t, "locked once unmapped", observer.Locked(1), false)
}

func TestLockedSaysYesInDoubt(t *testing.T) {
	f := newFile(t)
	env.OK(t, f.Close())
	env.Equal(t, "locked", f.Locked(1), true)
}

func TestCommitAndPunch(t *testing.T) {
	const size = 2*env.MiB + 64*env.KiB // more than two of Commit's pieces
	f := newFile(t)
	committed := func() int64 {
		length, committed, err := f.Size()
		env.OK(t, err)
		env.Equal(t, "length", length, fileSize)
		return committed
	}
	env.Equal(t, "committed at first", committed(), 0)
	env.OK(t, f.Commit(env.MiB, size))
	env.Equal(t, "committed", committed(), size)
	env.OK(t, f.Punch(env.MiB, size))
	env.Equal(t, "committed after Punch", committed(), 0)
}

func TestMapReplacesNoMapping(t *testing.T) {
	first := mapRange(t, newFile(t), 0, fileSize)
	first.All()[0] = 7
	env.Is(t, env.Err(newFile(t).Map(uintptr(first.Base()), fileSize)), syscall.EEXIST)
	env.Equal(t, "the first mapping's byte", first.All()[0], 7)
}

func TestRangeIsSharedUntilItIsBlanked(t *testing.T) {
	f := newFile(t)
	whole, part := mapRange(t, f, 0, fileSize).All(), mapRange(t, f, env.MiB, env.MiB)
	part.All()[5] = 7
	env.Equal(t, "the file's byte", whole[env.MiB+5], 7)
	env.OK(t, sys.Blank(part))
	env.Equal(t, "the blank byte", part.All()[5], 0)
	part.All()[5] = 8
	env.Equal(t, "the file's byte", whole[env.MiB+5], 7)
}

func TestFutexSleepsOnlyAtItsValue(t *testing.T) {
	word := shm.At[shm.Counter](mapRange(t, newFile(t), 0, fileSize), 0).Futex()
	env.Equal(t, "timed out at another value", sys.FutexWait(word, 1, env.Patience), false)
	env.Equal(t, "timed out at its value", sys.FutexWait(word, 0, time.Microsecond), true)
}

func TestFutexWakesOneOrAllThroughAnotherMapping(t *testing.T) {
	if testing.Short() {
		t.Skip("under an emulator, /proc/self/syscall shows the host's calls")
	}
	if _, err := futex.Sleepers(); err != nil {
		env.Lacks(t, "/proc/self/syscall", err)
	}
	f := newFile(t)
	word := func() *uint32 { return shm.At[shm.Counter](mapRange(t, f, 0, fileSize), 0).Futex() }
	sleepers, wakers := word(), word()
	awaitSleepers := func(n int) {
		env.Eventually(t, "the sleepers are as many as expected", func() bool { return env.Must(futex.Sleepers()) == n })
	}
	woken := env.Together(3, func(int) error {
		sys.FutexWait(sleepers, 0, 2*env.Patience)
		return nil
	})
	awaitSleepers(3)
	sys.FutexWakeOne(wakers)
	awaitSleepers(2)
	sys.FutexWake(wakers)
	env.OK(t, woken())
}
