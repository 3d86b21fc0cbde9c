//go:build !sim

package shm

import (
	"sync/atomic"
	"time"
)

var lastReading atomic.Int64

// wallClock fills in the steps of Windows's clock, which last for up to 16 ms, by a nanosecond for each reading. So the
// shortest delay has passed by the next call, as elsewhere. A fake clock, whose times have no monotonic part, is left as it is.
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
