package window_test

import (
	"context"
	"io/fs"
	"math"
	"slices"
	"testing"

	"github.com/casement/casement/window"
)

var reduceScenarios = []scenario{
	{"reductions of each length", func(r rank) {
		n := int64(r.Size())
		wants := [...]int64{window.Sum: n * (n - 1) / 2, window.Min: 0, window.Max: n - 1}
		for i, length := range []int{0, 1, 1, 3, 2048, 5001, 5001, 17_001} {
			for op, want := range wants {
				r.reduceRanks([]context.Context{r.ctx, context.Background()}[i%2], length, window.Op(op), want)
			}
		}
	}},
	{"a sum that rounds has the same bits everywhere", func(r rank) {
		for _, length := range []int{1, 3000, 9000} {
			values := make([]float64, length)
			for i := range values {
				values[i] = math.Pow(-7.3, float64((i+r.me)%9)) / 3
			}
			check(window.AllReduce(r.ctx, r.Group, values, window.Sum))
			for _, other := range must(r.AllGather(r.ctx, asBytes(values...))) {
				equal(other, asBytes(values...))
			}
		}
	}},
	{"a reduction on the node", func(r rank) {
		count := []int64{1}
		check(window.AllReduce(r.ctx, r.Node(), count, window.Sum))
		equal(count[0], int64(r.Node().Size()))
	}},
	{"reductions that do not agree", func(r rank) {
		values := []int64{1, 2}
		is(window.AllReduce(r.ctx, r.Group, values, 3), fs.ErrInvalid)
		if r.Size() == 1 {
			return
		}
		isLast := r.me / r.last()
		err := window.AllReduce(r.ctx, r.Group, values[isLast:], window.Sum)
		is(err, window.ErrMismatch)
		mentions(err, "AllReduce of 1 numbers by Sum of int64")
		is(window.AllReduce(r.ctx, r.Group, values, window.Op(isLast)), window.ErrMismatch)
		equal(values, []int64{1, 2})
	}},
	{"an interrupted reduction is resumed", func(r rank) {
		w, values := r.allocate(8), []int64{1, 1}
		if r.me == 0 && r.Size() > 1 {
			is(window.AllReduce(r.briefly(), r.Group, values, window.Sum), context.DeadlineExceeded)
			equal(values, []int64{1, 1})
			must(w.Swap(r.ctx, r.last(), 0, 1))
		} else if r.me == r.last() && r.Size() > 1 {
			r.waitFor(w, 0, 1)
		}
		check(window.AllReduce(context.Background(), r.Group, values, window.Sum))
		equal(values, []int64{int64(r.Size()), int64(r.Size())})
		check(w.Free(r.ctx))
	}},
	{"a broadcast of many rounds", func(r rank) {
		for root := range min(r.Size(), 3) {
			buf := make([]byte, 300_001)
			if r.me == r.last()-root {
				buf = pattern(root, len(buf))
			}
			check(r.Broadcast(context.Background(), r.last()-root, buf))
			equal(buf, pattern(root, len(buf)))
		}
	}},
}

func (r rank) reduceRanks(ctx context.Context, length int, op window.Op, want int64) {
	ints, floats := make([]int64, length), make([]float64, length)
	for i := range ints {
		ints[i], floats[i] = int64(r.me*(i+1)), float64(r.me*(i+1))/2
	}
	check(window.AllReduce(ctx, r.Group, ints, op))
	check(window.AllReduce(ctx, r.Group, floats, op))
	for i := range ints {
		if ints[i] != want*int64(i+1) || floats[i] != float64(ints[i])/2 {
			equal([]any{ints[i], floats[i]}, []any{want * int64(i+1), float64(ints[i]) / 2})
		}
	}
}

// Among so many, each member of a node combines only a slice.
func TestReductionsOnALargeNode(t *testing.T) {
	simulate(t, []int{0, 0, 0, 0, 0, 0, 0, 7}, reduceScenarios...)
}

var stridedOperations = []operation{
	{"a scaled patch is accumulated", 4 * 8 * 8, func(r rank, w *window.Window) {
		src := [][4]float64{{1, 2, 3, 99}, {4, 5, 6, 99}}
		flat, rows := slices.Concat(src[0][:], src[1][:]), window.Stride{Count: 2, Local: 4 * 8, Remote: 8 * 8}
		check(window.AccumulateStrided(r.ctx, w, r.last(), (8+2)*8, flat, 0.5, window.Sum, 3*8, rows))
		check(window.AccumulateStrided(r.ctx, w, r.last(), 0, []int64{int64(r.me + 1)}, -3, window.Min, 8))

		is(window.AccumulateStrided(r.ctx, w, r.last(), 3*8*8, flat, 1, window.Sum, 3*8, rows), window.ErrRange)
		is(window.AccumulateStrided(r.ctx, w, r.last(), 0, flat[:6], 1, window.Sum, 3*8, rows), window.ErrRange)
		is(window.AccumulateStrided(r.ctx, w, r.last(), 8, flat, 1, window.Sum, 12), window.ErrMisaligned)
		is(window.AccumulateStrided(r.ctx, w, r.last(), 8, flat, 1, window.Sum, 8, window.Stride{Count: 2, Local: 8, Remote: 4}), window.ErrMisaligned)
		is(window.AccumulateStrided(r.ctx, w, r.last(), 8, flat, 1, 3, 8), fs.ErrInvalid)
		check(w.Fence(r.ctx))
		if r.me != r.last() {
			return
		}
		var want [4][8]float64
		for i := range 6 {
			want[1+i/3][2+i%3] = float64(r.Size()*(i+1)) / 2
		}
		equal(words(w)[0], int64(-3*r.Size()))
		equal(w.Local()[8:], asBytes(want)[8:])
	}},
	{"a long scaled accumulate", 1<<20 + 64, func(r rank, w *window.Window) {
		ones := slices.Repeat([]int64{1}, len(words(w)))
		check(window.AccumulateStrided(r.ctx, w, r.next(), 0, ones, 7, window.Sum, 8*len(ones)))
		check(w.Fence(r.ctx))
		equal(words(w), slices.Repeat([]int64{7}, len(ones)))
	}},
}
