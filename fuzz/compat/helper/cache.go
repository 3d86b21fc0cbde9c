package main

import (
	"context"
	"time"

	"github.com/casement/casement/structures/cache"
)

const (
	cacheBytes  = 64 << 20 // ample, so that recovery evicts nothing
	cachedKeys  = 1 << 12  // for each slot
	computedKey = -1
)

func init() {
	workloads["cache"] = func() workload {
		c := must(cache.Open[int, entry](seg, "cache", cacheBytes, cache.WithComputeTimeout(time.Hour)))
		return cacheLoad{c, openLedger[[slots][cachedKeys]versioned]("cache")}
	}
}

type cacheLoad struct {
	*cache.Cache[int, entry]
	keys *[slots][cachedKeys]versioned
}

// load checks a key against the ledger.
func (c cacheLoad) load(slot, i int) (key int) {
	key = i*slots + slot
	e, _, err := c.Load(key)
	check(err)
	c.keys[slot][i].confirm(key, e.verified())
	return key
}

func (c cacheLoad) step(w *worker) {
	i, e := w.IntN(cachedKeys), newEntry(w.Uint64()|1)
	key, note := c.load(w.slot, i), &c.keys[w.slot][i]
	switch n := w.IntN(10); n {
	case 0:
		note.change(0, func() { check(c.Delete(key)) })
	case 1:
		waitBriefly(func(ctx context.Context) error {
			_, err := c.LoadOrCompute(ctx, computedKey, func(context.Context) (entry, time.Duration, error) { return e, briefly, nil })
			return err
		})
	default:
		note.change(e.Version, func() { check(c.Store(key, e, time.Duration(n/8)*time.Hour)) })
	}
}

func (c cacheLoad) audit() {
	stats := must(c.Stats())
	require(stats.Bytes <= cacheBytes, "the cache is over its bound: %+v", stats)
	for slot := range slots {
		for i := range cachedKeys {
			c.load(slot, i)
		}
	}
	must(c.LoadOrCompute(forever, computedKey, func(context.Context) (entry, time.Duration, error) { return entry{}, -1, nil }))
}

func (cacheLoad) remove() { check(cache.Remove(seg, "cache")) }
