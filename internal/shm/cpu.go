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

// Prefetch asks for the cache line at off, if there is one, in order to read it.
func (m Memory) Prefetch(off Offset) {
	if off < m.size {
		prefetch(unsafe.Add(m.base, off))
	}
}

// Fence is a full memory barrier.
func Fence()

func pause(n int)

//go:noescape
func prefetch(p unsafe.Pointer)
