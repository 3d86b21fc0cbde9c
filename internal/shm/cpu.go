package shm

import "unsafe"

// Pause spins for n short units, each some tens of nanoseconds, touching no memory.
func Pause(n int) {
	if Simulated {
		Step(Yield)
	} else if n > 0 {
		pause(n)
	}
}

// Prefetch asks for the cache lines of n bytes at off, if m has them, in order to read them.
func (m Memory) Prefetch(off Offset, n Size) {
	if Size(off)+n <= m.size {
		prefetch(unsafe.Add(m.base, off), n)
	}
}
