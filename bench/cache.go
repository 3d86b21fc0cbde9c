package main

import (
	"math"
	"runtime"
	"slices"
	"time"

	"github.com/maypok86/otter/v2"

	"github.com/casement/casement/structures/cache"
)

// A cache's workload: 90% loads and 10% stores of 100-byte values, whose keys have a Zipf distribution.

func init() {
	small, large := cacheLoad{keys: 100_000}, cacheLoad{keys: million}
	expiring := cacheLoad{keys: 100_000, ttl: time.Hour}
	evicting := cacheLoad{keys: million, room: 100_000}
	addSuite(suite{name: "cache", order: 5, rows: []row{
		small.row("cache100k", rival{sides: []side{small.memcached()}, must: 30}),
		large.row("cache1m"),
		expiring.row("cache-ttl"),
		evicting.row("cache-evict"),
		versus("cache-load-1m", nanoseconds, cacheCost(million, loadOne).cost, "100,000 keys", cacheCost(100_000, loadOne).cost).local(),
		versus("cache-store-1m", nanoseconds, cacheCost(million, storeNew).cost, "100,000 keys", cacheCost(100_000, storeNew).cost).local(),
	}})
}

const (
	cachedSize = 100
	// cachedCost is what an entry takes of Casement's bound: its block, and its part of the index.
	cachedCost = 176
)

// cached has the values, one for each low byte of a key. Otter shares them, and copies nothing.
var cached = func() (values [256][]byte) {
	for i := range values {
		values[i] = slices.Repeat([]byte{byte(i)}, cachedSize)
	}
	return values
}()

func checkCached(key uint64, value []byte) {
	check(len(value) == cachedSize && value[0] == byte(key) && value[cachedSize-1] == byte(key), "wrong value")
}

// A cacheClient is one worker's way to a cache. The cost of the interface is the same for all.
type cacheClient interface {
	load(key uint64) (value []byte, found bool)
	store(key uint64)
}

type cacheLoad struct {
	keys uint64
	room uint64 // for so many entries; zero for all
	ttl  time.Duration
}

func (l cacheLoad) entries() uint64 {
	if l.room == 0 {
		return 2 * l.keys
	}
	return l.room
}

func (l cacheLoad) row(name string, others ...rival) row {
	inOneProcess := side{name: "otter (one process)", measure: l.betweenThreads().rate}
	return row{
		name: name, unit: perSecond, ours: casement(l.betweenProcesses(l.openShared).rate),
		rivals: append(others, rival{sides: []side{inOneProcess}, must: 0.85, aim: 1.2}),
	}
}

// zipfKeys draws n keys below keys, with the exponent 0.99, by inverting the continuous distribution.
// A key's rank says nothing of the order in which a cache is filled.
func zipfKeys(seed, n int, keys uint64) []uint32 {
	const exponent, stride = 0.99, 2654435761 // a prime
	random, top := newRNG(seed), math.Pow(float64(keys+1), 1-exponent)
	drawn := make([]uint32, n)
	for i := range drawn {
		uniform := float64(random.next()>>11) / (1 << 53)
		rank := uint64(math.Pow(1+uniform*(top-1), 1/(1-exponent))) - 1
		drawn[i] = uint32(rank * stride % keys)
	}
	return drawn
}

// prepare stores one of two shares of the keys, and returns those that a worker is to use.
func (l cacheLoad) prepare(client cacheClient, share int) []uint32 {
	for key := uint64(share); key < l.keys; key += 2 {
		client.store(key)
	}
	return zipfKeys(share, 2*million, l.keys)
}

func (l cacheLoad) run(c *control, client cacheClient, keys []uint32) (t totals) {
	for ; c.more(); t.ops++ {
		key := uint64(keys[t.ops%(2*million)])
		if t.ops%10 == 9 {
			client.store(key)
		} else if value, found := client.load(key); found {
			checkCached(key, value)
		} else {
			check(l.room != 0, "a key is missing")
		}
	}
	return t
}

// warmUp runs for a moment on the second half of the keys drawn.
func (l cacheLoad) warmUp(client cacheClient, keys []uint32) {
	var c control
	time.AfterFunc(200*time.Millisecond, func() { c.timeUp.Store(true) })
	l.run(&c, client, slices.Concat(keys[million:], keys[:million]))
}

func (l cacheLoad) betweenProcesses(open func(*worker) cacheClient) workerGroup {
	return newWorkerGroup(2, func(w *worker) {
		client := open(w)
		w.pin()
		keys := l.prepare(client, w.Index)
		w.barrier()
		l.warmUp(client, keys)
		w.start()
		w.finish(l.run(w.control, client, keys))
	})
}

func (l cacheLoad) betweenThreads() workerGroup {
	return newWorkerGroup(1, func(w *worker) {
		client := l.openOtter()
		var keys [2][]uint32
		w.together(2, func(g int) totals {
			keys[g] = l.prepare(client, g)
			return totals{}
		})
		w.together(2, func(g int) totals {
			l.warmUp(client, keys[g])
			return totals{}
		})
		runtime.GC()
		w.start()
		w.together(2, func(g int) totals {
			pin(g)
			return l.run(w.control, client, keys[g])
		})
		w.finish(totals{})
	})
}

type sharedCache struct {
	*cache.Cache[uint64, []byte]
	ttl time.Duration
}

func (l cacheLoad) openShared(w *worker) cacheClient {
	c, err := cache.Open[uint64, []byte](w.attach(), "cache", int64(l.entries()*cachedCost))
	must(err)
	return sharedCache{c, l.ttl}
}

func (c sharedCache) store(key uint64) { must(c.Store(key, cached[byte(key)], c.ttl)) }

func (c sharedCache) load(key uint64) ([]byte, bool) {
	value, found, err := c.Load(key)
	must(err)
	return value, found
}

type otterCache struct{ *otter.Cache[uint64, []byte] }

func (l cacheLoad) openOtter() cacheClient {
	options := otter.Options[uint64, []byte]{MaximumSize: int(l.entries()), InitialCapacity: int(min(l.entries(), l.keys))}
	if l.ttl != 0 {
		options.ExpiryCalculator = otter.ExpiryWriting[uint64, []byte](l.ttl)
	}
	return otterCache{otter.Must(&options)}
}

func (c otterCache) store(key uint64)               { c.Set(key, cached[byte(key)]) }
func (c otterCache) load(key uint64) ([]byte, bool) { return c.GetIfPresent(key) }

// cacheCost times one worker's calls on a cache that is full, with about so many entries.
func cacheCost(entries uint64, call func(client cacheClient, entries, random uint64)) workerGroup {
	return newWorkerGroup(1, func(w *worker) {
		client, random := cacheLoad{room: entries}.openShared(w), newRNG(0)
		w.pin()
		for key := range entries + entries/8 {
			client.store(key)
		}
		w.start()
		var t totals
		for ; w.more(); t.ops++ {
			call(client, entries, random.next())
		}
		w.finish(t)
	})
}

// loadOne loads a uniform key, of those that the cache has kept.
func loadOne(client cacheClient, entries, random uint64) {
	key := uint64(uint32(random)) * (entries * 3 / 4) >> 32
	if value, found := client.load(key); found {
		checkCached(key, value)
	}
}

// storeNew stores a new key, which evicts another.
func storeNew(client cacheClient, _, random uint64) { client.store(random) }
