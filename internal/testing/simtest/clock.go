//go:build sim

package simtest

import (
	"fmt"
	"time"

	"github.com/casement/casement/internal/shm"
)

// MoveClock is an op that moves the wall clock, back if d is negative. The model does not see
// it: a call's [Result] bounds the time during that call. A model that keeps the time in its
// state calls [Client.MoveClock] inside a [Client.Call] instead.
func MoveClock[H any, S comparable](d time.Duration) Op[H, S] {
	return func(c *Client[H, S]) {
		c.must(fmt.Sprint("the clock moves by ", d), func() error {
			c.MoveClock(d)
			return nil
		})
	}
}

// MoveClock moves the wall clock of all clients, in one step. Each trial starts at sim.Epoch.
func (c *Client[H, S]) MoveClock(d time.Duration) {
	c.trial.world.MoveClock(d)
	for _, other := range c.trial.clients {
		if e := other.current; e != nil {
			e.Earliest, e.Latest = min(e.Earliest, shm.Clock), max(e.Latest, shm.Clock)
		}
	}
}
