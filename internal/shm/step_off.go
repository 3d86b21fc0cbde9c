//go:build !sim

package shm

// Simulated reports whether the build tag sim is set.
const Simulated = false

// Normal and Tiny do for a constant what Tuned does for a value: it is written
// as normal*Normal + tiny*Tiny.
const (
	Normal = 1
	Tiny   = 0
)

func step(Op, *uint64) {}

func stepToCopy(_, _ []byte) {}

func now() Instant { return wallClock() }
