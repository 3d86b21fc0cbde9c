package window_test

import (
	"os"
	"slices"
	"testing"
	"unsafe"

	"github.com/casement/casement/segment"
	"github.com/casement/casement/window"
)

func address(b []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(b))) }

// checkParts fills each part by plain stores, and reads those of the node by plain loads.
func checkParts(r rank, w *window.Window, size func(rank int) int) {
	equal(len(w.Local()), size(r.me))
	equal(slices.ContainsFunc(w.Local(), func(b byte) bool { return b != 0 }), false)
	copy(w.Local(), pattern(r.me, size(r.me)))
	check(w.Fence(r.ctx))
	near := r.neighbours()
	for rank := range r.Size() {
		mem, ok := w.SharedQuery(rank)
		equal(ok, slices.Contains(near, rank))
		equal(w.Size(rank), int64(size(rank)))
		if !ok {
			mem = make([]byte, size(rank))
			check(w.Get(r.ctx, rank, 0, mem))
		}
		equal(mem, pattern(rank, size(rank)))
	}
}

func checkBackToBack(r rank, size func(rank int) int) {
	w := r.allocate(int64(size(r.me)))
	checkParts(r, w, size)
	var end uintptr
	for _, rank := range r.neighbours() {
		if mem, _ := w.SharedQuery(rank); len(mem) > 0 {
			equal(end == 0 || address(mem) == end, true)
			end = address(mem) + uintptr(len(mem))
		}
	}
	check(w.Free(r.ctx))
}

// The names with underscores are those of MPICH's tests of the same behaviour.
var sharedScenarios = []scenario{
	{"win_shared", func(r rank) {
		checkBackToBack(r, func(int) int { return 4000 })
		checkBackToBack(r, func(rank int) int { return 1001 * (rank + 1) })
	}},
	{"win_shared_noncontig", func(r rank) {
		for _, size := range []func(int) int{func(int) int { return 5 }, func(rank int) int { return 3000*rank + 1 }} {
			w := r.allocate(int64(size(r.me)), window.WithPageAlignment())
			checkParts(r, w, size)
			for _, rank := range r.neighbours() {
				mem, _ := w.SharedQuery(rank)
				equal(address(mem)%uintptr(os.Getpagesize()), 0)
			}
			check(w.Free(r.ctx))
		}
	}},
	{"win_shared_zerobyte", func(r rank) { checkBackToBack(r, func(rank int) int { return rank % 2 * 64 }) }},
	{"win_zero", func(r rank) { checkBackToBack(r, func(int) int { return 0 }) }},
	{"win_shared_query_null", func(r rank) {
		near := r.neighbours()
		for first := range r.Size() + 1 {
			size := int64(0)
			if r.me >= first {
				size = int64(8 + r.me)
			}
			w := r.allocate(size)
			rank, mem := w.SharedQueryFirst()
			if i := slices.IndexFunc(near, func(rank int) bool { return rank >= first }); i < 0 {
				equal(rank == -1 && mem == nil, true)
			} else {
				equal([]int{rank, len(mem)}, []int{near[i], 8 + near[i]})
			}
			check(w.Free(r.ctx))
		}
	}},
	{"win_shared_rma_flush_load", func(r rank) {
		// The last rank writes to rank 0. Each rank of that node then loads, after
		// nothing but a flag.
		w := r.allocate(16)
		origin := r.last()
		for i, write := range []func(v int64) error{
			func(v int64) error { return w.Put(r.ctx, 0, 0, asBytes(v)) },
			func(int64) error { return window.Accumulate(r.ctx, w, 0, 0, []int64{1}, window.Sum) },
			func(int64) error { return failure(w.FetchAdd(r.ctx, 0, 0, 1)) },
			func(v int64) error { return failure(w.Swap(r.ctx, 0, 0, v)) },
			func(v int64) error { return failure(w.CompareAndSwap(r.ctx, 0, 0, v-1, v)) },
		} {
			v := int64(i + 1)
			if r.me == origin {
				check(write(v))
				check(w.Flush(r.ctx, 0))
				for rank := range r.Size() {
					must(w.Swap(r.ctx, rank, 8, v))
				}
			}
			r.waitFor(w, 8, v)
			if mem, ok := w.SharedQuery(0); ok {
				equal(must(window.View[int64](mem))[0], v)
			}
			r.barrier()
		}
		check(w.Free(r.ctx))
	}},
	{"no direct access", func(r rank) {
		mine := make([]byte, 8)
		for _, w := range []*window.Window{r.allocate(8, window.WithoutDirectAccess()), must(window.Create(r.ctx, r.Group, mine))} {
			for rank := -1; rank <= r.Size(); rank++ {
				mem, ok := w.SharedQuery(rank)
				equal([]bool{ok, mem != nil}, []bool{rank == r.me, rank == r.me})
			}
			first, _ := w.SharedQueryFirst()
			equal(first, r.me)
			check(w.Free(r.ctx))
		}
		w := must(window.Create(r.ctx, r.Group, mine))
		equal(address(w.Local()), address(mine))
		check(w.Free(r.ctx))
	}},
	{"symmetric placement", func(r rank) {
		if os.Getenv(roleVariable) == "" && r.Size() > 1 {
			return // simulated ranks share one address space
		}
		for _, p := range []segment.Placement{segment.PreferSymmetric, segment.RequireSymmetric} {
			w := r.allocate(64, window.WithPlacement(p))
			equal(w.Symmetric(), true)
			_, first := w.SharedQueryFirst()
			mine := asBytes(uint64(address(first)))
			for _, theirs := range must(r.AllGather(r.ctx, mine)) {
				equal(theirs, mine)
			}
			check(w.Free(r.ctx))
		}
	}},
	{"a part that begins between words", func(r rank) {
		w := r.allocate(12)
		mine := must(r.AllGather(r.ctx, []byte{byte(address(w.Local()) % 8)}))
		for rank := range r.Size() {
			_, err := w.FetchAdd(r.ctx, rank, 0, 1)
			if mine[rank][0] == 0 {
				check(err)
			} else {
				is(err, window.ErrMisaligned)
				is(window.Accumulate(r.ctx, w, rank, 0, []int64{1}, window.Sum), window.ErrMisaligned)
			}
		}
		check(w.Free(r.ctx))
	}},
}

func TestView(t *testing.T) {
	floats := []float64{1, 2, 3}
	mem := must(window.Bytes(floats))
	must(window.View[float64](mem))[2] = 7
	equal(floats[2], 7)
	equal(must(window.View[float64](nil)), nil)
	is(failure(window.View[float64](mem[4:12])), window.ErrMisaligned)
	is(failure(window.View[float64](mem[:12])), window.ErrMisaligned)
	is(failure(window.View[struct{}](mem)), window.ErrMisaligned)
	mentions(failure(window.View[struct{ Name string }](mem)), "Name")
	mentions(failure(window.Bytes([]struct{ Next *int }{})), "Next")
}
