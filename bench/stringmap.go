package main

import (
	"github.com/casement/casement/structures/hashmap"
	"github.com/casement/casement/structures/skiplist"
)

// The sides of maps.go. Each has loops of its own, as in set.go.

type stringMap interface {
	storeAll(entries []query[string])
	loadAll(c *control, queries []query[string]) uint64 // a lookupLoop
}

type hashedMap struct{ *hashmap.Map[string, uint64] }

func newHashed(w *worker) hashedMap {
	m, err := hashmap.Open[string, uint64](w.attach(), "map")
	must(err)
	return hashedMap{m}
}

func (m hashedMap) storeAll(entries []query[string]) {
	for _, e := range entries {
		must(m.Store(e.key, e.value))
	}
}

func (m hashedMap) loadAll(c *control, queries []query[string]) uint64 {
	return lookUpAll(m.Map, c, queries)
}

type sortedMap struct{ *skiplist.Map[string, uint64] }

func newSorted(w *worker) sortedMap {
	m, err := skiplist.Open[string, uint64](w.attach(), "skiplist")
	must(err)
	return sortedMap{m}
}

func (m sortedMap) storeAll(entries []query[string]) {
	for _, e := range entries {
		must(m.Store(e.key, e.value))
	}
}

func (m sortedMap) loadAll(c *control, queries []query[string]) (done uint64) {
	for ; done < uint64(len(queries)) && c.more(); done++ {
		value, found, err := m.Load(queries[done].key)
		must(err)
		check(found && value == queries[done].value, "wrong value")
	}
	return done
}

type goMap map[string]uint64

func newGoMap(*worker) goMap { return goMap{} }

func (m goMap) storeAll(entries []query[string]) {
	for _, e := range entries {
		m[e.key] = e.value
	}
}

func (m goMap) loadAll(c *control, queries []query[string]) (done uint64) {
	for ; done < uint64(len(queries)) && c.more(); done++ {
		value, found := m[queries[done].key]
		check(found && value == queries[done].value, "wrong value")
	}
	return done
}
