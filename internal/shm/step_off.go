//go:build !sim

package shm

// Simulated reports whether the build tag sim is set.
const Simulated = false

func step(Op, *uint64) {}
