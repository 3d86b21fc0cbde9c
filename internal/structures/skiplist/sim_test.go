//go:build sim

package skiplist_test

import (
	"testing"

	"github.com/casement/casement/internal/object"
	iskiplist "github.com/casement/casement/internal/structures/skiplist"
	"github.com/casement/casement/internal/testing/simkeyed"
	"github.com/casement/casement/internal/testing/simtest"
	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/skiplist"
)

func TestSim(t *testing.T) {
	type ops = []simkeyed.Op
	seq, load, store, del := simkeyed.Seq, simkeyed.Load, simkeyed.Store, simkeyed.Delete
	popMin, audit, trim := simkeyed.PopMin, (*simkeyed.Client).Audit, (*simkeyed.Client).Trim
	// Odd keys have height 1, the keys 2 and 6 height 2, and 4 and 8 height 3.
	scatter := seq(store(1, 2, 3, 5, 6), del(3), del(5)) // 6 is alone in its slab
	subject := simkeyed.Subject("skiplist", simOpen, skiplist.Remove, []simkeyed.Scenario{
		{Name: "build-delete", Small: true, Race: ops{store(4), del(4)}},
		{Name: "build-replace", Small: true, Race: ops{store(2), store(2)}},
		{Name: "neighbours", Small: true, Before: ops{store(2)}, Race: ops{store(6), del(2)}},
		{Name: "search", Small: true, Before: ops{store(2, 4, 5)}, Race: ops{load(5), del(4)}},
		{Name: "pop", Small: true, Before: ops{store(2, 3)}, Race: ops{popMin, seq(popMin, store(1))}},
		{Name: "ends", Before: ops{store(2, 4)}, Race: ops{seq(simkeyed.Max, simkeyed.ReverseRange, simkeyed.Min), seq(store(4), del(2))}},
		{Name: "range", Before: ops{store(2, 3, 4)}, Race: ops{simkeyed.Range, seq(del(3), simkeyed.Toggle(4))}},
		{Name: "audit", Before: ops{store(2)}, Race: ops{audit, seq(store(4), del(2))}},
		{Name: "retired-early", Small: true, Before: ops{nil, takeNewGuard, beginDelete}, Race: ops{simkeyed.Min, load(3), endDelete}},
		{Name: "compact", Before: ops{scatter}, Race: ops{trim, simkeyed.Toggle(6)}},
		{Name: "full", Full: true, Before: ops{store(1, 2, 4)}, Race: ops{seq(popMin, store(6)), simkeyed.Clear}},
	})
	subject.Churn = seq(subject.Churn, store(4, 6), del(4), del(6))
	subject.Random = append(subject.Random, popMin, simkeyed.Min, simkeyed.Max, simkeyed.ReverseRange, store(4), del(4), store(8), load(6), del(6))
	simtest.Run(t, subject)
}

func simOpen(s *segment.Segment, name string) (simkeyed.Handle, error) {
	m, err := skiplist.Open[int, int](s, name)
	return simkeyed.Handle{Map: m, Ends: m, Toggle: simkeyed.ToggleWith(m.Update, skiplist.Set, skiplist.Delete), Ordered: true}, err
}

// beginDelete leaves key 2 marked and linked everywhere. Min then retires it while it is still on
// level 1, where Load finds it.
func beginDelete(c *simkeyed.Client) {
	simkeyed.Store(2, 3)(c)
	c.Close() // so that the probe takes an old guard
	probe := iskiplist.NewProbe(object.Of(c.Segment), simkeyed.Object)
	*simtest.Ghost[*iskiplist.Probe](c) = probe
	simkeyed.Begun(2, func() { probe.BeginDelete(2) })(c)
}

// takeNewGuard gives a client the guard that scans read first.
func takeNewGuard(c *simkeyed.Client) {
	old := c.Handle
	c.Handle = env.Must(simOpen(c.Segment, simkeyed.Object))
	env.Check(old.Close())
}

func endDelete(c *simkeyed.Client) { (*simtest.Ghost[*iskiplist.Probe](c)).Close() }
