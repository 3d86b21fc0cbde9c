package window_test

import (
	"strings"
	"testing"
	"unsafe"

	"github.com/casement/casement/window"
)

// A Free that fails by a death waits for nobody, so a rank's neighbours may still use the window.
func TestFreeAfterADeathKeepsItsRangeFromTheNextWindow(t *testing.T) {
	simulate(t, []int{0, 0, 2}, scenario{"one rank frees, and its node allocates", func(r rank) {
		old := r.allocate(8)
		words(old)[0] = 7
		r.barrier()
		if r.me == 2 {
			return
		}
		is(r.Barrier(r.ctx), window.ErrRankDied)
		if r.me == 0 {
			is(old.Free(r.ctx), window.ErrRankDied)
		}
		w := must(window.Allocate(r.ctx, r.Node(), 8))
		words(w)[0] = int64(10 + r.me)
		check(r.Node().Barrier(r.ctx))
		for rank := range 2 {
			part, _ := w.SharedQuery(rank)
			equal(part, asBytes(int64(10+rank)))
			if r.me == 1 {
				part, _ = old.SharedQuery(rank)
				equal(part, asBytes(int64(7)))
			}
		}
		check(r.Node().Barrier(r.ctx))
	}})
}

func TestBroadcastOnlyReadsTheRootsBuffer(t *testing.T) {
	const text = "a constant, which lies in read-only memory"
	simulate(t, []int{0, 0, 2}, scenario{"broadcast a constant", func(r rank) {
		buf := make([]byte, len(text))
		if r.me == 1 {
			buf = unsafe.Slice(unsafe.StringData(text), len(text))
		}
		check(r.Broadcast(r.ctx, 1, buf))
		equal(string(buf), text)
	}})
}

func TestRangeLocalCanEmptyAFullMap(t *testing.T) {
	g := must(window.Join(t.Context(), window.WithSegmentSize(1<<20)))
	play(t, g, scenario{"delete each key that is seen", func(r rank) {
		m := must(window.OpenShardedMap[int, string](r.ctx, r.Group, "full"))
		stored := 0
		for length := 2048; length >= 0; length -= 8 { // so that no size of block is left
			for m.StoreBatch(r.ctx, []int{stored}, []string{strings.Repeat("x", length)}) == nil {
				stored++
			}
		}
		var nest func(depth int)
		nest = func(depth int) { // as if so many goroutines were in their callbacks
			check(m.RangeLocal(func(int, string) bool {
				if depth > 0 {
					nest(depth - 1)
				}
				return false
			}))
		}
		nest(300)
		check(m.RangeLocal(func(key int, _ string) bool {
			check(m.DeleteBatch(r.ctx, []int{key}))
			stored--
			return true
		}))
		equal(stored, 0)
	}})
}
