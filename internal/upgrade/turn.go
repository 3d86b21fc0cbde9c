package upgrade

// One process at a time upgrades a file or copies it. It holds a lock beyond the peers' bytes,
// which the kernel drops at its death. While it runs it makes the lock longer now and then. So a waiting
// process can tell a long upgrade from a stopped upgrade, without any write to the file.

import (
	"fmt"
	"time"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/sys"
)

// turnBytes is the bytes over which that lock may grow. They do not adjoin the peers', or the kernel would merge the locks.
var turnBytes = sys.Extent{At: endOfPeerID + 1, Size: 1 << 60}

const (
	pollEvery = 5 * time.Millisecond
	beatEvery = 100 * time.Millisecond
)

// patience is how many polls in a row may find no progress: about five seconds' worth.
const patience = 1000*shm.Normal + 4*shm.Tiny

// inTurn waits until nobody else works on a file, and runs work on its header. It does nothing
// if the file awaits no upgrade, or no longer awaits one. It turns damage into an error.
func inTurn(file *sys.File, work func(header) error) error {
	isOurs, err := awaitTurn(file)
	if !isOurs {
		return err
	}
	defer func() { _ = file.Unlock(turnBytes) }()
	defer showProgress(file)()
	h, err := readHeader(file, 0)
	if err != nil || !h.awaitsUpgrade() {
		return err
	}
	return guarded(func() error { return work(h) })
}

func awaitTurn(file *sys.File) (isOurs bool, err error) {
	var last sys.Extent
	for idlePolls := 0; idlePolls < patience; idlePolls++ {
		h, err := readHeader(file, 0)
		if err != nil || !h.awaitsUpgrade() {
			return false, err
		}
		if isOurs, err := file.TryLock(sys.Extent{At: turnBytes.At, Size: 1}); isOurs || err != nil {
			return isOurs, err
		}
		if held, _, _ := file.FindLock(turnBytes); held != last {
			last, idlePolls = held, 0
		}
		if shm.Simulated {
			shm.Step(shm.Yield)
		} else {
			time.Sleep(pollEvery)
		}
	}
	return false, fmt.Errorf("%w: another process is upgrading or copying it, and makes no progress, as if stopped", fault.ErrBusy)
}

// showProgress makes the lock grow, until the function returned is called. It needs a goroutine,
// since one step, such as a sync, may outlast the patience of the waiting processes.
func showProgress(file *sys.File) (stop func()) {
	if shm.Simulated {
		return func() {}
	}
	stopped := make(chan struct{})
	go func() {
		beats := time.NewTicker(beatEvery)
		defer beats.Stop()
		for lock := (sys.Extent{At: turnBytes.At, Size: 2}); ; lock.Size++ {
			select {
			case <-stopped:
				return
			case <-beats.C:
				_, _ = file.TryLock(lock)
			}
		}
	}()
	return func() { stopped <- struct{}{} }
}

var errFault error = fault.Damage("a part of the file cannot be read or written: it has no storage, or has been cut off")

// guarded runs f, and turns damage and memory faults into errors.
func guarded(f func() error) (err error) {
	defer fault.Catch(&err)
	if !shm.Speculate(func() { err = f() }) {
		return errFault
	}
	return err
}
