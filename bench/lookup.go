package main

import (
	"fmt"
	"runtime"

	"github.com/puzpuzpuz/xsync/v4"

	"github.com/casement/casement/structures/hashmap"
)

// One worker looks up uniform keys, all of which are present. Each map has a loop of its own, as in set.go.

func numberKey(i uint64) uint64 { return i }
func stringKey(i uint64) string { return fmt.Sprintf("user:%08d", i) }

// A query is a key, which shares no memory with the map's, and the value that it must have.
type query[K comparable] struct {
	key   K
	value uint64
}

// drawQueries returns more of them than a branch predictor can learn.
func drawQueries[K comparable](entries uint64, keyOf func(uint64) K) []query[K] {
	queries, random := make([]query[K], max(entries, 1<<18)), newRNG(0)
	for i := range queries {
		n := random.next() % entries
		queries[i] = query[K]{keyOf(n), valueFor(n)}
	}
	return queries
}

// A lookupLoop makes the queries, or fewer if the time is up, and returns how many.
type lookupLoop[K comparable] func(c *control, queries []query[K]) uint64

func timeLookups[K comparable](w *worker, loop lookupLoop[K], queries []query[K]) {
	runtime.GC()
	w.pin()
	loop(new(control), queries[:1<<18]) // to warm the caches
	w.start()
	var t totals
	for w.more() {
		t.ops += loop(w.control, queries)
	}
	w.finish(t)
}

func lookupRow[K comparable](name string, entries uint64, keyOf func(uint64) K) row {
	costOf := func(fill func(*worker, uint64, func(uint64) K) lookupLoop[K]) measurer {
		return newWorkerGroup(1, func(w *worker) {
			timeLookups(w, fill(w, entries, keyOf), drawQueries(entries, keyOf))
		}).cost
	}
	return row{
		name: name, unit: nanoseconds, ours: casement(costOf(sharedLookups[K])), anyMode: true,
		rivals: []rival{{sides: []side{{name: "xsync.Map", measure: costOf(xsyncLookups[K])}}, must: 0.65, aim: 1}},
	}
}

func sharedLookups[K comparable](w *worker, entries uint64, keyOf func(uint64) K) lookupLoop[K] {
	m, err := hashmap.Open[K, uint64](w.attach(), "map")
	must(err)
	for i := range entries {
		must(m.Store(keyOf(i), valueFor(i)))
	}
	return func(c *control, queries []query[K]) uint64 { return lookUpAll(m, c, queries) }
}

func lookUpAll[K comparable](m *hashmap.Map[K, uint64], c *control, queries []query[K]) (done uint64) {
	for ; done < uint64(len(queries)) && c.more(); done++ {
		value, found, err := m.Load(queries[done].key)
		must(err)
		check(found && value == queries[done].value, "wrong value")
	}
	return done
}

func xsyncLookups[K comparable](_ *worker, entries uint64, keyOf func(uint64) K) lookupLoop[K] {
	m := xsync.NewMap[K, uint64](xsync.WithPresize(int(entries)))
	for i := range entries {
		m.Store(keyOf(i), valueFor(i))
	}
	return func(c *control, queries []query[K]) (done uint64) {
		for ; done < uint64(len(queries)) && c.more(); done++ {
			value, found := m.Load(queries[done].key)
			check(found && value == queries[done].value, "wrong value")
		}
		return done
	}
}
