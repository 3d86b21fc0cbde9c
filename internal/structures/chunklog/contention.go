package chunklog

import (
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/sys"
)

// Contention is what a caller remembers of the races that it has lost at one end of a log.
type Contention struct {
	losses int // in a row, each soon after the loss before
	lastAt Sequence
}

// BackOff follows a lost CAS at this place in the log. The loser stays away, so that the winner
// gets a run on a warm cache line. A caller that keeps losing yields its core, which a process at
// the log's other end would use better.
func (c *Contention) BackOff(at Sequence) {
	const away = 64 // units of shm.Spin
	const soon, lossesPerYield = 512, 8
	if at-c.lastAt > soon {
		c.losses = 0
	}
	c.lastAt = at
	c.losses++
	if c.losses%lossesPerYield == 0 && !shm.Simulated {
		sys.Yield()
	}
	shm.Spin(away)
}
