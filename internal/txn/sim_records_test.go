//go:build sim

package txn_test

// A guard uses a commit's record again until its next scan. Under the scheduler a scan follows each
// transaction, so this subject makes bare commits, several in one call, on two words.

import (
	"errors"
	"fmt"

	iobject "github.com/casement/casement/internal/object"
	ioffptr "github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/shm"
	ihashmap "github.com/casement/casement/internal/structures/hashmap"
	"github.com/casement/casement/internal/structures/keyed"
	"github.com/casement/casement/internal/structures/leaves"
	"github.com/casement/casement/internal/testing/simtest"
	"github.com/casement/casement/offptr"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/hashmap"
)

// words is the two words, and a map that lends its guards. The model has them as the first two of its values.
type words struct {
	*keyed.Handle
	pair *[2]shm.Counter
}

var theWords = []object{{
	open: func(s *segment.Segment, hs *handles) error {
		leaves.Recycles = false
		m, err := ihashmap.Open[int, int](iobject.Of(s), "guards", keyed.Options{})
		if err == nil {
			hs.words.Handle, hs.closers = m.Keyed.Untyped, append(hs.closers, m.Keyed.Untyped.Close)
		}
		return err
	},
	remove: func(s *segment.Segment) error { return hashmap.Remove(s, "guards") },
}, {
	open: func(s *segment.Segment, hs *handles) error {
		pair, err := offptr.Named[[2]shm.Counter](s, "words", nil)
		hs.words.pair = pair.Deref(s)
		return err
	},
	remove: func(s *segment.Segment) error { return offptr.RemoveNamed(s, "words") },
}}

// setBoth gives one word a value and the other its successor, in one commit, and stages them in that order.
func (w words) setBoth(g *ioffptr.Guard, first, v int) error {
	for failures := 0; ; failures++ {
		c, err := g.BeginCommit(ioffptr.Source{Effort: ioffptr.Reserve}, ioffptr.Room{Words: 2}, failures)
		if err != nil {
			return err
		}
		stage := func(word *shm.Counter, v int) bool { return ioffptr.Stage(c, word, ioffptr.Read(g, word), uint64(v)) }
		isStaged := stage(&w.pair[first], v) && stage(&w.pair[1-first], v+1)
		if failures == 0 {
			shm.Step(shm.Yield) // so that others meet each commit at the cost of no preemption
		}
		if isStaged && c.Decide() {
			return nil
		}
		c.End()
	}
}

// commits makes one for each word given, which it stages first. No scan comes between them.
func commits(firsts ...int) op {
	return func(c *client) {
		values, made := make([]int, len(firsts)), 0
		for i := range values {
			values[i] = c.NewValue()
			c.NewValue()
		}
		c.Call(fmt.Sprint("commits ", firsts, " with ", values), func(hs *handles) simtest.Result {
			return simtest.Result{Err: hs.words.Do(func(call *keyed.Call) error {
				for ; made < len(firsts); made++ {
					if err := hs.words.setBoth(call.Guard, firsts[made], values[made]); err != nil {
						return err
					}
				}
				return nil
			})}
		}, func(r simtest.Result) (transitions []simtest.Transition[state]) {
			for i, first := range firsts {
				if i < made || i == made && r.Killed {
					transitions = append(transitions, simtest.Atomic(r, func(s state) (state, bool) {
						s.values[first], s.values[1-first] = byte(values[i]), byte(values[i]+1)
						return s, r.Err == nil || errors.Is(r.Err, segment.ErrNoSpace)
					})...)
				}
			}
			return transitions
		})
	}
}

func readWord(i int) op {
	return func(c *client) {
		c.Call(fmt.Sprint("read word ", i), func(hs *handles) (r simtest.Result) {
			r.Err = hs.words.Do(func(call *keyed.Call) error {
				r.N = int(ioffptr.Read(call.Guard, &hs.words.pair[i]))
				return nil
			})
			return r
		}, func(r simtest.Result) []simtest.Transition[state] {
			return simtest.AtomicUnlessFull(r, func(s state) (state, bool) { return s, r.N == int(s.values[i]) })
		})
	}
}

func records() subject {
	readBoth := seq(readWord(0), readWord(1))
	sub := newSubject("records", theWords, ops{commits(0, 1, 0, 1), commits(1, 0), readBoth, readWord(1), simtest.Times(4, readWord(0))}, []scenario{
		{Name: "reuse", Small: true, Long: true, Before: ops{commits(0)}, Race: ops{commits(0, 1), readWord(0)}},
	})
	sub.Inspect, sub.Drain, sub.Churn = readBoth, readBoth, commits(0)
	return sub
}
