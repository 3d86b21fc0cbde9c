//go:build sim

package cache_test

import (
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

func TestSim(t *testing.T) {
	// Three entries in a slab with room, and one in a higher slab, which Trim empties.
	scatter := seq(store(1, 2, 3, 0), storeFor(1, 3), remove(0), remove(2))
	roomy := subject("cache", env.TiB, []scenario{
		{Name: "first", Race: ops{store(1), store(2)}},
		{Name: "load", Before: ops{store(2)}, Race: ops{load(2), store(2)}},
		{Name: "replace", Before: ops{store(1)}, Race: ops{storeFor(1, 1), update(1)}},
		{Name: "expire", Small: true, Before: ops{storeFor(1, 1)}, Race: ops{renew(1), seq(wait(1), load(1))}},
		{Name: "sweep", Before: ops{seq(storeFor(1, inChainOrder[0]), storeFor(2, inChainOrder[1]), wait(1))}, Race: ops{tick, tick}},
		{Name: "compute", Before: ops{store(2)}, Race: ops{compute(1, true), compute(1, false)}},
		{Name: "compute-overtaken", Before: ops{store(2)}, Race: ops{compute(1, false), seq(remove(1), load(1))}},
		{Name: "compute-overdue", Before: ops{store(2)}, Race: ops{compute(1, false), seq(wait(computeTimeout), compute(1, false))}},
		{Name: "clear", Before: ops{store(1, 2)}, Race: ops{clearAll, seq(remove(2), rangeAll)}},
		{Name: "compact", Before: ops{scatter}, Race: ops{(*client).Trim, update(3)}},
		{Name: "full", Full: true, Before: ops{store(1, 2)}, Race: ops{store(3), load(1)}},
	})
	tight := subject("tight", roomFor(2), []scenario{
		{Name: "probation", Before: ops{seq(store(1, 2), load(1))}, Race: ops{store(3), load(2)}},
		{Name: "hand", Before: ops{seq(store(1, 2), load(1, 2))}, Race: ops{store(3), store(4)}},
		{Name: "overshoot", Before: ops{store(1)}, Race: ops{store(2), store(3)}},
		{Name: "claim", Before: ops{store(2)}, Race: ops{compute(1, false), seq(store(3), compute(1, false))}},
	})
	simtest.Run(t, roomy, tight)
}

// roomFor returns the bound of a cache that holds so many entries, and no more.
func roomFor(entries int64) int64 {
	const entrySize = 64
	s := env.Must(segment.Anonymous(env.MiB))
	defer s.Close()
	c := env.Must(cache.Open[int, int](s, "cache", env.MiB))
	env.Check(c.Store(0, 0, 0))
	return env.Must(c.Stats()).Bytes + (entries-1)*entrySize + entrySize/2
}

func subject(name string, maxBytes int64, scenarios []scenario) simtest.Subject[handle, model] {
	const object = "cache"
	inspect := func(c *client) { length(c) }
	sub := simtest.Subject[handle, model]{
		Name: name,
		Open: func(s *segment.Segment) (handle, error) {
			c, err := cache.Open[int, int](s, object, maxBytes, cache.WithComputeTimeout(hours(computeTimeout)))
			return handle{c, maxBytes, maxBytes < env.MiB}, err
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
