//go:build linux && amd64 && !sim

package shm

import (
	"syscall"
	"time"
)

// HasCome reports whether t is at most Now. On this platform gettimeofday reads the wall clock, to the microsecond, in
// half of the time that time.Now takes. That reading suffices for a t which is over a microsecond away.
func (t Instant) HasCome() bool {
	var coarse syscall.Timeval
	if !mayBeFake.Load() && syscall.Gettimeofday(&coarse) == nil && int64(t)-coarse.Nano() > int64(time.Microsecond) {
		return false
	}
	return t <= Now()
}
