//go:build !sim

package crash_test

// A cache may forget any key. But what it has is what was last stored, and what it has forgotten stays so.

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/cache"
)

const (
	soakCacheBytes = env.MiB
	cachedEach     = 16
	computedKey    = -1 // all actors compute and delete this one
)

func newEntry(version uint64) entry { return entry{version, env.Pattern(version, sizeFor(version))} }

// loadCached is loadKey for the cache.
func (a *actor) loadCached(i int) (key int, version uint64) {
	key, note := i*soakActors+a.id, &a.cached[i]
	e, _, err := a.cache.Load(key)
	env.Check(err)
	e.verify()
	env.Require(e.Version == 0 || e.Version == note.was.Load() || e.Version == note.want.Load(),
		"the cached key %d has version %d, not %d or %d", key, e.Version, note.was.Load(), note.want.Load())
	note.was.Store(e.Version)
	note.want.Store(e.Version)
	return key, e.Version
}

func (a *actor) useCache() {
	i, e, ttl := rand.N(cachedEach), newEntry(rand.Uint64()|1), rand.N[time.Duration](2)*rand.N(20*time.Millisecond)
	key, had := a.loadCached(i)
	note := &a.cached[i]
	change := func(version uint64, call func() error) {
		note.want.Store(version)
		if !a.happened(call()) {
			note.want.Store(0)
		}
		note.was.Store(note.want.Load())
	}
	switch rand.N(6) {
	case 0:
		change(0, func() error { return a.cache.Delete(key) })
	case 1:
		change(e.Version, func() error { return a.cache.Store(key, e, ttl) })
	case 2:
		change(e.Version, func() error {
			return env.Err(a.cache.Update(key, func(old entry, _ time.Duration, _ bool) (entry, time.Duration, cache.Op) {
				env.Require(old.Version == had || old.Version == 0, "Update of key %d saw version %d, not %d", key, old.Version, had)
				return e, ttl, cache.Set
			}))
		})
	case 3:
		a.computeCached(e, ttl)
	case 4:
		if !a.tight() { // where the cache would leave nothing for the other structures
			version := rand.Uint64()
			env.Check(a.cache.Store(computedKey-1-rand.N(1000), entry{0, env.Pattern(version, 10*sizeFor(version)%100_000)}, 0))
		}
	case 5:
		switch rand.N(20) {
		case 0:
			change(0, func() error { return a.cache.DeleteFunc(func(k int) bool { return k == key || k == computedKey }) })
		case 1:
			env.Check(a.cache.SetMaxBytes(soakCacheBytes + rand.N[int64](soakCacheBytes)))
		}
	}
}

func (a *actor) computeCached(e entry, ttl time.Duration) {
	ctx, cancel := context.WithTimeout(context.Background(), briefly)
	defer cancel()
	got, err := a.cache.LoadOrCompute(ctx, computedKey, func(context.Context) (entry, time.Duration, error) { return e, ttl, nil })
	if a.happened(err, context.DeadlineExceeded) {
		got.verify()
		env.Check(a.cache.Delete(computedKey))
	}
}

// auditCache leaves it to Check to compare the tallies with the blocks.
func (k *soak) auditCache() {
	stats := env.Must(k.cache.Stats())
	objects := env.Must(k.s.QuickStats()).Objects
	bound := objects[slices.IndexFunc(objects, func(o segment.ObjectStats) bool { return o.Name == "cache" })].Limit
	env.Require(stats.Bytes <= int64(bound), "the cache is over its bound of %d: %+v", bound, stats)
	for id := range soakActors {
		for i := range cachedEach {
			k.actor(id).loadCached(i)
		}
	}
	// The test waits for less time than a claim lasts, so only the claimant's death can end this wait.
	_, err := k.cache.LoadOrCompute(context.Background(), computedKey, func(context.Context) (entry, time.Duration, error) {
		return entry{}, -1, nil
	})
	k.actor(soakActors - 1).happened(err)
}
