//go:build !sim

package sys

import (
	"math"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/casement/casement/internal/fault"
	env "github.com/casement/casement/internal/testing/testenv"
)

func TestOneMachineAtATimeClaimsAFile(t *testing.T) {
	const here = 1 << 40
	file := env.Must(CreateAnonymous())
	defer file.Close()
	lockFor := func(boot uint64) (*File, error) {
		f := env.Must(OpenInherited(file.Descriptor()))
		return f, f.lockForMachine(boot)
	}
	first, second := env.Must(lockFor(here)), env.Must(lockFor(here))
	env.OK(t, first.Close())
	for _, elsewhere := range []uint64{1, math.MaxUint64} {
		f, err := lockFor(elsewhere)
		env.Is(t, err, fault.ErrBusy, "another machine")
		env.OK(t, f.Close())
	}
	env.OK(t, second.Close())
	env.OK(t, env.Must(lockFor(1)).Close())
}

func TestAnotherDescriptionOfTheSameFileIsNotOurs(t *testing.T) {
	first := env.Must(CreateAnonymous())
	second := env.Must(OpenInherited(first.Descriptor()))
	defer second.Close()
	env.OK(t, first.Truncate(env.MiB))
	env.Must(first.Data(Extent{0, env.MiB}))
	env.OK(t, first.Verify())
	env.OK(t, unix.Dup3(second.fd, first.fd, unix.O_CLOEXEC))
	env.Is(t, first.Close(), unix.EBADF)
	env.OK(t, unix.Close(first.fd))
}
