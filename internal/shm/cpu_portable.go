//go:build !amd64 && !arm64

package shm

import (
	"sync/atomic"
	"unsafe"
)

func fence() {
	var own atomic.Uint32
	own.Swap(0) // on riscv64 this is the barrier: AMOSWAP.AQRL
	own.Load()  // on ppc64le this is: it begins with SYNC, and a swap only with LWSYNC
}

func pause(n int) {
	const turnsPerUnit = 32
	for range n * turnsPerUnit { // the compiler keeps an empty loop
	}
}

func prefetch(unsafe.Pointer, Size) {}

func prefetchToWrite(unsafe.Pointer, Size) {}
