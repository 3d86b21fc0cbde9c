//go:build !linux || !amd64 || sim

package shm

// HasCome reports whether t is at most Now.
func (t Instant) HasCome() bool { return t <= Now() }
