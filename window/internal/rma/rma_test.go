package rma

import (
	"bytes"
	"errors"
	"io/fs"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"unsafe"

	"github.com/casement/casement/window/internal/message"
)

func bytesOf[T int64 | float64](s ...T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(&s[0])), len(s)*WordSize)
}

func TestRangesAndAlignment(t *testing.T) {
	mem := bytesOf(make([]int64, 3)...)
	for _, c := range []struct {
		mem     []byte
		disp, n int64
		want    error
	}{
		{mem, 0, 24, nil},
		{mem, 16, 8, nil},
		{mem, 24, 0, nil},
		{mem, 24, 8, message.ErrRange},
		{mem, 32, 0, message.ErrRange},
		{mem, -8, 8, message.ErrRange},
		{mem, 8, -8, message.ErrRange},
		{mem, 8, math.MaxInt64 - 7, message.ErrRange},
		{mem, 4, 8, message.ErrMisaligned},
		{mem, 0, 12, message.ErrMisaligned},
		{mem[4:], 0, 8, message.ErrMisaligned},
	} {
		words, err := Words(c.mem, c.disp, c.n)
		if !errors.Is(err, c.want) || err == nil && int64(len(words)) != c.n/WordSize {
			t.Errorf("%d bytes at %d: got %d words and %v, want %v", c.n, c.disp, len(words), err, c.want)
		}
		if c.n == WordSize && (Word(c.mem, c.disp) == nil) != (c.want != nil) {
			t.Errorf("Word and Words disagree at %d", c.disp)
		}
	}
}

func TestCopyOfOverlappingRanges(t *testing.T) {
	original := make([]byte, 4*piece)
	_, _ = rand.NewChaCha8([32]byte{}).Read(original)
	for _, c := range []struct{ to, from, n int }{
		{0, 8, 8}, {1, 0, 2 * piece}, {0, 1, 2*piece + 3}, {piece + 5, 0, 2 * piece}, {2 * piece, 0, piece + 1},
	} {
		got, want := bytes.Clone(original), bytes.Clone(original)
		Copy(got[c.to:][:c.n], got[c.from:][:c.n])
		copy(want[c.to:][:c.n], want[c.from:])
		if !bytes.Equal(got, want) {
			t.Errorf("%+v differs from copy", c)
		}
	}
}

func TestAtomicsReturnWhatTheyFound(t *testing.T) {
	for _, c := range []struct {
		op              Atomic
		expected, after int64
	}{{FetchAdd, 0, 8}, {Swap, 0, 3}, {CompareAndSwap, 5, 3}, {CompareAndSwap, 4, 5}} {
		var word atomic.Int64
		word.Store(5)
		found := c.op.Apply(&word, 3, c.expected)
		if found != 5 || word.Load() != c.after {
			t.Errorf("%+v: found %d and left %d", c, found, word.Load())
		}
	}
}

func TestAccumulate(t *testing.T) {
	for _, c := range []struct {
		op   Op
		want [2]int64
	}{{Sum, [2]int64{-7, 6}}, {Min, [2]int64{-5, 2}}, {Max, [2]int64{-2, 4}}} {
		ints, floats := []int64{9, -2, 2, 9}, []float64{9, -2, 2, 9}
		err := errors.Join(
			Reduction{Op: c.op}.Accumulate(bytesOf(ints...), 8, bytesOf[int64](-5, 4)),
			Reduction{Op: c.op, Float: true}.Accumulate(bytesOf(floats...), 8, bytesOf[float64](-5, 4)))
		if err != nil || !slices.Equal(ints, []int64{9, c.want[0], c.want[1], 9}) ||
			!slices.Equal(floats, []float64{9, float64(c.want[0]), float64(c.want[1]), 9}) {
			t.Errorf("operation %d: got %v, %v, %v", c.op, ints, floats, err)
		}
	}
}

func TestRefusedAccumulateWritesNothing(t *testing.T) {
	mem := []int64{1, 1}
	err := Reduction{}.Accumulate(bytesOf(mem...), 8, bytesOf[int64](1, 1))
	if !errors.Is(err, message.ErrRange) || mem[1] != 1 {
		t.Errorf("got %v and %v", mem, err)
	}
	for _, op := range []Op{Sum - 1, Max + 1} {
		if err := (Reduction{Op: op}).Check(); !errors.Is(err, fs.ErrInvalid) {
			t.Errorf("operation %d: got %v", op, err)
		}
	}
}

func TestConcurrentAccumulatesLoseNothing(t *testing.T) {
	const goroutines, each = 4, 500_000
	sum, one := []float64{0}, bytesOf[float64](1)
	var all sync.WaitGroup
	for range goroutines {
		all.Go(func() {
			for range each {
				_ = Reduction{Op: Sum, Float: true}.Accumulate(bytesOf(sum...), 0, one)
			}
		})
	}
	all.Wait()
	if sum[0] != goroutines*each {
		t.Errorf("got %v", sum[0])
	}
}

func TestSumOfAnyLengthAndAlignment(t *testing.T) {
	for length := range 20 {
		for _, r := range []Reduction{{Op: Sum}, {Op: Sum, Float: true}} {
			a, b := make([]byte, length*WordSize), make([]byte, length*WordSize+3)[3:]
			want := make([]int64, length)
			for i := range want {
				x, y := int64(math.Float64bits(1/float64(i+3))), int64(math.Float64bits(float64(i)))
				Numbers[int64](a)[i], Numbers[int64](b)[i], want[i] = x, y, r.CombineWords(x, y)
			}
			r.Combine(a, a, b)
			if !slices.Equal(Numbers[int64](a), want) {
				t.Errorf("%v is wrong for %d numbers", r, length)
			}
		}
	}
}
