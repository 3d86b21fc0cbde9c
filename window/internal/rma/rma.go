// Package rma carries out one-sided operations on a rank's memory. A caller on the same node and
// the agent that serves a remote caller run this same code, which is why their atomic operations
// are atomic against each other.
package rma

import (
	"fmt"
	"runtime"
	"sync/atomic"
	"unsafe"

	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/window/internal/message"
)

// WordSize is the size and alignment of what atomic operations work on.
const WordSize = 8

// Fits reports whether n bytes at disp lie in a part of the given size.
func Fits(size, disp, n int64) bool {
	return uint64(disp) <= uint64(size) && uint64(n) <= uint64(size-disp)
}

// Check is Fits with a reason.
func Check(size, disp, n int64) error {
	if !Fits(size, disp, n) {
		return fmt.Errorf("%d bytes at displacement %d are %w: the part has %d", n, disp, message.ErrRange, size)
	}
	return nil
}

// CheckWords is Check for memory that is accessed atomically.
func CheckWords(size, disp, n int64) error {
	if err := Check(size, disp, n); err != nil {
		return err
	}
	if (disp|n)%WordSize != 0 {
		return fmt.Errorf("%d bytes at displacement %d are %w: words lie at multiples of %d",
			n, disp, message.ErrMisaligned, WordSize)
	}
	return nil
}

// Word returns the word at disp, or nil if Words would fail.
func Word(mem []byte, disp int64) *atomic.Int64 {
	if !Fits(int64(len(mem)), disp, WordSize) || disp%WordSize != 0 {
		return nil
	}
	return Aligned((*[WordSize]byte)(mem[disp:]))
}

// Words returns the words in the n bytes at disp.
func Words(mem []byte, disp, n int64) ([]atomic.Int64, error) {
	if err := CheckWords(int64(len(mem)), disp, n); err != nil || n == 0 {
		return nil, err
	}
	first := Word(mem, disp)
	if first == nil {
		return nil, fmt.Errorf("the part is %w: it does not begin at a multiple of %d bytes", message.ErrMisaligned, WordSize)
	}
	return unsafe.Slice(first, n/WordSize), nil
}

// From 1 MiB on, Go's copy bypasses the processor's cache. That pays only for data too large to
// stay in the cache, so a copy of up to cached bytes is made in pieces.
const piece, cached = 256 << 10, 8 << 20

// Copy is copy for two slices of one length.
func Copy(dst, src []byte) {
	// A forward copy in pieces would overwrite a source that begins just below dst.
	ahead := uintptr(unsafe.Pointer(unsafe.SliceData(dst))) - uintptr(unsafe.Pointer(unsafe.SliceData(src)))
	for len(src) > piece && len(src) <= cached && ahead >= uintptr(len(src)) {
		copy(dst, src[:piece])
		dst, src = dst[piece:], src[piece:]
	}
	move(dst, src)
	KeepOrder()
}

// Aligned returns eight bytes as a word, or nil if they are nil or misaligned.
func Aligned(b *[WordSize]byte) *atomic.Int64 {
	if uintptr(unsafe.Pointer(b))%WordSize != 0 {
		return nil
	}
	return (*atomic.Int64)(unsafe.Pointer(b))
}

// Fence is a full memory barrier.
func Fence() {
	if runtime.GOARCH != "amd64" {
		shm.Fence()
		return
	}
	var own atomic.Uint32 // any locked instruction will do, and takes a fraction of MFENCE's time
	own.Swap(0)
}

// KeepOrder follows a put or a get by plain accesses, so that the next operation does not pass it.
// An amd64 processor keeps that order by itself.
func KeepOrder() {
	if runtime.GOARCH != "amd64" {
		shm.Fence()
	}
}

// Atomic is an operation on one word that returns what was there.
type Atomic int

// The atomic operations. Their numbers are part of the protocol.
const (
	FetchAdd Atomic = iota
	Swap
	CompareAndSwap
)

// Apply carries out op. Only CompareAndSwap uses expected.
func (op Atomic) Apply(word *atomic.Int64, operand, expected int64) (found int64) {
	switch op {
	case FetchAdd:
		return word.Add(operand) - operand
	case Swap:
		return word.Swap(operand)
	}
	for !word.CompareAndSwap(expected, operand) {
		found = word.Load()
		if found != expected {
			return found
		}
	}
	return expected
}
