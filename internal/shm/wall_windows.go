//go:build !sim

package shm

import (
	"sync/atomic"
	"time"
)

var lastReading atomic.Int64

// wallClock adds a nanosecond for each reading within one step of Windows's clock, which lasts for up to 16 ms. So the
// shortest delay has passed by the next call, as on other systems. The times of a fake clock, which have no monotonic
// part, are returned unchanged.
func wallClock() Instant {
	t := time.Now()
	wall := t.UnixNano()
	if t == t.Round(0) { //nolint:staticcheck // only == compares that part
		return Instant(wall)
	}
	for {
		last, reading := lastReading.Load(), wall
		if wall <= last && last-wall < int64(time.Second) { // or else the clock has been set back
			reading = last + 1
		}
		if lastReading.CompareAndSwap(last, reading) {
			return Instant(reading)
		}
	}
}
