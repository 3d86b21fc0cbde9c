//go:build sim

package fuzz_test

import (
	"errors"
	"fmt"
	"slices"

	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/hashmap"
	"github.com/casement/casement/structures/list"
)

const keys = 10

// contents is the model of a list or a map.
type contents struct {
	values [keys]byte // zero if the key is absent
	// For each peer in a Range: what it shows, plus one, of the keys that have yet
	// to be so during the call.
	unproven [5][keys]byte
}

func (s contents) set(k int, v byte) contents {
	s.values[k] = v
	for peer := range s.unproven {
		if s.unproven[peer][k] == v+1 {
			s.unproven[peer][k] = 0
		}
	}
	return s
}

// dictionary is what the list and the map have in common, but for Update.
type dictionary interface {
	Load(k int) (int, bool, error)
	Store(k, v int) error
	LoadOrStore(k, v int) (int, bool, error)
	LoadAndDelete(k int) (int, bool, error)
	Range(f func(k, v int) bool) error
	Len() (int, error)
	Close() error
}

type table struct {
	dictionary
	// toggle is an Update that deletes k if it is there, and otherwise sets it.
	toggle  func(k, v int) (int, error)
	ordered bool
}

type (
	tabler  = client[table, contents]
	tableOp = op[table, contents]
)

// keyed is a call on one key. model returns its next value, and what the call returns.
func keyed(what string, k int, call func(t table, v int) (int, bool, error), model func(old, v int) (next, n int, ok bool)) tableOp {
	return func(c *tabler) {
		v := c.value()
		c.call(fmt.Sprint(what, " ", k, " with ", v), func(t table) (r result) {
			r.n, r.ok, r.err = call(t, v)
			return r
		}, func(r result) []part[contents] {
			return atomic(r, func(s contents) (contents, bool) {
				next, n, ok := model(int(s.values[k]), v)
				if r.err != nil {
					return s, r.is(segment.ErrNoSpace) && next == v
				}
				return s.set(k, byte(next)), r.n == n && r.ok == ok
			})
		})
	}
}

func load(k int) tableOp {
	return keyed("Load", k, func(t table, _ int) (int, bool, error) { return t.Load(k) },
		func(old, _ int) (int, int, bool) { return old, old, old != 0 })
}

func store(ks ...int) tableOp {
	var ops []tableOp
	for _, k := range ks {
		ops = append(ops, keyed("Store", k, func(t table, v int) (int, bool, error) { return 0, false, t.Store(k, v) },
			func(_, v int) (int, int, bool) { return v, 0, false }))
	}
	return seq(ops...)
}

func loadOrStore(k int) tableOp {
	return keyed("LoadOrStore", k, func(t table, v int) (int, bool, error) { return t.LoadOrStore(k, v) },
		func(old, v int) (int, int, bool) {
			if old != 0 {
				return old, old, true
			}
			return v, v, false
		})
}

func loadAndDelete(k int) tableOp {
	return keyed("LoadAndDelete", k, func(t table, _ int) (int, bool, error) { return t.LoadAndDelete(k) },
		func(old, _ int) (int, int, bool) { return 0, old, old != 0 })
}

func toggle(k int) tableOp {
	return keyed("Update", k, func(t table, v int) (int, bool, error) {
		n, err := t.toggle(k, v)
		return n, false, err
	}, func(old, v int) (int, int, bool) {
		if old != 0 {
			return 0, 0, false
		}
		return v, v, false
	})
}

// ranging is a Range, which must show each key as it was at some moment of the
// call. If told to, it deletes the first key that it is shown from the callback.
func ranging(c *tabler, deleting bool) result {
	first := -1
	return c.call(fmt.Sprint("Range, deleting ", deleting), func(t table) result {
		r, last := result{values: make([]int, keys)}, -1
		var inner error
		err := t.Range(func(k, v int) bool {
			if k < 0 || k >= keys || r.values[k] != 0 || v == 0 || t.ordered && k < last {
				c.failf("%s: Range shows %d: %d after %v", c.Name, k, v, r.values)
			}
			if r.values[k], last = v, k; deleting && first < 0 {
				first = k
				r.n, _, inner = t.LoadAndDelete(k)
			}
			return true
		})
		r.err = errors.Join(err, inner)
		return r
	}, func(r result) []part[contents] {
		parts := atomic(r, func(s contents) (contents, bool) {
			for k, v := range r.values {
				s.unproven[c.Index][k] = byte(v + 1)
				s = s.set(k, s.values[k])
			}
			return s, r.err == nil
		})
		if first >= 0 {
			parts = append(parts, atomic(r, func(s contents) (contents, bool) { return s.set(first, 0), r.n == int(s.values[first]) })...)
		}
		return append(parts, atomic(r, func(s contents) (contents, bool) { return s, s.unproven[c.Index] == [keys]byte{} })...)
	})
}

func rangeAll(c *tabler)      { ranging(c, false) }
func rangeDeleting(c *tabler) { ranging(c, true) }

func tableLen(c *tabler) {
	c.call("Len", func(t table) (r result) {
		r.n, r.err = t.Len()
		return r
	}, func(r result) []part[contents] {
		return atomic(r, func(s contents) (contents, bool) {
			n := len(slices.DeleteFunc(slices.Clone(s.values[:]), func(v byte) bool { return v == 0 }))
			return s, r.err == nil && max(r.n-n, n-r.n) <= r.rivals
		})
	})
}

func updater[O any](update func(int, func(int, bool) (int, O)) (int, error), set, remove O) func(k, v int) (int, error) {
	return func(k, v int) (int, error) {
		return update(k, func(_ int, loaded bool) (int, O) {
			if loaded {
				return 0, remove
			}
			return v, set
		})
	}
}

