package shm

import (
	"runtime"
	"time"
)

// Stopwatch times a short wait for another goroutine that is running, during which the caller may hold a lock.
//
// In a testing/synctest bubble the clock stands still until every goroutine is blocked. A spin on the clock would never
// end there, nor would a sleep while another goroutine wants the lock. So while the clock has not moved, a Stopwatch
// yields in place of sleeping, and counts each poll and yield as stepTime. In a long sleep a yield counts for more.
type Stopwatch struct {
	start   time.Time
	counted time.Duration
}

// stepTime is roughly how long a poll or a yield takes.
const stepTime = 100 * time.Nanosecond

// StartStopwatch returns a running Stopwatch.
func StartStopwatch() Stopwatch { return Stopwatch{start: time.Now()} }

// Elapsed returns the time since the start.
func (s *Stopwatch) Elapsed() time.Duration {
	elapsed := time.Since(s.start)
	if elapsed == 0 {
		s.counted += stepTime
	}
	return max(elapsed, s.counted)
}

// Sleep lets others run for about d.
func (s *Stopwatch) Sleep(d time.Duration) {
	const mostYields = 10_000
	for step := max(stepTime, d/mostYields); d > 0 && time.Since(s.start) == 0; d -= step {
		runtime.Gosched()
		s.counted += step
	}
	time.Sleep(d)
}
