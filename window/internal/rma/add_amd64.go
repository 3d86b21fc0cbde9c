package rma

import "golang.org/x/sys/cpu"

// addVectors does as much of a sum as suits the processor's vectors, and returns how many bytes that is.
func addVectors(isFloat bool, dst, a, b []byte) (done int) {
	n := len(dst) &^ 63
	switch {
	case n == 0 || !cpu.X86.HasAVX2:
		return 0
	case isFloat:
		addFloats(&dst[0], &a[:n][0], &b[:n][0], n)
	default:
		addInts(&dst[0], &a[:n][0], &b[:n][0], n)
	}
	return n
}

//go:noescape
func addFloats(dst, a, b *byte, n int)

//go:noescape
func addInts(dst, a, b *byte, n int)
