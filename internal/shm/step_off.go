//go:build !sim

package shm

// Simulated reports whether the build tag sim is set.
const Simulated = false

// Tiny is Simulated as a number, for constants.
const Tiny = 0

func step(Op, *uint64) {}