func tableOf(name string, open func(*segment.Segment) (table, error), remove func(*segment.Segment, string) error,
	scenarios ...scenario[table, contents],
) subject[table, contents] {
	sub := subject[table, contents]{
		name:    name,
		open:    open,
		close:   table.Close,
		remove:  func(s *segment.Segment) error { return remove(s, "table") },
		inspect: seq(tableLen, rangeAll),
		drain: func(c *tabler) {
			for k, v := range ranging(c, false).values {
				if v != 0 {
					loadAndDelete(k)(c)
				}
			}
			tableLen(c)
		},
		churn:     seq(store(2, 1, 1), loadAndDelete(2), toggle(3), toggle(3)),
		random:    []tableOp{rangeAll, rangeDeleting, tableLen, store(4, 5, 6)},
		scenarios: scenarios,
	}
	for k := 1; k <= 3; k++ {
		sub.random = append(sub.random, load(k), store(k), loadOrStore(k), loadAndDelete(k), toggle(k))
	}
	return sub
}

type tableOps = []tableOp

var _ = join(tableOf("list", func(s *segment.Segment) (table, error) {
	l, err := list.Open[int, int](s, "table")
	return table{l, updater(l.Update, list.Set, list.Delete), true}, err
}, list.Remove, []scenario[table, contents]{
	{name: "insert", small: true, before: tableOps{store(1)}, race: tableOps{loadOrStore(2), loadOrStore(2)}},
	{name: "replace", small: true, before: tableOps{store(1, 2)}, race: tableOps{store(2), seq(loadAndDelete(2), load(2))}},
	{name: "neighbours", small: true, before: tableOps{store(1, 2, 4)}, race: tableOps{loadAndDelete(2), seq(loadAndDelete(1), store(3))}},
	{name: "update", small: true, before: tableOps{store(1)}, race: tableOps{toggle(1), seq(toggle(1), toggle(1))}},
	{name: "search", small: true, before: tableOps{store(1, 2, 3)}, race: tableOps{load(3), seq(loadAndDelete(2), store(3))}},
	{name: "range", small: true, before: tableOps{store(1, 2, 3)}, race: tableOps{rangeAll, seq(store(2), loadAndDelete(1))}},
	{name: "nested", before: tableOps{store(1, 2)}, race: tableOps{rangeDeleting, store(1)}},
	{name: "three", before: tableOps{store(1, 2, 3)}, race: tableOps{store(2), seq(loadAndDelete(3), toggle(2)), seq(loadAndDelete(1), rangeAll, tableLen)}},
	{name: "create", cold: true, race: tableOps{seq(store(1), (*tabler).close, (*tabler).remove), seq(load(1), (*tabler).detach)}},
	{name: "full", full: true, before: tableOps{store(1, 2)}, race: tableOps{store(1), seq(loadAndDelete(2), store(3))}},
}...))

// The map has two buckets from its second key, four from its fourth and eight from its eighth.
var _ = join(tableOf("map", func(s *segment.Segment) (table, error) {
	m, err := hashmap.Open[int, int](s, "table")
	return table{m, updater(m.Update, hashmap.Set, hashmap.Delete), false}, err
}, hashmap.Remove, []scenario[table, contents]{
	{name: "split", small: true, before: tableOps{store(1)}, race: tableOps{store(2), seq(loadAndDelete(1), load(2))}},
	{name: "sheet", small: true, before: tableOps{store(1, 2, 3)}, race: tableOps{store(4), store(5)}},
	{name: "grow", before: tableOps{store(1, 2, 3, 4, 5, 6, 7)}, race: tableOps{seq(store(8), load(1), load(2), load(3)), seq(toggle(9), load(4), load(5), rangeAll)}},
	{name: "replace", small: true, before: tableOps{store(1, 2, 3)}, race: tableOps{store(2), seq(toggle(2), loadOrStore(2))}},
	{name: "remove", cold: true, before: tableOps{seq(store(1, 2, 3, 4, 5), (*tabler).close)}, race: tableOps{(*tabler).remove, (*tabler).remove}},
	{name: "full", full: true, before: tableOps{store(1, 2, 3)}, race: tableOps{seq(loadAndDelete(1), store(4, 5)), load(3)}},
}...))

// spelled is a list of strings that differ only after their first word, so that
// searches compare bytes.
type spelled struct{ *list.List[string, int] }

func spell(k int) string { return fmt.Sprint("the same start ", k) }

func (l spelled) Load(k int) (int, bool, error)           { return l.List.Load(spell(k)) }
func (l spelled) Store(k, v int) error                    { return l.List.Store(spell(k), v) }
func (l spelled) LoadOrStore(k, v int) (int, bool, error) { return l.List.LoadOrStore(spell(k), v) }
func (l spelled) LoadAndDelete(k int) (int, bool, error)  { return l.List.LoadAndDelete(spell(k)) }

func (l spelled) Range(f func(k, v int) bool) error {
	return l.List.Range(func(k string, v int) bool { return f(int(k[len(k)-1])-'0', v) })
}

func (l spelled) update(k int, f func(int, bool) (int, list.Op)) (int, error) {
	return l.Update(spell(k), f)
}

var _ = join(tableOf("strings", func(s *segment.Segment) (table, error) {
	l, err := list.Open[string, int](s, "table")
	return table{spelled{l}, updater(spelled{l}.update, list.Set, list.Delete), true}, err
}, list.Remove, scenario[table, contents]{
	name: "search", small: true, before: tableOps{store(1, 2)}, race: tableOps{store(3), seq(loadAndDelete(2), store(1))},
}))
