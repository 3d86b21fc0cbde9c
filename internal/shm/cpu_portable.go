//go:build !amd64 && !arm64

package shm

import (
	"sync/atomic"
	"unsafe"
)

func fence() {
	var own atomic.Uint32
	own.Swap(0) // the barrier on riscv64: AMOSWAP.AQRL
	own.Load()  // the barrier on ppc64le: a load begins with SYNC, and a swap only with LWSYNC
}

func spin(n int) {
	const turnsPerUnit = 32
	for range n * turnsPerUnit { // the compiler keeps an empty loop
	}
}

func prefetch(unsafe.Pointer, Size) {}

func prefetchToWrite(unsafe.Pointer, Size) {}
