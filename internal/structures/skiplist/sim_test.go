//go:build sim

package skiplist_test

import (
	"testing"

	"github.com/casement/casement/internal/testing/simkeyed"
	"github.com/casement/casement/internal/testing/simtest"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/skiplist"
)

// A leaf is full with two keys, and a node with four children. Either is sparse with one. So keys
// that rise leave two in each leaf, and keys that fall leave one.
func TestSim(t *testing.T) {
	type ops = []simkeyed.Op
	seq, load, store, del, toggle := simkeyed.Seq, simkeyed.Load, simkeyed.Store, simkeyed.Delete, simkeyed.Toggle
	popMin, trim := simkeyed.PopMin, (*simkeyed.Client).Trim
	fullRoot := store(9, 8, 7, 6, 5)    // (5 6 | 7 | 8 | 9)
	twoNodes := seq(fullRoot, store(4)) // (4 5 | 6 | 7) (8 | 9)
	ints := simkeyed.Subject("skiplist", simOpen(simInts), skiplist.Remove, []simkeyed.Scenario{
		{Name: "pop", Small: true, Before: ops{store(2, 3)}, Race: ops{popMin, popMin}},
		{Name: "first-split", Small: true, Before: ops{store(1, 2)}, Race: ops{store(3), simkeyed.Max}},
		{Name: "leaf-split", Long: true, Before: ops{store(2, 4, 6)}, Race: ops{store(3), seq(simkeyed.Rank(6), toggle(6))}},
		{Name: "root-split", Long: true, Before: ops{fullRoot}, Race: ops{store(4), seq(load(9), store(8))}},
		{Name: "node-split", Long: true, Before: ops{seq(twoNodes, store(3))}, Race: ops{store(2), simkeyed.Len}},
		{Name: "leaf-merge", Before: ops{store(1, 2, 3)}, Race: ops{del(1), seq(simkeyed.ReverseRange, store(3))}},
		{Name: "stale-intent", Long: true, Before: ops{store(1, 2, 3)}, Dying: simkeyed.CutShort(store(3)), Race: ops{del(1), (*simkeyed.Client).Recover}},
		{Name: "node-merge", Long: true, Before: ops{seq(twoNodes, del(7))}, Race: ops{del(9), simkeyed.Range}},
		{Name: "empty-cells", Long: true, Full: true, Before: ops{store(2, 3, 4, 5)}, Race: ops{seq(del(2), del(3), simkeyed.Min), seq(store(1), del(4))}},
		{Name: "compact", Long: true, Before: ops{simtest.Scattered(store(1, 2, 3), 64)}, Race: ops{trim, store(3)}},
	})
	ints.Random = append(ints.Random, popMin, simkeyed.Min, simkeyed.Max, simkeyed.ReverseRange, simkeyed.Rank(5), store(7, 6, 5), seq(del(6), del(4)))
	large := simkeyed.Subject("large", simOpen(simLarge), skiplist.Remove, []simkeyed.Scenario{
		{Name: "split", Long: true, Before: ops{store(1, 3)}, Race: ops{store(2), seq(store(3), simkeyed.Range)}},
	})
	large.Random = ints.Random
	simtest.Run(t, ints, large)
}

func TestSimCheckBesideReuse(t *testing.T) { simkeyed.CheckBesideReuse(t, simOpen(simInts)) }

var (
	simInts  = simkeyed.Numbers(func(k int) int { return k })
	simLarge = simkeyed.Bytes(simkeyed.SortedString, simkeyed.LargeSize)
)

func simOpen[K comparable, V any](c *simkeyed.Coding[K, V]) func(*segment.Segment, string) (simkeyed.Handle, error) {
	return func(s *segment.Segment, name string) (simkeyed.Handle, error) {
		m, err := skiplist.Open[K, V](s, name)
		h := simkeyed.Coded(m, c, skiplist.Set, skiplist.Delete)
		h.Ends, h.Ordered = simEnds[K, V]{m, c}, true
		return h, err
	}
}

// simEnds is the calls that only an ordered map has, on the model's keys and values.
type simEnds[K comparable, V any] struct {
	m *skiplist.Map[K, V]
	*simkeyed.Coding[K, V]
}

func (e simEnds[K, V]) decoded(k K, v V, ok bool, err error) (int, int, bool, error) {
	return e.Key(k), e.Decode(v), ok, err
}

func (e simEnds[K, V]) Min() (k, v int, ok bool, err error)    { return e.decoded(e.m.Min()) }
func (e simEnds[K, V]) Max() (k, v int, ok bool, err error)    { return e.decoded(e.m.Max()) }
func (e simEnds[K, V]) PopMin() (k, v int, ok bool, err error) { return e.decoded(e.m.PopMin()) }
func (e simEnds[K, V]) Rank(k int) (int, error)                { return e.m.Rank(e.Keys[k]) }

func (e simEnds[K, V]) ReverseRange(f func(k, v int) bool) error {
	return e.m.ReverseRange(e.Visitor(f))
}
