//go:build !sim

package crash_test

// A child that sees another boot number stands for a process after a reboot, or in a container that has its own.

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/segment"
)

func seeAnotherBoot(segmentPath string) {
	id := segmentPath + ".boot"
	env.Check(os.WriteFile(id, []byte("another boot\n"), 0o600))
	env.Check(unix.Mount(id, "/proc/sys/kernel/random/boot_id", "", unix.MS_BIND, ""))
}

// rebooted opens a segment from several goroutines, and says what came of that.
var rebooted = env.NewRole("rebooted", func(args []string) {
	seeAnotherBoot(args[0])
	var logged env.Log
	err := env.Together(4, func(int) error { return env.Err(segment.Open(args[0], segment.WithLogger(logged.Logger()))) })()
	switch {
	case errors.Is(err, segment.ErrCorrupt):
		env.Is(env.Panicking{}, err, segment.ErrCorrupt, "machine last stopped")
		env.Say("refused")
	case err != nil:
		panic(err)
	case logged.Count("structure is sound") > 0:
		env.Say("checked")
	default:
		env.Say("trusted")
	}
})

func TestFileInUseAtAPowerFailureIsCheckedAfterTheBoot(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "segment")
	s := testseg.Keep(t, env.Must(segment.Create(path, env.MiB)))
	early := env.Must(os.ReadFile(path))
	for n := range uint64(10_000) {
		env.OK(t, numbers(s).TryPush(n))
	}
	env.OK(t, env.Must(segment.Open(path)).Close()) // which is not the last to close it
	whole := env.StableImage(func() ([]byte, error) { return os.ReadFile(path) })
	torn := bytes.Clone(whole)
	copy(torn[env.MiB/8:], early[env.MiB/8:]) // the later pages never reached the disk
	expect := func(path, want string) {
		t.Helper()
		startUnshared(t, rebooted, path).Expect(want).Wait()
	}
	for name, contents := range map[string][]byte{"whole": whole, "torn": torn} {
		env.OK(t, os.WriteFile(filepath.Join(dir, name), contents, 0o600))
	}

	expect(filepath.Join(dir, "whole"), "checked")
	expect(filepath.Join(dir, "whole"), "trusted")
	expect(filepath.Join(dir, "torn"), "refused")
	expect(filepath.Join(dir, "torn"), "refused")

	env.OK(t, s.Close())
	env.Eventually(t, "it is unmapped", func() bool { return s.Base() == nil })
	expect(path, "trusted")
}

var rebootedLocker = env.NewRole("rebooted-locker", func(args []string) {
	seeAnotherBoot(args[0])
	s := env.Must(segment.Open(args[0]))
	_, ownerDied, err := theMutex(s).TryLock(s)
	env.Require(ownerDied, "it has the ID of the mutex's dead owner, or failed with %v", err)
})

func TestPeerIDsAreNotGivenAgainAfterAPowerFailure(t *testing.T) {
	const slotsAt, serialAt, slotSize = 36864, 144, 48
	path := filepath.Join(t.TempDir(), "segment")
	s := testseg.Keep(t, env.Must(segment.Create(path, env.MiB)))
	early := env.Must(os.ReadFile(path))
	late := testseg.Keep(t, env.Must(segment.Open(path)))
	env.Must(theMutex(late).Lock(forever, late))
	torn := env.StableImage(func() ([]byte, error) { return os.ReadFile(path) })
	env.OK(t, errors.Join(late.Close(), s.Close()))
	copy(torn[serialAt:][:8], early[serialAt:]) // the disk has the mutex, and no other trace of its owner
	copy(torn[slotsAt:][:2*slotSize], early[slotsAt:])
	env.OK(t, os.WriteFile(path+"-torn", torn, 0o600))
	startUnshared(t, rebootedLocker, path+"-torn").Wait()
}

func TestContainerWithABootNumberOfItsOwnChecksNothing(t *testing.T) {
	path := filepath.Join(t.TempDir(), "segment")
	testseg.Keep(t, env.Must(segment.Create(path, env.MiB)))
	startUnshared(t, rebooted, path).Expect("trusted").Wait()
}

func TestLastToCloseSyncs(t *testing.T) {
	path := filepath.Join(t.TempDir(), "segment")
	s := env.Must(segment.Create(path, 16*env.MiB))
	f := env.Must(s.File())
	defer f.Close()
	dirtyPages := func() uint64 {
		var pages unix.Cachestat_t
		if err := unix.Cachestat(uint(f.Fd()), &unix.CachestatRange{Off: 64 * env.KiB}, &pages, 0); err != nil {
			env.Lacks(t, "a kernel that counts a file's dirty pages", err)
		}
		return pages.Dirty
	}
	var disk unix.Statfs_t
	env.OK(t, unix.Fstatfs(int(f.Fd()), &disk))
	if disk.Type == unix.TMPFS_MAGIC || disk.Type == unix.OVERLAYFS_SUPER_MAGIC {
		env.Lacks(t, "a temporary directory straight on a disk", errors.ErrUnsupported)
	}
	env.Eventually(t, "some pages are dirty", func() bool { // the kernel may write them back at any time
		for n := range uint64(10_000) {
			env.OK(t, numbers(s).TryPush(n))
		}
		return dirtyPages() > 0
	})
	env.OK(t, s.Close())
	env.Eventually(t, "it is unmapped", func() bool { return s.Base() == nil })
	env.Equal(t, "dirty pages", dirtyPages(), 0)
}
