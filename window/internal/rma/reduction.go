package rma

import (
	"encoding/binary"
	"fmt"
	"io/fs"
	"math"
	"runtime"
	"unsafe"
)

// Op is how Accumulate combines two numbers.
type Op int

// The ways to combine. Their numbers are part of the protocol.
const (
	Sum Op = iota
	Min
	Max
)

// Reduction is an Op on int64 or on float64.
type Reduction struct {
	Op    Op
	Float bool
}

func (r Reduction) String() string {
	op, number := fmt.Sprint("operation ", r.Op), "int64"
	if r.Check() == nil {
		op = [...]string{Sum: "Sum", Min: "Min", Max: "Max"}[r.Op]
	}
	if r.Float {
		number = "float64"
	}
	return op + " of " + number
}

// Check refuses an unknown Op.
func (r Reduction) Check() error {
	if r.Op < Sum || r.Op > Max {
		return fmt.Errorf("there is no operation %d: %w", r.Op, fs.ErrInvalid)
	}
	return nil
}

// Accumulate combines the numbers in src into mem at disp, each atomically.
func (r Reduction) Accumulate(mem []byte, disp int64, src []byte) error {
	words, err := Words(mem, disp, int64(len(src)))
	for i := range words {
		word, v := &words[i], int64(binary.NativeEndian.Uint64(src[WordSize*i:]))
		if r == (Reduction{Op: Sum}) {
			word.Add(v)
			continue
		}
		for {
			old := word.Load()
			if next := r.CombineWords(old, v); next == old || word.CompareAndSwap(old, next) {
				break
			}
		}
	}
	return err
}

// CombineWords combines two numbers, which are given by their bits.
func (r Reduction) CombineWords(a, b int64) int64 {
	if !r.Float {
		return combine(r.Op, a, b)
	}
	return int64(math.Float64bits(combine(r.Op, math.Float64frombits(uint64(a)), math.Float64frombits(uint64(b)))))
}

func combine[T int64 | float64](op Op, a, b T) T {
	switch op {
	case Min:
		return min(a, b)
	case Max:
		return max(a, b)
	}
	return a + b
}

// SuitsNumbers reports whether Numbers may be given b. Of our processors, only riscv64 can trap on
// plain access to a number that is not aligned.
func SuitsNumbers(b []byte) bool {
	return runtime.GOARCH != "riscv64" || uintptr(unsafe.Pointer(unsafe.SliceData(b)))%WordSize == 0
}

// Numbers views bytes as numbers.
func Numbers[T int64 | float64](b []byte) []T {
	if len(b) == 0 {
		return nil // its address may be too near the end of an allocation to hold a number
	}
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(b))), len(b)/WordSize)
}

// Combine sets each number of dst from the corresponding numbers of a and b, which must be no
// shorter, and may be dst itself. It is not atomic.
func (r Reduction) Combine(dst, a, b []byte) {
	if r.Op == Sum {
		done := addVectors(r.Float, dst, a, b)
		dst, a, b = dst[done:], a[done:], b[done:]
	}
	if r.Float {
		combineAll(r.Op, Numbers[float64](dst), Numbers[float64](a), Numbers[float64](b))
	} else {
		combineAll(r.Op, Numbers[int64](dst), Numbers[int64](a), Numbers[int64](b))
	}
}

func combineAll[T int64 | float64](op Op, dst, a, b []T) {
	a, b = a[:len(dst)], b[:len(dst)]
	if op == Sum { // the usual case, with no branch in its loop
		for i := range dst {
			dst[i] = a[i] + b[i]
		}
		return
	}
	for i := range dst {
		dst[i] = combine(op, a[i], b[i])
	}
}
