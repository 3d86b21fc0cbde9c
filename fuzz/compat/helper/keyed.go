package main

import (
	"bytes"
	"strconv"
	"sync/atomic"

	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/hashmap"
	"github.com/casement/casement/structures/list"
	"github.com/casement/casement/structures/skiplist"
)

func init() {
	workloads["list"] = func() workload {
		return openKeyed("list", must(list.Open[string, entry](seg, "list")), list.Set, list.Remove, 32)
	}
	workloads["skiplist"] = func() workload {
		return openKeyed("skiplist", must(skiplist.Open[string, entry](seg, "skiplist")), skiplist.Set, skiplist.Remove, maxKeys)
	}
	workloads["map"] = func() workload {
		return openKeyed("map", must(hashmap.Open[string, entry](seg, "map")), hashmap.Set, hashmap.Remove, maxKeys)
	}
}

// keyed is what a list, a skip list and a map have in common.
type keyed[K comparable, V, Op any] interface {
	Load(K) (V, bool, error)
	Store(K, V) error
	LoadOrStore(K, V) (V, bool, error)
	LoadAndDelete(K) (V, bool, error)
	Update(K, func(V, bool) (V, Op)) (V, error)
	Range(func(K, V) bool) error
	Len() (int, error)
	Close() error
}

// entry follows from its version. The zero entry stands for none.
type entry struct {
	Version uint64
	Body    []byte
}

func newEntry(version uint64) entry {
	return entry{version, pattern(version, sizeFor(version, 20_000))}
}

func (e entry) verified() uint64 {
	require(bytes.Equal(e.Body, newEntry(e.Version).Body), "the value of version %d is torn", e.Version)
	return e.Version
}

const (
	maxKeys   = 1 << 12 // for each slot
	sharedKey = "all update this"
)

type keyedLedger struct {
	opens   atomic.Int64
	updates tally
	keys    [slots][maxKeys]versioned
}

type keyedLoad[Op any] struct {
	keyed[string, entry, Op]
	*keyedLedger
	name     string
	set      Op
	removeIn func(*segment.Segment, string) error
	most     int
}

func openKeyed[Op any](name string, k keyed[string, entry, Op], set Op, remove func(*segment.Segment, string) error, most int) workload {
	ledger := openLedger[keyedLedger](name)
	ledger.opens.Add(1)
	return &keyedLoad[Op]{k, ledger, name, set, remove, most}
}

// load checks a key against the ledger.
func (k *keyedLoad[Op]) load(slot, i int) (key string, version uint64) {
	key = strconv.Itoa(i*slots + slot)
	e, _, err := k.Load(key)
	check(err)
	k.keys[slot][i].confirm(k.name+" key "+key, e.verified())
	return key, e.Version
}

func (k *keyedLoad[Op]) step(w *worker) {
	// The keys double with each process that joins, so that growth goes on through the kills.
	i := w.IntN(min(k.most, 1<<min(k.opens.Load(), 20)))
	key, had := k.load(w.slot, i)
	note, version := &k.keys[w.slot][i], w.Uint64()|1
	switch n := w.IntN(500); {
	case n < 100:
		note.change(0, func() {
			e, _, err := k.LoadAndDelete(key)
			require(err == nil && e.verified() == had, "deleting %s gave version %d, not %d: %v", key, e.Version, had, err)
		})
	case n < 200 && had == 0:
		note.change(version, func() {
			_, loaded, err := k.LoadOrStore(key, newEntry(version))
			require(err == nil && !loaded, "LoadOrStore found %s, which Load did not: %v", key, err)
		})
	case n < 400:
		note.change(version, func() { check(k.Store(key, newEntry(version))) })
	case n < 499:
		k.updates.count(func() uint64 {
			return must(k.Update(sharedKey, func(old entry, _ bool) (entry, Op) { return newEntry(old.verified() + 1), k.set })).Version
		})
	default:
		k.scan(100)
	}
}

// scan checks up to most entries, and returns how many it saw.
func (k *keyedLoad[Op]) scan(most int) int {
	seen := map[string]bool{}
	check(k.Range(func(key string, e entry) bool {
		require(!seen[key], "Range saw %s twice", key)
		e.verified()
		seen[key] = true
		return len(seen) < most
	}))
	return len(seen)
}

func (k *keyedLoad[Op]) audit() {
	shared, found, err := k.Load(sharedKey)
	check(err)
	k.updates.audit(shared.verified())
	keys := 0
	if found {
		keys++
	}
	for slot := range slots {
		for i := range k.most {
			_, version := k.load(slot, i)
			if version != 0 {
				keys++
			}
		}
	}
	length, ranged := must(k.Len()), k.scan(keys+1)
	require(length == keys && ranged == keys, "the %s has %d keys, but Len says %d and Range %d", k.name, keys, length, ranged)
}

func (k *keyedLoad[Op]) remove() { check(k.removeIn(seg, k.name)) }
