//go:build !sim

package segment

import (
	"bytes"
	"testing"

	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/sys"
	env "github.com/casement/casement/internal/testing/testenv"
)

// A disk that says "closed" of a file in use would spare it the check after a power failure.
func TestARestoredFileIsSyncedAsInUse(t *testing.T) {
	s := env.Must(Anonymous(env.MiB, Config{}))
	defer s.Release()
	defer s.Close()
	var backup bytes.Buffer
	env.OK(t, s.Backup(t.Context(), &backup))

	file := env.Must(sys.CreateAnonymous())
	defer file.Close()
	env.OK(t, restoreFile(file, 0, &backup, 0o600))
	mem := env.Must(file.Map(0, rootSize))
	u := shm.At[usage](mem, usageAt)
	env.Equal(t, "it is in use before anybody has joined it", u.state.Load() == inUse && !u.isFromAnotherBoot(), true)
	env.OK(t, sys.Unmap(mem))
}
