//go:build sim

package cache_test

import (
	"errors"
	"io/fs"
	"testing"

	"github.com/casement/casement/internal/testing/simtest"
	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/cache"
)

type (
	ops      = []op
	scenario = simtest.Scenario[handle, model]
)

// A third key splits a cell. The history has one page, until a store finds three entries.
func TestSim(t *testing.T) {
	noQuotas := setMaxBytes(env.MiB) // so that each store measures the cache
	roomy := subject("cache", env.TiB, []scenario{
		{Name: "first", Long: true, Race: ops{store(1), store(2)}},
		{Name: "load", Before: ops{store(2)}, Race: ops{load(2), store(2)}},
		{Name: "replace", Long: true, Before: ops{store(1)}, Race: ops{storeFor(1, 1), update(1)}},
		{Name: "expire", Before: ops{storeFor(1, 1)}, Race: ops{renew(1), seq(wait(1), load(1))}},
		{Name: "sweep", Before: ops{seq(storeFor(1, 0), storeFor(2, 1), wait(1))}, Race: ops{tick, tick}},
		{Name: "compute", Long: true, Before: ops{store(2)}, Race: ops{compute(1, true), compute(1, false)}},
		{Name: "compute-overtaken", Long: true, Before: ops{store(2)}, Race: ops{compute(1, false), seq(deleteFunc, load(1))}},
		{Name: "compute-overdue", Long: true, Before: ops{store(2)}, Race: ops{compute(1, false), seq(wait(computeTimeout), compute(1, false))}},
		{Name: "compute-overdue-fails", Long: true, Before: ops{store(2)}, Race: ops{compute(1, false), seq(wait(computeTimeout), compute(1, true), load(1))}},
		{Name: "history", Long: true, Before: ops{seq(noQuotas, store(1, 2, 4))}, Race: ops{store(3), clearAll}},
		{Name: "compact", Long: true, Before: ops{simtest.Scattered(storeFor(1, 3), 48, 80)}, Race: ops{(*client).Trim, update(3)}},
		{Name: "full", Long: true, Full: true, Before: ops{store(1, 2)}, Race: ops{store(3), load(1)}},
	})
	roomy.Random = append(roomy.Random, deleteFunc)
	two, unbound := bytesAfter(1, 2)+16, setMaxBytes(env.TiB)
	tight := subject("tight", two, []scenario{
		{Name: "probation", Long: true, Before: ops{seq(store(1, 2), load(1))}, Race: ops{store(3), load(2)}},
		{Name: "hand", Long: true, Before: ops{seq(store(1, 2), load(1, 2))}, Race: ops{store(3), store(4)}},
		{Name: "overshoot", Long: true, Before: ops{store(1)}, Race: ops{store(2), store(3)}},
		{Name: "claim", Long: true, Before: ops{store(2)}, Race: ops{compute(1, false), seq(store(3), compute(1, false))}},
		{Name: "by-place", Long: true, Before: ops{store(2)}, Race: ops{compute(1, false), seq(evictByPlace, compute(1, false))}},
		{Name: "lower", Long: true, Before: ops{seq(noQuotas, store(1, 2, 4, 3))}, Race: ops{setMaxBytes(emptiedBytes), load(3)}},
		// The key 2 has a ghost, so its Store has no barrier but the fence.
		{Name: "lower-beside-store", Long: true, Before: ops{seq(store(1, 2, 4), remove(1), unbound, store(4))}, Race: ops{store(2), setMaxBytes(bytesAfter(4))}},
	})
	tight.Random = append(tight.Random, deleteFunc, setMaxBytes(two), unbound)
	simtest.Run(t, roomy, tight)
}

// bytesAfter returns the size of a cache in which some keys have been stored, and those with a minus deleted.
func bytesAfter(ks ...int) int64 {
	s := env.Must(segment.Anonymous(env.MiB))
	defer s.Close()
	c := env.Must(cache.Open[int, int](s, "cache", env.MiB))
	for _, k := range ks {
		if k < 0 {
			env.Check(c.Delete(coding.Keys[-k]))
		} else {
			env.Check(c.Store(coding.Keys[k], 0, 0))
		}
	}
	env.Check(s.Trim())
	return env.Must(c.Stats()).Bytes
}

// emptiedBytes is the size of a cache that has had four keys, and has given back all that it can.
var emptiedBytes = bytesAfter(1, 2, 4, 3, -1, -2, -3, -4)

func subject(name string, maxBytes int64, scenarios []scenario) simtest.Subject[handle, model] {
	const object = "cache"
	inspect := func(c *client) { length(c) }
	sub := simtest.Subject[handle, model]{
		Name: name,
		Open: func(s *segment.Segment) (handle, error) {
			timeout := cache.WithComputeTimeout(hours(computeTimeout))
			c, err := cache.Lookup[int, int](s, object, timeout) // Open would raise a bound that a scenario has lowered
			if errors.Is(err, fs.ErrNotExist) {
				c, err = cache.Open[int, int](s, object, maxBytes, timeout)
			}
			return handle{c, maxBytes < env.MiB}, err
		},
		Close:     handle.Close,
		Remove:    func(s *segment.Segment) error { return cache.Remove(s, object) },
		Refusals:  []error{errCompute},
		Release:   release,
		Inspect:   seq(inspect, rangeAll),
		Drain:     drain,
		Churn:     seq(store(2, 2), remove(2)),
		Random:    ops{inspect, rangeAll, clearAll, wait(1), wait(computeTimeout), store(0, 4), renew(1), compute(1, true)},
		Scenarios: scenarios,
	}
	for k := 1; k <= 3; k++ {
		sub.Random = append(sub.Random, load(k), store(k), storeFor(hour(k), k), remove(k), update(k), compute(k, false))
	}
	return sub
}
