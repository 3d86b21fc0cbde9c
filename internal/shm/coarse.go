package shm

import "sync/atomic"

// CoarseClock is a process-local copy of Now, for paths that have no time to read the wall clock.
// Under the build tag sim it stays zero.
type CoarseClock struct{ latest atomic.Uint64 }

// Update reads the wall clock.
func (c *CoarseClock) Update() {
	if !Simulated {
		c.latest.Store(uint64(Now()))
	}
}

// Now returns the time of the last Update.
func (c *CoarseClock) Now() Instant { return Instant(c.latest.Load()) }
