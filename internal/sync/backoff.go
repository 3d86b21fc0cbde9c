package sync

import (
	"sync/atomic"
	"time"
)

// A yieldBackoff suspends one kind of yield after two slow yields close together. A single slow yield may be an
// accident. Goroutines update it without a lock, and a lost update only changes when the next yield is tried.
type yieldBackoff struct {
	slow time.Duration // a yield that takes this long has given away a time slice

	wariness   atomic.Int32 // how many more quick yields it takes to forget a slow yield
	suspension atomic.Int64 // the last suspension, as a time.Duration; zero once it is forgotten
	resumeAt   atomic.Int64 // an uptime
}

// A suspension grows with each slow yield that follows a suspension, until trying again wastes under 1% of the time.
const (
	quickToForget     = 32
	firstSuspension   = 64 // in units of yieldBackoff.slow
	longestSuspension = 1024
	suspensionGrowth  = 8
)

func (b *yieldBackoff) allows(t uptime) bool { return t >= uptime(b.resumeAt.Load()) }

func (b *yieldBackoff) isWary() bool { return b.wariness.Load() > 0 }

// record notes how long a yield that began at t has taken.
func (b *yieldBackoff) record(t uptime, took time.Duration) {
	switch {
	case took < b.slow:
		if b.isWary() {
			b.wariness.Add(-1)
		}
	case !b.allows(t): // the same delay has hit another goroutine, which was first
	case b.wariness.Swap(quickToForget) <= 0:
		b.suspension.Store(0)
	default:
		grown := suspensionGrowth * time.Duration(b.suspension.Load())
		suspension := min(max(grown, firstSuspension*b.slow), longestSuspension*b.slow)
		b.suspension.Store(int64(suspension))
		b.resumeAt.Store(int64(t + took + suspension))
	}
}
