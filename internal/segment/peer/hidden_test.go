//go:build !sim

package peer

import (
	"sync/atomic"
	"testing"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/sys"
	env "github.com/casement/casement/internal/testing/testenv"
)

// Two files stand for two sandboxes, which share the registry's memory and not their locks.
func TestRunningPeerInAnotherSandboxIsNotTakenForDead(t *testing.T) {
	var header Header
	slots, here, there := make([]Slot, 4), env.Must(sys.CreateAnonymous()), env.Must(sys.CreateAnonymous())
	defer here.Close()
	defer there.Close()
	hidden, _, err := Join(&header, slots, there, "hidden")
	env.OK(t, err)
	hidden.changeStatus(func(s status) status { return s ^ 2<<scopeShift })
	var isStopped atomic.Bool
	stopped := env.Go(func() error {
		env.Eventually(env.Panicking{}, "it is stopped", func() bool {
			hidden.Pulse()
			return isStopped.Load()
		})
		return nil
	})
	_, _, err = Join(&header, slots, here, "newcomer")
	env.Is(t, err, fault.ErrBusy, `"hidden"`, "gVisor")
	env.Equal(t, "slots ever taken", hidden.Peak(), 1)

	isStopped.Store(true)
	env.OK(t, stopped())
	_, _, err = Join(&header, slots, here, "newcomer")
	env.OK(t, err)
}
