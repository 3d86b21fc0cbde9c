package shm

import (
	"sync/atomic"
	"time"
)

// Instant is a time on the wall clock, in nanoseconds since 1970. The wall clock is the only clock that processes share
// across containers and restarts. It may be set back.
type Instant uint64

// latest is the last Instant, in the year 2262.
const latest Instant = 1<<63 - 1

// Now returns the time for expiry and delays. Under the build tag sim it is a step, and
// only the test moves the clock.
func Now() Instant { return now() }

// mayBeFake says that some goroutine's clock may not be the system's.
var mayBeFake atomic.Bool

// AllowFakeClocks makes this process read all later times from package time, whose clock a
// testing/synctest bubble fakes.
func AllowFakeClocks() {
	if !mayBeFake.Load() {
		mayBeFake.Store(true)
	}
}

// Add returns the time d after t. It does not wrap: the result lies between 1970 and 2262.
func (t Instant) Add(d time.Duration) Instant {
	t = min(t, latest)
	if d < 0 {
		return t - min(t, Instant(-d))
	}
	return min(t+Instant(d), latest)
}

// Sub returns the time from u to t.
func (t Instant) Sub(u Instant) time.Duration {
	return time.Duration(min(t, latest)) - time.Duration(min(u, latest))
}
