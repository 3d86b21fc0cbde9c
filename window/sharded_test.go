package window_test

import (
	"context"
	"io/fs"
	"math"
	"slices"
	"strconv"
	"testing"

	"github.com/casement/casement/segment"
	"github.com/casement/casement/window"
)

func loadAll[K comparable, V any](r rank, m *window.ShardedMap[K, V], keys ...K) ([]V, []bool) {
	values, found := make([]V, len(keys)), make([]bool, len(keys))
	check(m.LoadBatch(r.ctx, keys, values, found))
	return values, found
}

// endsAtWait is a context that ends when somebody first waits on it.
type endsAtWait struct {
	context.Context
	end context.CancelFunc
}

func endingAtItsWait(parent context.Context) context.Context {
	ctx, end := context.WithCancel(parent)
	return endsAtWait{ctx, end}
}

func (c endsAtWait) Done() <-chan struct{} {
	c.end()
	return c.Context.Done()
}

var shardedScenarios = []scenario{
	{"a sharded map counts, and each key is seen once", func(r rank) {
		const words = 3000
		m := must(window.OpenShardedMap[string, int64](r.ctx, r.Group, "counts"))
		var keys []string
		for i := range 2 * words { // so that a batch is long, and has each key twice
			keys = append(keys, "a rather long word "+strconv.Itoa(i%words))
		}
		check(window.AddBatch(r.ctx, m, keys, slices.Repeat([]int64{3}, len(keys))))
		r.barrier()

		seen := make([]int64, words+1)
		check(m.RangeLocal(func(word string, count int64) bool {
			equal(count, int64(6*r.Size()))
			seen[must(strconv.Atoi(word[19:]))]++
			seen[words]++
			return true
		}))
		equal(seen[words] > words/int64(r.Size())/4, true) // every rank has a share
		check(window.AllReduce(r.ctx, r.Group, seen, window.Sum))
		equal(seen, append(slices.Repeat([]int64{1}, words), words))

		calls := 0
		check(m.RangeLocal(func(string, int64) bool {
			calls++
			return false
		}))
		equal(calls, 1)
		check(m.Close())
		is(m.DeleteBatch(r.ctx, keys), segment.ErrClosed)
		is(m.RangeLocal(nil), segment.ErrClosed)
		is(m.Close(), segment.ErrClosed)
	}},
	{"a sharded map stores, loads and deletes", func(r rank) {
		m := must(window.OpenShardedMap[[2]int, []string](r.ctx, r.Group, "lists"))
		var mine, theirs [][2]int
		var values, want [][]string
		for i := range 40 {
			mine, theirs = append(mine, [2]int{r.me, i}), append(theirs, [2]int{r.next(), i})
			values, want = append(values, []string{strconv.Itoa(r.me + i)}), append(want, []string{strconv.Itoa(r.next() + i)})
		}
		check(m.StoreBatch(r.ctx, mine, values))
		check(m.StoreBatch(r.ctx, nil, nil))
		check(m.DeleteBatch(r.ctx, append(mine[:20:20], [2]int{-1, -1})))
		r.barrier()
		got, found := loadAll(r, m, theirs...)
		clear(want[:20])
		equal(got, want)
		equal(found, append(make([]bool, 20), slices.Repeat([]bool{true}, 20)...))
		is(failure(window.OpenShardedMap[[2]int, string](r.ctx, r.Group, "lists")), segment.ErrTypeMismatch)
		check(m.Close())
	}},
	{"a batch that is given up does not undo the next", func(r rank) {
		const n, last = 20_000, 16
		m := must(window.OpenShardedMap[int, int](r.ctx, r.Group, "ordered"))
		keys := make([]int, n)
		for i := range keys {
			keys[i] = r.me*n + i
		}
		_ = m.StoreBatch(endingAtItsWait(r.ctx), keys, make([]int, n)) // which succeeds if no other node takes part
		ones := slices.Repeat([]int{1}, last)
		check(m.StoreBatch(r.ctx, keys[n-last:], ones))
		for { // until the first batch is all but over
			if _, found := loadAll(r, m, keys[:n-last]...); !slices.Contains(found, false) {
				break
			}
		}
		got, _ := loadAll(r, m, keys[n-last:]...)
		equal(got, ones)
		r.barrier()
		check(m.Close())
	}},
	{"a bad batch changes nothing", func(r rank) {
		m := must(window.OpenShardedMap[float64, float64](r.ctx, r.Group, "floats"))
		keys, halves := []float64{1, 2, 3, 4, math.NaN()}, slices.Repeat([]float64{0.5}, 5)
		for text, err := range map[string]error{
			"4 keys and 5 values":  m.StoreBatch(r.ctx, keys[:4], halves),
			"4 keys and 0 values":  window.AddBatch(r.ctx, m, keys[:4], nil),
			"4 values and 0 flags": m.LoadBatch(r.ctx, keys[:4], halves[:4], nil),
			"key 4":                window.AddBatch(r.ctx, m, keys, halves),
			"at most 1048576 keys": m.DeleteBatch(r.ctx, make([]float64, 1<<20+1)),
		} {
			is(err, fs.ErrInvalid)
			mentions(err, text)
		}
		ended, cancel := context.WithCancel(r.ctx)
		cancel()
		is(window.AddBatch(ended, m, keys[:4], halves[:4]), context.Canceled)
		check(window.AddBatch(r.ctx, m, keys[:3], halves[:3]))
		r.barrier()
		sum := float64(r.Size()) / 2
		got, _ := loadAll(r, m, keys[:4]...)
		equal(got, []float64{sum, sum, sum, 0})
		check(m.Close())
	}},
}

func TestBatchOfTooManyBytesChangesNothing(t *testing.T) {
	play(t, must(window.Join(t.Context())), scenario{"bytes", func(r rank) {
		m := must(window.OpenShardedMap[int, []byte](r.ctx, r.Group, "blobs"))
		err := m.StoreBatch(r.ctx, []int{1, 2}, [][]byte{{1}, make([]byte, 256<<20)})
		is(err, fs.ErrInvalid)
		mentions(err, "at most 268435456 bytes")
		_, found := loadAll(r, m, 1, 2)
		equal(found, []bool{false, false})
	}})
}
