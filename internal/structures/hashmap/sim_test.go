//go:build sim

package hashmap_test

import (
	"testing"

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
	simtest.Run(t, simkeyed.Subject("map", simOpen, hashmap.Remove, []simkeyed.Scenario{
		{Name: "split", Small: true, Before: ops{store(1)}, Race: ops{store(2), seq(loadAndDelete(1), load(2))}},
		{Name: "bucket-page", Small: true, Before: ops{store(1, 2, 3)}, Race: ops{store(4), store(5)}},
		{Name: "grow", Before: ops{store(1, 2, 3, 4, 5, 6, 7)}, Race: ops{seq(store(8), load(1), load(2), load(3)), seq(toggle(9), load(4), load(5), simkeyed.Range)}},
		{Name: "deepest-page", Before: ops{store(1, 2, 3, 4, 5, 6, 7, 8)}, Race: ops{seq(toggle(1), store(1), toggle(2), store(2)), store(9)}},
		{Name: "replace", Small: true, Before: ops{store(1, 2, 3)}, Race: ops{store(2), seq(toggle(2), loadOrStore(2))}},
		{Name: "remove", Cold: true, Before: ops{seq(store(1, 2, 3, 4, 5), (*simkeyed.Client).Close)}, Race: ops{(*simkeyed.Client).Remove, (*simkeyed.Client).Remove}},
		{Name: "compact", Before: ops{simkeyed.Scatter}, Race: ops{(*simkeyed.Client).Trim, seq(store(5), simkeyed.Len)}},
		{Name: "full", Full: true, Before: ops{store(1, 2, 3)}, Race: ops{seq(loadAndDelete(1), store(4, 5)), load(3)}},
	}))
}

func simOpen(s *segment.Segment, name string) (simkeyed.Handle, error) {
	m, err := hashmap.Open[int, int](s, name)
	return simkeyed.Handle{Map: m, Toggle: simkeyed.ToggleWith(m.Update, hashmap.Set, hashmap.Delete)}, err
}
