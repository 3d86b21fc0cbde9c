//go:build amd64 || arm64

package shm

import "unsafe"

func fence()

func spin(n int)

//go:noescape
func prefetch(p unsafe.Pointer, n Size)

//go:noescape
func prefetchToWrite(p unsafe.Pointer, n Size)
