package window

import (
	"fmt"

	"github.com/casement/casement/window/internal/message"
)

// Errors to look for with [errors.Is]. The errors of package segment occur too: above all
// ErrClosed, ErrNoSpace and ErrNotSymmetric.
var (
	// ErrRankDied says that a call needs a rank which has died or closed its group.
	// The error's text gives that rank's number in the whole job.
	ErrRankDied = errRankDied()
	// ErrMismatch says that ranks made different collective calls at the same
	// point. Each of those calls fails, and the group can go on.
	ErrMismatch = errMismatch()
	// ErrRange says that a rank, size or displacement is out of bounds.
	ErrRange = errRange()
	// ErrMisaligned says that a word or a typed view does not lie where it must.
	ErrMisaligned = errMisaligned()
	// ErrFreed says that a window was used after Free.
	ErrFreed = errFreed()
	// ErrNotLocked says that a rank tried to release a lock that it does not hold.
	ErrNotLocked = errNotLocked()
)

// As in io/fs, these keep an internal name out of the documentation.
func errRankDied() error   { return message.ErrRankDied }
func errMismatch() error   { return message.ErrMismatch }
func errRange() error      { return message.ErrRange }
func errMisaligned() error { return message.ErrMisaligned }
func errFreed() error      { return message.ErrFreed }
func errNotLocked() error  { return message.ErrNotLocked }

func wrap(call string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("window: %s: %w", call, err)
}
