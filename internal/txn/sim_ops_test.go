//go:build sim

package txn_test

// What the clients do: transactions, which are made of steps, and plain calls.

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/casement/casement/internal/testing/simtest"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/txn"
)

// step is one call in a transaction's function. It is given a new value, which it may store.
type step struct {
	name  string
	call  func(r *run, v int) error
	model func(m *modelRun, v int)
}

// run is one run of a transaction's function.
type run struct {
	*client
	tx         *txn.Tx
	seen       []int // what its steps have been shown, even if they have then failed
	isComplete bool
}

func (r *run) mapOf(k key) txMap { return r.Handle.maps[k.object()].in(r.tx) }

// modelRun is a run in the model.
type modelRun struct {
	state
	seen []int
}

// transaction is one call of Do.
type transaction struct {
	steps  []step
	values []int // for each step
	runs   []*run
}

// do is a transaction.
func do(steps ...step) op {
	return func(c *client) {
		t := &transaction{steps: steps}
		var names []string
		for _, s := range steps {
			v := c.NewValue()
			t.values, names = append(t.values, v), append(names, fmt.Sprint(s.name, " with ", v))
		}
		c.Call("Do: "+strings.Join(names, ", "), func(*handles) simtest.Result { return t.call(c) }, t.model)
	}
}

func (t *transaction) call(c *client) (result simtest.Result) {
	result.Err = txn.Do(c.Context(), c.Segment, func(tx *txn.Tx) error {
		r := &run{client: c, tx: tx}
		t.runs = append(t.runs, r)
		for i, s := range t.steps {
			if err := s.call(r, t.values[i]); err != nil {
				return err
			}
		}
		r.isComplete = true
		return nil
	})
	result.N = len(t.runs)
	for _, r := range t.runs { // only for a failure's history
		result.Values = append(result.Values, r.seen...)
	}
	return result
}

// model asks for opacity: what each run has seen was true at one instant, even if that run was doomed.
// The last run's changes take effect at that same instant, unless Do has failed.
func (t *transaction) model(result simtest.Result) (transitions []simtest.Transition[state]) {
	for i, r := range t.runs {
		commits := i == len(t.runs)-1 && r.isComplete && result.Err == nil
		transitions = append(transitions, func(s state) []state {
			m := modelRun{state: s}
			for i, step := range t.steps {
				step.model(&m, t.values[i])
			}
			switch {
			case len(m.seen) < len(r.seen) || !slices.Equal(m.seen[:len(r.seen)], r.seen):
				return nil
			case commits:
				return []state{m.state}
			}
			return []state{s}
		})
	}
	if result.Is(context.Canceled) { // it has waited for room after its last run, which only a full heap excuses
		return append(transitions, simtest.Atomic(result, func(s state) (state, bool) { return s, result.HeapFull })...)
	}
	return transitions
}

func load(k key) step {
	return step{fmt.Sprint("load ", k), func(r *run, _ int) error {
		v, ok, err := r.mapOf(k).load(k.number())
		if ok != (v != 0) {
			r.Failf("Load gives %d, %t, %v", v, ok, err)
		}
		if err == nil {
			r.seen = append(r.seen, v)
		}
		return err
	}, func(m *modelRun, _ int) { m.seen = append(m.seen, int(m.values[k])) }}
}

func store(k key) step {
	return step{fmt.Sprint("store ", k),
		func(r *run, v int) error { return r.mapOf(k).store(k.number(), v) },
		func(m *modelRun, v int) { m.values[k] = byte(v) }}
}

func del(k key) step {
	return step{fmt.Sprint("delete ", k),
		func(r *run, _ int) error { return r.mapOf(k).delete(k.number()) },
		func(m *modelRun, _ int) { m.values[k] = 0 }}
}

// The arguments of walk.
const (
	fromEnd  = -1
	up, down = true, false
	all      = keysPerMap
)

// walk visits so many keys of the ordered map.
func walk(from int, isUp bool, most int) step {
	const end = -1
	return step{fmt.Sprint("walk from ", from, ", up ", isUp, ", for ", most), func(r *run, _ int) error {
		left := most
		err := r.mapOf(o).walk(from, isUp, func(k, v int) bool {
			r.seen = append(r.seen, k, v)
			left--
			return left > 0
		})
		if err == nil {
			r.seen = append(r.seen, end)
		}
		return err
	}, func(m *modelRun, _ int) {
		for i, left := 0, most; i < keysPerMap && left > 0; i++ {
			k, isWithin := i, i >= from
			if !isUp {
				k = keysPerMap - 1 - i
				isWithin = from == fromEnd || k <= from
			}
			if v := m.values[o+key(k)]; v != 0 && isWithin {
				m.seen = append(m.seen, k, int(v))
				left--
			}
		}
		m.seen = append(m.seen, end)
	}}
}

var errOwn = errors.New("the function's own error")

// giveUp makes the function fail.
var giveUp = step{"give up", func(*run, int) error { return errOwn }, func(*modelRun, int) {}}

// plain is a plain call on each key in turn. It shows the key's old value, unless it returns a negative number.
func plain(name string, ks []key, call func(m *anyMap, k, v int) (old int, err error), next func(old, v int) int) op {
	return func(c *client) {
		for _, k := range ks {
			v := c.NewValue()
			c.Call(fmt.Sprint(name, " ", k, " with ", v), func(hs *handles) (r simtest.Result) {
				r.N, r.Err = call(hs.maps[k.object()], k.number(), v)
				return r
			}, func(r simtest.Result) []simtest.Transition[state] {
				return simtest.Atomic(r, func(s state) (state, bool) {
					old := int(s.values[k])
					if r.Err != nil {
						return s, r.Is(segment.ErrNoSpace) && next(old, v) == v
					}
					s.values[k] = byte(next(old, v))
					return s, r.N < 0 || r.N == old
				})
			})
		}
	}
}

// get, put and take are the plain Load, Store and LoadAndDelete.
func get(ks ...key) op {
	return plain("Load", ks, func(m *anyMap, k, _ int) (int, error) {
		old, _, err := m.Load(k)
		return old, err
	}, func(old, _ int) int { return old })
}

func put(ks ...key) op {
	return plain("Store", ks, func(m *anyMap, k, v int) (int, error) { return -1, m.Store(k, v) }, func(_, v int) int { return v })
}

func take(ks ...key) op {
	return plain("LoadAndDelete", ks, func(m *anyMap, k, _ int) (int, error) {
		old, _, err := m.LoadAndDelete(k)
		return old, err
	}, func(int, int) int { return 0 })
}

func seq(all ...op) op { return simtest.Seq(all...) }
