//go:build !sim

package compat_test

// testdata/release3.backup.gz is a backup of the second sample's contents, with a semaphore whose permit is held. Like
// the stored segments it is never rewritten, and every release must restore it.

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"testing"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/sync"
)

func checkBackup(t *testing.T, backup []byte) {
	for _, size := range []int64{0, 24 * env.MiB} {
		path := filepath.Join(t.TempDir(), "restored")
		s, err := segment.Restore(path, size, bytes.NewReader(backup))
		env.OK(t, err)
		leader := env.Must(sync.OpenSemaphore(s, "leader", 0))
		env.Equal(t, "the permit is free", env.Must(leader.TryAcquire()) != nil, true)
		env.OK(t, errors.Join(leader.Close(), sync.RemoveSemaphore(s, "leader"), s.Close()))
		checkAdded(t, env.Must(os.ReadFile(path)))
	}
}

func TestBackupSample(t *testing.T) { checkBackup(t, readSample("testdata/release3.backup.gz")) }

// If this passes and TestBackupSample fails, a format has changed.
func TestBackupOfThisRelease(t *testing.T) {
	backup := buildAdded(t, func(s *segment.Segment, _ string) []byte {
		env.Must(env.Must(sync.OpenSemaphore(s, "leader", 1)).Acquire(t.Context()))
		var backup bytes.Buffer
		env.OK(t, s.Backup(t.Context(), &backup))
		return backup.Bytes()
	})
	checkBackup(t, backup)
	storeSample(t, backup)
}
