//go:build sim

package list_test

import (
	"fmt"
	"testing"

	"github.com/casement/casement/internal/testing/simkeyed"
	"github.com/casement/casement/internal/testing/simtest"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/list"
)

func TestSim(t *testing.T) {
	type ops = []simkeyed.Op
	seq, load, store, toggle := simkeyed.Seq, simkeyed.Load, simkeyed.Store, simkeyed.Toggle
	loadOrStore, loadAndDelete, trim := simkeyed.LoadOrStore, simkeyed.LoadAndDelete, (*simkeyed.Client).Trim
	intKeys := simkeyed.Subject("list", simOpenInts, list.Remove, []simkeyed.Scenario{
		{Name: "insert", Small: true, Before: ops{store(1)}, Race: ops{loadOrStore(2), loadOrStore(2)}},
		{Name: "replace", Small: true, Before: ops{store(1, 2)}, Race: ops{store(2), seq(loadAndDelete(2), load(2))}},
		{Name: "neighbours", Small: true, Before: ops{store(1, 2, 4)}, Race: ops{loadAndDelete(2), seq(loadAndDelete(1), store(3))}},
		{Name: "update", Small: true, Before: ops{store(1)}, Race: ops{toggle(1), seq(toggle(1), toggle(1))}},
		{Name: "search", Small: true, Before: ops{store(1, 2, 3)}, Race: ops{load(3), seq(loadAndDelete(2), store(3))}},
		{Name: "range", Small: true, Before: ops{store(1, 2, 3)}, Race: ops{simkeyed.Range, seq(store(2), loadAndDelete(1))}},
		{Name: "nested", Before: ops{store(1, 2)}, Race: ops{simkeyed.RangeDeleting, store(1)}},
		{Name: "three", Before: ops{store(1, 2, 3)}, Race: ops{store(2), seq(loadAndDelete(3), toggle(2)), seq(loadAndDelete(1), simkeyed.Range, simkeyed.Len)}},
		{Name: "create", Cold: true, Race: ops{seq(store(1), (*simkeyed.Client).Close, (*simkeyed.Client).Remove), seq(load(1), (*simkeyed.Client).Detach)}},
		{Name: "compact", Before: ops{simkeyed.Scatter}, Race: ops{trim, seq(store(6), load(5), loadAndDelete(5))}},
		{Name: "compact-twice", Before: ops{simkeyed.Scatter}, Race: ops{trim, trim, seq(simkeyed.Range, toggle(5))}},
		{Name: "clear", Full: true, Before: ops{store(1, 2)}, Race: ops{simkeyed.Clear, seq(simkeyed.Delete(1), store(2))}},
		{Name: "full", Full: true, Before: ops{store(1, 2)}, Race: ops{store(1), seq(loadAndDelete(2), store(3))}},
	})
	stringKeys := simkeyed.Subject("strings", simOpenStrings, list.Remove, []simkeyed.Scenario{
		{Name: "search", Small: true, Before: ops{store(1, 2)}, Race: ops{store(3), seq(loadAndDelete(2), store(1))}},
	})
	simtest.Run(t, intKeys, stringKeys)
}

func simOpenInts(s *segment.Segment, name string) (simkeyed.Handle, error) {
	l, err := list.Open[int, int](s, name)
	return simkeyed.Handle{Map: l, Toggle: simkeyed.ToggleWith(l.Update, list.Set, list.Delete), Ordered: true}, err
}

func simOpenStrings(s *segment.Segment, name string) (simkeyed.Handle, error) {
	inner, err := list.Open[string, int](s, name)
	l := simStringList{inner}
	return simkeyed.Handle{Map: l, Toggle: simkeyed.ToggleWith(l.update, list.Set, list.Delete), Ordered: true}, err
}

// simStringList has keys that differ only after their first eight bytes, so that
// searches must compare whole strings.
type simStringList struct{ *list.List[string, int] }

func simKey(k int) string { return fmt.Sprint("the same start ", k) }

func (l simStringList) Load(k int) (int, bool, error) { return l.List.Load(simKey(k)) }
func (l simStringList) Delete(k int) error            { return l.List.Delete(simKey(k)) }
func (l simStringList) Store(k, v int) error          { return l.List.Store(simKey(k), v) }
func (l simStringList) LoadOrStore(k, v int) (int, bool, error) {
	return l.List.LoadOrStore(simKey(k), v)
}
func (l simStringList) LoadAndDelete(k int) (int, bool, error) {
	return l.List.LoadAndDelete(simKey(k))
}

func (l simStringList) Range(f func(k, v int) bool) error {
	return l.List.Range(func(k string, v int) bool { return f(int(k[len(k)-1])-'0', v) })
}

func (l simStringList) update(k int, f func(int, bool) (int, list.Op)) (int, error) {
	return l.Update(simKey(k), f)
}
