package shm

import (
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/cpu"
)

// Word is a 64-bit word that processes share. Each method is one indivisible
// step, and all but StoreRelease are sequentially consistent.
type Word[T ~uint64] struct {
	_ noCopy
	v uint64
}

// Counter is a Word that holds a plain number.
type Counter = Word[uint64]

// Load returns the value.
func (w *Word[T]) Load() T {
	step(Read, &w.v)
	return T(atomic.LoadUint64(&w.v))
}

// Store sets the value. It is a full barrier: later loads do not pass it.
func (w *Word[T]) Store(v T) {
	step(Write, &w.v)
	if raceDetector { // outside Go's heap the detector's store is only a release, but its swap is a barrier
		atomic.SwapUint64(&w.v, uint64(v))
		return
	}
	atomic.StoreUint64(&w.v, uint64(v))
}

// StoreRelease sets the value after all earlier accesses. Later loads may pass the store, so StoreRelease is wrong
// wherever the writer next looks for another process's write.
func (w *Word[T]) StoreRelease(v T) {
	step(Release, &w.v)
	StoreRelease(&w.v, uint64(v))
}

// CompareAndSwap sets the value to to, if it is from.
func (w *Word[T]) CompareAndSwap(from, to T) bool {
	step(Write, &w.v)
	return atomic.CompareAndSwapUint64(&w.v, uint64(from), uint64(to))
}

// StartsPair reports whether the processor can change w and the word after it in one step.
func (w *Word[T]) StartsPair() bool {
	const alignment = 2*WordSize*Normal + 4*WordSize*Tiny // so the scheduler sees both words that start a pair and words that do not
	return hasPairs && uintptr(unsafe.Pointer(w))%alignment == 0
}

// SetPair is a CAS of the pair that w starts, from zeroes to these values.
func (w *Word[T]) SetPair(first T, second uint64) bool {
	step(Write, &w.v)
	return setPair(&w.v, uint64(first), second)
}

// Swap sets the value and returns the old one.
func (w *Word[T]) Swap(v T) T {
	step(Write, &w.v)
	return T(atomic.SwapUint64(&w.v, uint64(v)))
}

// Add adds delta and returns the sum.
func (w *Word[T]) Add(delta T) T {
	step(Write, &w.v)
	return T(atomic.AddUint64(&w.v, uint64(delta)))
}

// SetBits sets the bits of mask. It does not write if they are set already.
func (w *Word[T]) SetBits(mask T) {
	if w.Load()&mask != mask {
		step(Write, &w.v)
		atomic.OrUint64(&w.v, uint64(mask))
	}
}

// ClearBits clears the bits of mask.
func (w *Word[T]) ClearBits(mask T) {
	step(Write, &w.v)
	atomic.AndUint64(&w.v, ^uint64(mask))
}

// Raise makes the value at least v. It repeats only when another writer has changed the word.
func (w *Word[T]) Raise(v T) {
	for {
		old := w.Load()
		if old >= v || w.CompareAndSwap(old, v) {
			return
		}
	}
}

// Futex returns the address of the low half, on which the kernel can wait.
func (w *Word[T]) Futex() *uint32 { return (*uint32)(unsafe.Pointer(&w.v)) }

// noCopy makes go vet report a copied Word.
type noCopy struct{}

func (*noCopy) Lock()   {}
func (*noCopy) Unlock() {}

// Copy is the plain copy of a payload into or out of shared memory.
func Copy(dst, src []byte) {
	stepToCopy(dst, src)
	if len(src) == 8 && len(dst) == 8 { // the commonest size is not worth a call
		*(*[8]byte)(dst) = [8]byte(src)
		return
	}
	copy(dst, src)
}

// Clear zeroes shared memory that nobody else can reach yet.
func Clear(b []byte) {
	stepToCopy(b, nil)
	// A queue's new chunk was last read by another core. A fast string store (ERMS) takes the chunk's cache lines back
	// without reading them. Without ERMS, prefetching for a write gets the lines sooner.
	const piece, chunk = 1 << 10, 128 << 10
	for ; !cpu.X86.HasERMS && len(b) > 3*piece && len(b) <= chunk; b = b[piece:] {
		prefetchToWrite(unsafe.Pointer(&b[2*piece]), piece)
		clear(b[:piece])
	}
	clear(b)
}
