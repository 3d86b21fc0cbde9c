//go:build !sim

package cache_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/casement/casement/internal/object"
	icache "github.com/casement/casement/internal/structures/cache"
	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
)

type numbers = icache.Typed[int, int]

func openNumbers(t *testing.T, maxBytes int64) *numbers {
	return env.Must(icache.Open[int, int](object.Of(testseg.New(t, 64*env.MiB)), "c", icache.Options{MaxBytes: maxBytes}))
}

// fill stores keys, and uses each so many times, until the first eviction.
func fill(c *numbers, uses int) {
	for k := 0; env.Must(c.Untyped.Stats()).Evictions == 0; k++ {
		env.Check(c.Store(k, k, 0))
		for range uses {
			_, _, err := c.Load(k)
			env.Check(err)
		}
	}
}

func TestRoomAmongPopularEntriesCostsLittleMoreThanItsVictims(t *testing.T) {
	const maxBytes = 4 * env.MiB
	c := openNumbers(t, maxBytes)
	fill(c, 3)
	seen, victims, err := c.Untyped.SeenToMakeRoom(maxBytes / 8)
	env.OK(t, err)
	if victims < 5000 || seen > victims+2*icache.MostSpared {
		t.Errorf("it has come to %d items for %d victims", seen, victims)
	}
}

func TestAStoreLeavesALowerBoundToTheTicks(t *testing.T) {
	c := openNumbers(t, 4*env.MiB)
	fill(c, 0)
	env.OK(t, c.Untyped.LowerBound(env.MiB))
	_, victims, err := c.Untyped.SeenToMakeRoom(32)
	env.OK(t, err)
	if victims > 2*icache.VictimsAtATime {
		t.Errorf("one small store has evicted %d entries", victims)
	}
	env.Eventually(t, "the cache is within its bound", func() bool { return env.Must(c.Untyped.Stats()).Bytes <= env.MiB })
}

func TestAFailingAllocationSweepsASliceAndTrimAll(t *testing.T) {
	s := testseg.New(t, 64*env.MiB)
	c := env.Must(icache.Open[int, int](object.Of(s), "c", icache.Options{MaxBytes: 32 * env.MiB}))
	for k := range env.Scale(200_000, 50_000) {
		env.OK(t, c.Store(k, k, time.Nanosecond))
	}
	if victims := env.Must(c.Untyped.GiveBack()); victims > 5000 {
		t.Errorf("one slice has swept %d entries", victims)
	}
	env.OK(t, s.Trim())
	// A tick may have taken a stride, and have yet to sweep it.
	if left := env.Must(c.Untyped.Stats()).Entries; left > 100 {
		t.Errorf("Trim has left %d entries", left)
	}
}

func TestACrowdOfComputationsIsNotSearchedForVictims(t *testing.T) {
	// A long key has a large claim, so that few goroutines fill the cache.
	const computations = 3000
	type key [64]int
	s := testseg.New(t, 16*env.MiB)
	c := env.Must(icache.Open[key, []byte](object.Of(s), "c", icache.Options{MaxBytes: env.MiB, ComputeTimeout: new(time.Hour)}))
	var begun atomic.Int64
	end := make(chan struct{})
	wait := env.Together(computations, func(i int) error {
		return env.Err(c.LoadOrCompute(t.Context(), key{i}, func(context.Context) ([]byte, time.Duration, error) {
			begun.Add(1)
			<-end
			return make([]byte, i%2*1000), time.Duration(i%4-2) * time.Hour, nil
		}))
	})
	env.Eventually(t, "all have begun", func() bool { return begun.Load() == computations })
	for range 200 {
		env.OK(t, c.Store(key{-1}, nil, 0)) // which has a ghost from the second time on, and so is not in the ring
		seen, _, err := c.Untyped.SeenToMakeRoom(100)
		env.OK(t, err)
		if seen > 100 {
			t.Fatalf("it has come to %d items", seen)
		}
	}
	for k := range 100 {
		env.OK(t, c.Store(key{-1, k % 10}, make([]byte, 100*env.KiB), 0))
		if entries := env.Must(c.Untyped.Stats()).Entries; entries > 2 {
			t.Fatalf("%d large entries are hidden among the claims", entries)
		}
	}
	close(end)
	env.OK(t, wait())
	env.Eventually(t, "the cache is within its bound", func() bool { return env.Must(c.Untyped.Stats()).Bytes <= env.MiB })
}
