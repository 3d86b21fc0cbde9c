//go:build sim

package hashmap_test

import (
	"testing"

	"github.com/casement/casement/internal/testing/simtest"
	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/hashmap"
)

// While a Store is about to split a cell, others split it, merge it, and split it again. So the Store
// sees the cell and its child as they never were at one time, which must not look like damage.
func TestSimSplitMergedAndSplitAgain(t *testing.T) {
	s := env.Must(segment.Anonymous(env.MiB))
	defer s.Close()
	m, other := env.Must(hashmap.Open[int, int](s, "map")), env.Must(hashmap.Open[int, int](s, "map"))
	store := func(ks ...int) {
		for _, k := range ks {
			env.Check(other.Store(simInts.Keys[k], k))
		}
	}
	const longestGap = 8
	for split, steps := 0, 1; split < steps; split++ {
		for merge := split + 1; merge <= split+longestGap; merge++ {
			env.OK(t, other.Clear())
			store(0, 1, 2)
			others := map[int]func(){
				split:     func() { store(8) },
				merge:     func() { env.Check(other.Clear()) },
				merge + 1: func() { store(0, 1, 2, 8) },
			}
			taken, err := simtest.Interrupt(others, func() error { return m.Store(simInts.Keys[3], 3) })
			if err != nil {
				t.Fatalf("split at step %d, merged at step %d: %v", split, merge, err)
			}
			steps = max(steps, taken)
		}
	}
	env.OK(t, s.Check())
}
