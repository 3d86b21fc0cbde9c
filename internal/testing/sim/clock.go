//go:build sim

package sim

import (
	"time"

	"github.com/casement/casement/internal/shm"
)

// Epoch is what shm.Now returns at the start of each run: a whole hour in 2027.
const Epoch = shm.Instant(500_000 * time.Hour)

// clockWord is the word that steps on the clock name, so that a sweep orders them as any others.
var clockWord = (*uint64)(&shm.Clock)

// MoveClock moves the wall clock of all peers, back if d is negative. It is one step, and
// wakes nobody. Nothing else moves the clock, not even a sleep.
func (w *World) MoveClock(d time.Duration) {
	w.step(shm.Write, clockWord)
	shm.Clock = shm.Clock.Add(d)
}
