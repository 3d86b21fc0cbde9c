package shm

import "unsafe"

// Fence is a full memory barrier.
func Fence() {
	step(Barrier, nil)
	fence()
}

// Spin spins for n short units, each some tens of nanoseconds, touching no memory.
func Spin(n int) {
	if Simulated {
		Step(Yield)
	} else if n > 0 {
		spin(n)
	}
}

// Prefetch asks for the cache lines of n bytes at off, in order to read them. It ignores a range outside m.
func (m Memory) Prefetch(off Offset, n Size) {
	if Size(off)+n <= m.size {
		prefetch(unsafe.Add(m.base, off), n)
	}
}

// PrefetchToWrite asks for the word's cache line, in order to change it.
func (w *Word[T]) PrefetchToWrite() { prefetchToWrite(unsafe.Pointer(w), WordSize) }
