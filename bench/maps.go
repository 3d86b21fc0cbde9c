package main

import (
	"fmt"
	"math/rand/v2"
	"runtime"
)

// One worker fills, reads and walks a map of a million string keys, beside Go's own map.

func init() {
	hashed, sorted := filled(newHashed, stringKey), filled(newSorted, stringKey)
	goLoads := loads(newGoMap, stringKey)
	rangeRow := func(name string, ours workerGroup) row {
		return againstGo(name, ours, "A load from Go's map", goLoads, 1, 0.3)
	}
	addSuite(suite{name: "maps", order: 1, rows: []row{
		againstGo("map-insert", inserts(newHashed, stringKey), "Go's map", inserts(newGoMap, stringKey), 2, 1.2),
		againstGo("map-load", loads(newHashed, stringKey), "Go's map", goLoads, 2, 1.2),
		againstGo("skiplist-insert", inserts(newSorted, prefixedKey), "Go's map", inserts(newGoMap, prefixedKey), 4, 0),
		againstGo("skiplist-load", loads(newSorted, prefixedKey), "Go's map", loads(newGoMap, prefixedKey), 8, 0),
		rangeRow("map-range", walks(hashed, hashedMap.Range)),
		rangeRow("skiplist-range", walks(sorted, sortedMap.Range)),
		rangeRow("skiplist-reverse", walks(sorted, sortedMap.ReverseRange)),
		bounded("map-len", milliseconds, counts(hashed, hashedMap.Len).cost, 13e6),
		bounded("skiplist-len", milliseconds, counts(sorted, sortedMap.Len).cost, 13e6),
		counterRow("map-counter", mapCounter),
		counterRow("skiplist-counter", skipListCounter),
		counterRow("cache-counter", cacheCounter),
	}})
}

// againstGo takes its targets as the most time that Casement may take, in multiples of Go's. An aim of zero is none.
func againstGo(name string, ours workerGroup, goName string, theirs workerGroup, must, aim float64) row {
	v := beside(goName, theirs.cost)
	v.must = 1 / must
	if aim > 0 {
		v.aim = 1 / aim
	}
	return row{name: name, unit: nanoseconds, ours: casement(ours.cost), rivals: []rival{v}, rounds: scaleRounds}.local()
}

func prefixedKey(i uint64) string {
	return fmt.Sprintf("tenants/acme/buckets/photos/2026/images/%08d", i)
}

// stringKeys is how many keys a map gets. Each row fills a map or two, which would be most of a quick run.
func stringKeys(w *worker) uint64 {
	if w.Quick {
		return million / 64
	}
	return million
}

// shuffledEntries returns each key once, with its value.
func shuffledEntries(w *worker, keyOf func(uint64) string) []query[string] {
	entries := make([]query[string], stringKeys(w))
	for i, n := range rand.New(rand.NewPCG(1, 2)).Perm(len(entries)) {
		entries[i] = query[string]{keyOf(uint64(n)), valueFor(uint64(n))}
	}
	return entries
}

func filled[M stringMap](open func(*worker) M, keyOf func(uint64) string) func(*worker) M {
	return func(w *worker) M {
		m := open(w)
		m.storeAll(shuffledEntries(w, keyOf))
		return m
	}
}

// inserts times the whole of a map's growth, however long that takes.
func inserts[M stringMap](open func(*worker) M, keyOf func(uint64) string) workerGroup {
	return newWorkerGroup(1, func(w *worker) {
		m, entries := open(w), shuffledEntries(w, keyOf)
		runtime.GC()
		w.pin()
		w.start()
		m.storeAll(entries)
		w.finish(totals{ops: uint64(len(entries))})
		m.loadAll(new(control), entries[:len(entries)/16]) // checks a sample
	})
}

func loads[M stringMap](open func(*worker) M, keyOf func(uint64) string) workerGroup {
	return newWorkerGroup(1, func(w *worker) {
		timeLookups(w, filled(open, keyOf)(w).loadAll, drawQueries(stringKeys(w), keyOf))
	})
}

// repeats times whole passes over a map, each of which returns its count of operations.
func repeats[M any](open func(*worker) M, pass func(m M, keys uint64) uint64) workerGroup {
	return newWorkerGroup(1, func(w *worker) {
		m := open(w)
		runtime.GC()
		w.pin()
		w.start()
		var t totals
		for t.ops == 0 || w.more() {
			t.ops += pass(m, stringKeys(w))
		}
		w.finish(t)
	})
}

func walks[M any](open func(*worker) M, walk func(M, func(string, uint64) bool) error) workerGroup {
	return repeats(open, func(m M, keys uint64) (seen uint64) {
		var sum uint64
		must(walk(m, func(_ string, value uint64) bool {
			seen, sum = seen+1, sum+value
			return true
		}))
		check(seen == keys && sum == sumOf(1, keys)*golden, "count or checksum differs")
		return seen
	})
}

func counts[M any](open func(*worker) M, length func(M) (int, error)) workerGroup {
	return repeats(open, func(m M, keys uint64) uint64 {
		n, err := length(m)
		must(err)
		check(uint64(n) == keys, "wrong length")
		return 1
	})
}
