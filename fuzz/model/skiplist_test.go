//go:build !sim

package model_test

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/skiplist"
)

// orderKey often begins with the greatest order that there is.
type orderKey struct {
	Book  uint64
	Name  string
	Price float64
	When  time.Time
}

func (a orderKey) compare(b orderKey) int {
	return cmp.Or(cmp.Compare(a.Book, b.Book), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Price, b.Price), a.When.Compare(b.When))
}

func TestSkipListMatchesModel(t *testing.T) {
	t.Run("int64", func(t *testing.T) { checkSkipList(t, intKeys, number, cmp.Compare) })
	t.Run("struct", func(t *testing.T) {
		checkSkipList(t, rapid.Custom(func(t *rapid.T) orderKey {
			return orderKey{
				rapid.SampledFrom([]uint64{0, math.MaxUint64}).Draw(t, "book"),
				rapid.SampledFrom([]string{"", "\x00", "a", "\xff\xff\xff\xff"}).Draw(t, "name"),
				floatKeys.Draw(t, "price"),
				time.Unix(0, rapid.Int64Range(-1, 1).Draw(t, "when")).UTC(),
			}
		}), func(i int) orderKey {
			return orderKey{Name: "a", Price: float64(i), When: time.Unix(0, 0).UTC()}
		}, orderKey.compare)
	})
}

// skipListMachine adds the calls that depend on the order.
type skipListMachine[K comparable] struct {
	keyedMachine[K, skiplist.Op]
	compare func(a, b K) int
}

func checkSkipList[K comparable](t *testing.T, keys *rapid.Generator[K], crowdKey func(int) K, compare func(a, b K) int) {
	rapid.Check(t, func(t *rapid.T) {
		m := skipListMachine[K]{keyedMachine[K, skiplist.Op]{keys: keys, crowdKey: crowdKey, remove: skiplist.Remove}, compare}
		m.open = func(s *segment.Segment) env.Keyed[K, env.Record, skiplist.Op] {
			return env.Must(skiplist.Open[K, env.Record](s, "t"))
		}
		m.run(t, map[string]func(*rapid.T){
			"ends": m.ends, "range in order": m.rangeInOrder, "rank": m.rank,
			"compact": func(t *rapid.T) { env.OK(t, m.mappings[side(t)].Trim()) },
		})
	})
}

func (m *skipListMachine[K]) either(t *rapid.T) *skiplist.Map[K, env.Record] {
	return m.handles[side(t)].(*skiplist.Map[K, env.Record])
}

func (m *skipListMachine[K]) ends(t *rapid.T) {
	h, inOrder := m.either(t), slices.SortedFunc(maps.Keys(m.model), m.compare)
	name := rapid.SampledFrom([]string{"Min", "Max", "PopMin"}).Draw(t, "call")
	k, v, ok, err := map[string]func() (K, env.Record, bool, error){"Min": h.Min, "Max": h.Max, "PopMin": h.PopMin}[name]()
	env.OK(t, err)
	env.Equal(t, "found", ok, len(inOrder) > 0)
	if !ok {
		return
	}
	if name == "Max" {
		slices.Reverse(inOrder)
	}
	env.Equal(t, "key", k, inOrder[0])
	env.Same(t, "value", v, m.model[k])
	if name == "PopMin" {
		delete(m.model, k)
	}
}

func (m *skipListMachine[K]) rank(t *rapid.T) {
	for _, k := range []K{m.keys.Draw(t, "key"), m.crowdKey(rapid.IntRange(-500, 500).Draw(t, "number"))} {
		lower := 0
		for other := range m.model {
			if m.compare(other, k) < 0 {
				lower++
			}
		}
		env.Equal(t, "rank", env.Must(m.either(t).Rank(k)), lower)
	}
}

// rangeInOrder may delete each key that it is shown.
func (m *skipListMachine[K]) rangeInOrder(t *rapid.T) {
	h, from := m.either(t), m.keys.Draw(t, "from")
	most, deleting := rapid.IntRange(1, 100).Draw(t, "most"), rapid.IntRange(0, 3).Draw(t, "die") == 3
	want := slices.SortedFunc(maps.Keys(m.model), m.compare)
	var got []K
	visit := func(k K, v env.Record) bool {
		env.Equal(t, "value", v.ID, m.model[k].ID)
		got = append(got, k)
		if deleting {
			delete(m.model, k)
			env.OK(t, h.Delete(k))
		}
		return len(got) < most
	}
	switch rapid.SampledFrom([]string{"RangeFrom", "ReverseRange", "ReverseRangeFrom"}).Draw(t, "call") {
	case "RangeFrom":
		want = slices.DeleteFunc(want, func(k K) bool { return m.compare(k, from) < 0 })
		env.OK(t, h.RangeFrom(from, visit))
	case "ReverseRange":
		slices.Reverse(want)
		env.OK(t, h.ReverseRange(visit))
	case "ReverseRangeFrom":
		slices.Reverse(want)
		want = slices.DeleteFunc(want, func(k K) bool { return m.compare(k, from) > 0 })
		env.OK(t, h.ReverseRangeFrom(from, visit))
	}
	env.Same(t, "keys", got, want[:min(most, len(want))])
}
