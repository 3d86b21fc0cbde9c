//go:build sim

package hashmap_test

import (
	"testing"

	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/testing/simkeyed"
	"github.com/casement/casement/internal/testing/simtest"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/hashmap"
)

func TestSim(t *testing.T) {
	type ops = []simkeyed.Op
	seq, load, store, toggle := simkeyed.Seq, simkeyed.Load, simkeyed.Store, simkeyed.Toggle
	loadOrStore, loadAndDelete := simkeyed.LoadOrStore, simkeyed.LoadAndDelete
	// The map has two buckets from its second key, four from its fourth and eight from its eighth.
	// Bucket 2 is in a direct page, buckets 3 to 6 lie one level down, and the rest two.
	ints := simkeyed.Subject("map", simOpen, hashmap.Remove, []simkeyed.Scenario{
		{Name: "split", Small: true, Before: ops{store(1)}, Race: ops{store(2), seq(loadAndDelete(1), load(2))}},
		{Name: "bucket-page", Small: true, Before: ops{store(1, 2, 3)}, Race: ops{store(4), store(5)}},
		{Name: "grow", Before: ops{store(1, 2, 3, 4, 5, 6, 7)}, Race: ops{seq(store(8), load(1), load(2), load(3)), seq(toggle(9), load(4), load(5), simkeyed.Range)}},
		{Name: "deepest-page", Before: ops{store(1, 2, 3, 4, 5, 6, 7, 8)}, Race: ops{seq(toggle(1), store(1), toggle(2), store(2)), store(9)}},
		{Name: "replace", Small: true, Before: ops{store(1, 2, 3)}, Race: ops{store(2), seq(toggle(2), loadOrStore(2))}},
		{Name: "load", Before: ops{store(7)}, Race: ops{load(7), store(7, 1, 2, 3, 4)}}, // 7 comes first in the chain
		{Name: "load-replaced", Before: ops{store(1)}, Race: ops{store(1), seq(simkeyed.Range, load(1))}},
		{Name: "load-grown", Before: ops{store(1, 2, 3)}, Race: ops{seq(load(1), load(2), load(3)), seq(store(4), load(1), load(2), load(3))}},
		{Name: "load-splitting", Before: ops{store(1)}, Race: ops{store(3, 5), seq(loadOrStore(1), load(1))}},
		{Name: "remove", Cold: true, Before: ops{seq(store(1, 2, 3, 4, 5), (*simkeyed.Client).Close)}, Race: ops{(*simkeyed.Client).Remove, (*simkeyed.Client).Remove}},
		{Name: "compact", Before: ops{simkeyed.Scatter}, Race: ops{(*simkeyed.Client).Trim, seq(store(5), simkeyed.Len)}},
		{Name: "full", Full: true, Before: ops{store(1, 2, 3)}, Race: ops{seq(loadAndDelete(1), store(4, 5)), load(3)}},
		{Name: "clear", Before: ops{store(1, 2, 3)}, Race: ops{simkeyed.Clear, store(2, 4)}},
	})
	inPlace := simkeyed.Subject("in-place", simOpenInPlace, hashmap.Remove, []simkeyed.Scenario{
		{Name: "replace", Small: true, Before: ops{store(1)}, Race: ops{store(1), load(1)}},
		{Name: "bucket-page", Before: ops{store(1, 2, 3)}, Race: ops{store(4, 5), store(5)}},
		{Name: "compact", Before: ops{simkeyed.Scatter}, Race: ops{(*simkeyed.Client).Trim, seq(load(5), store(5))}},
	})
	simtest.Run(t, ints, inPlace)
}

func simOpen(s *segment.Segment, name string) (simkeyed.Handle, error) {
	m, err := hashmap.Open[int, int](s, name)
	return simkeyed.Handle{Map: m, Toggle: simkeyed.ToggleWith(m.Update, hashmap.Set, hashmap.Delete)}, err
}

func simOpenInPlace(s *segment.Segment, name string) (simkeyed.Handle, error) {
	inner, err := hashmap.Open[int, []byte](s, name)
	m := simInPlace{inner}
	return simkeyed.Handle{Map: m, Toggle: simkeyed.ToggleWith(m.update, hashmap.Set, hashmap.Delete)}, err
}

// simInPlace stores and loads in place. A value is one byte, which the callbacks access in a step.
type simInPlace struct{ *hashmap.Map[int, []byte] }

func simValue(b []byte) int {
	if len(b) == 0 {
		return 0
	}
	return int(b[0])
}

func (m simInPlace) Store(k, v int) error {
	return hashmap.StoreInPlace(m.Map, k, 1, func(b []byte) error {
		shm.Copy(b, []byte{byte(v)})
		return nil
	})
}

func (m simInPlace) Load(k int) (int, bool, error) {
	value := []byte{0}
	ok, err := hashmap.LoadInPlace(m.Map, k, func(b []byte) error {
		shm.Copy(value, b)
		return nil
	})
	return simValue(value), ok, err
}

func (m simInPlace) LoadOrStore(k, v int) (int, bool, error) {
	b, loaded, err := m.Map.LoadOrStore(k, []byte{byte(v)})
	return simValue(b), loaded, err
}

func (m simInPlace) LoadAndDelete(k int) (int, bool, error) {
	b, loaded, err := m.Map.LoadAndDelete(k)
	return simValue(b), loaded, err
}

func (m simInPlace) Range(f func(k, v int) bool) error {
	return m.Map.Range(func(k int, b []byte) bool { return f(k, simValue(b)) })
}

func (m simInPlace) update(k int, f func(int, bool) (int, hashmap.Op)) (int, error) {
	b, err := m.Update(k, func(old []byte, loaded bool) ([]byte, hashmap.Op) {
		v, op := f(simValue(old), loaded)
		return []byte{byte(v)}, op
	})
	return simValue(b), err
}
