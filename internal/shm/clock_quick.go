//go:build linux && amd64 && !sim

package shm

import (
	"syscall"
	"time"
)

// HasCome reports whether t is at most Now. Here Go can read the wall clock alone, to the microsecond,
// in half of the time that time.Now takes. That settles it for a t which is still some way off.
func (t Instant) HasCome() bool {
	var coarse syscall.Timeval
	if !mayBeFake.Load() && syscall.Gettimeofday(&coarse) == nil && int64(t)-coarse.Nano() > int64(time.Microsecond) {
		return false
	}
	return t <= Now()
}
