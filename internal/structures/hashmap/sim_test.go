//go:build sim

package hashmap_test

import (
	"testing"

	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/leaves"
	"github.com/casement/casement/internal/testing/simkeyed"
	"github.com/casement/casement/internal/testing/simtest"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/hashmap"
)

// A map has a cell for each key, and two at least. It shrinks once it has over twice as many. A leaf
// is full with three keys. The key 8 goes with 0, and the cells divide the rest like this:
//
//	2 cells  | 0 1 2 3 | 4 5 6 7 |       in the first page, which lies in the root
//	3 cells  | 0 1 | 2 3 | 4 5 6 7 |     in a page that has replaced that
//	4 cells  | 0 1 | 2 3 | 4 5 | 6 7 |
//	5 cells  | 0 | 1 | 2 3 | 4 5 | 6 7 | and in a second page, which needs a directory
func TestSim(t *testing.T) {
	type ops = []simkeyed.Op
	seq, load, store, toggle, del := simkeyed.Seq, simkeyed.Load, simkeyed.Store, simkeyed.Toggle, simkeyed.Delete
	trim, adopt := (*simkeyed.Client).Trim, (*simkeyed.Client).Recover
	ints := simkeyed.Subject("map", simOpen(simInts), hashmap.Remove, []simkeyed.Scenario{
		{Name: "replace", Small: true, Before: ops{store(1, 2)}, Race: ops{store(1), toggle(2)}},
		{Name: "load", Before: ops{store(1)}, Race: ops{load(1), store(1)}},
		{Name: "outgrow", Long: true, Before: ops{store(1, 2)}, Race: ops{store(4), seq(load(2), toggle(1))}},
		{Name: "split", Before: ops{store(1, 4, 6)}, Race: ops{store(2), seq(load(6), simkeyed.Len, del(4))}},
		{Name: "full-leaf", Long: true, Before: ops{store(4, 5, 6)}, Race: ops{store(7), simkeyed.Range}},
		{Name: "add-page", Long: true, Before: ops{store(0, 1, 2, 4)}, Race: ops{store(6), load(1)}},
		{Name: "merge", Long: true, Before: ops{seq(store(0, 1, 8, 2, 4), del(2), del(4))}, Race: ops{del(8), seq(simkeyed.Len, toggle(1))}},
		{Name: "stale-intent", Long: true, Before: ops{store(1, 4, 6)}, Dying: simkeyed.CutShort(store(4)), Race: ops{store(2), adopt}},
		{Name: "remove", Cold: true, Before: ops{seq(store(1, 2, 4), (*simkeyed.Client).Close)}, Race: ops{(*simkeyed.Client).Remove, (*simkeyed.Client).Remove}},
		{Name: "compact", Long: true, Before: ops{simtest.Scattered(store(1, 4, 6), 48)}, Race: ops{trim, toggle(1)}},
		{Name: "dead-entry", Before: ops{seq(store(1, 2), del(1), store(4, 6))}, Race: ops{simkeyed.LoadAndDelete(2), store(2)}},
		{Name: "tidy", Long: true, Before: ops{seq(store(1, 2), del(1))}, Race: ops{trim, toggle(2)}},
		{Name: "full", Full: true, Before: ops{store(1, 2)}, Race: ops{seq(del(1), store(4)), load(2)}},
	})
	ints.Random = append(ints.Random, store(7), seq(del(4), del(5), del(6)))
	large := simkeyed.Subject("large", simOpen(simLarge), hashmap.Remove, []simkeyed.Scenario{
		{Name: "replace", Before: ops{store(1, 2)}, Race: ops{store(2), seq(load(2), load(1))}},
		// The first key in 2's leaf lay in a large entry, which has been freed.
		{Name: "dead-key", Long: true, Before: ops{seq(store(1, 2), del(1))}, Race: ops{del(2), load(2)}},
		{Name: "clear", Long: true, Before: ops{store(1, 2, 4)}, Race: ops{simkeyed.Clear, seq(simkeyed.Range, toggle(1))}},
		{Name: "compact", Long: true, Before: ops{simtest.Scattered(store(5), 160)}, Race: ops{trim, toggle(5)}},
	})
	inPlace := simkeyed.Subject("in-place", simOpenInPlace, hashmap.Remove, []simkeyed.Scenario{
		{Name: "replace", Before: ops{store(1)}, Race: ops{store(1), load(1)}},
	})
	// Each store leaves its old leaf as a spare, which the next one takes.
	spares := simkeyed.Subject("spares", simOpenWith(simInts, true), hashmap.Remove, []simkeyed.Scenario{
		{Name: "reuse", Before: ops{store(1, 5)}, Race: ops{store(1, 5, 5), seq(load(1), toggle(1))}},
	})
	spares.Churn = seq(spares.Churn, adopt) // which frees the spares, and only that counts as reuse
	simtest.Run(t, ints, large, inPlace, spares)
}

func TestSimCheckBesideReuse(t *testing.T) { simkeyed.CheckBesideReuse(t, simOpen(simInts)) }

var (
	simInts  = simkeyed.Numbers(simkeyed.HashedInt)
	simLarge = simkeyed.Bytes(simkeyed.HashedString, simkeyed.LargeSize)
	simBytes = simkeyed.Bytes(simkeyed.HashedInt, 1)
)

func simOpen[K comparable, V any](c *simkeyed.Coding[K, V]) func(*segment.Segment, string) (simkeyed.Handle, error) {
	return simOpenWith(c, false)
}

func simOpenWith[K comparable, V any](c *simkeyed.Coding[K, V], recycles bool) func(*segment.Segment, string) (simkeyed.Handle, error) {
	return func(s *segment.Segment, name string) (simkeyed.Handle, error) {
		leaves.Recycles = recycles
		m, err := hashmap.Open[K, V](s, name)
		return simkeyed.Coded(m, c, hashmap.Set, hashmap.Delete), err
	}
}

func simOpenInPlace(s *segment.Segment, name string) (simkeyed.Handle, error) {
	leaves.Recycles = false
	m, err := hashmap.Open[int, []byte](s, name)
	return simkeyed.Coded(simInPlace{m}, simBytes, hashmap.Set, hashmap.Delete), err
}

// simInPlace stores and loads in place. Its callbacks access the value in a step.
type simInPlace struct{ *hashmap.Map[int, []byte] }

func (m simInPlace) Store(k int, v []byte) error {
	return hashmap.StoreInPlace(m.Map, k, len(v), func(b []byte) error {
		shm.Copy(b, v)
		return nil
	})
}

func (m simInPlace) Load(k int) (v []byte, ok bool, err error) {
	ok, err = hashmap.LoadInPlace(m.Map, k, func(b []byte) error {
		v = make([]byte, len(b))
		shm.Copy(v, b)
		return nil
	})
	return v, ok, err
}
