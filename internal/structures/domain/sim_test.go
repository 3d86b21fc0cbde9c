//go:build sim

package domain_test

import (
	"fmt"
	"testing"

	"github.com/casement/casement/internal/testing/simtest"
	"github.com/casement/casement/offptr"
	"github.com/casement/casement/segment"
)

// The subject is a cell: a domain of at most one node. It does what the stack example
// does not: replace a node, and make one that it never links. The model is its value, or zero.
type (
	simCell   = *offptr.Domain[int]
	simGuard  = *offptr.Guard[int]
	simClient = simtest.Client[simCell, int]
	simOp     = simtest.Op[simCell, int]
)

// simCellCall makes a call that returns the cell's value, and changes it as next says.
func simCellCall(c *simClient, name string, next func(old int) int, f func(simGuard) (int, error)) {
	c.Call(name, func(d simCell) (r simtest.Result) {
		r.Err = d.Do(func(g simGuard) (err error) {
			r.N, err = f(g)
			return err
		})
		return r
	}, func(r simtest.Result) []simtest.Transition[int] {
		return simtest.AtomicUnlessFull(r, func(old int) (int, bool) { return next(old), r.Err == nil && r.N == old })
	})
}

func simProtectRoot(g simGuard) (offptr.Ptr[int], int) {
	p, _ := g.Protect(0, g.Root(0))
	if p.IsNil() {
		return p, 0
	}
	return p, *g.Deref(p)
}

func simSwap(c *simClient) {
	v := c.NewValue()
	simCellCall(c, fmt.Sprint("swap in ", v), func(int) int { return v }, func(g simGuard) (int, error) {
		node, err := g.New()
		if err != nil {
			return 0, err
		}
		*g.Deref(node) = v
		for {
			p, old := simProtectRoot(g)
			replace := g.Unlink
			if p.IsNil() {
				replace = g.Link
			}
			if replace(g.Root(0), p, node) {
				return old, nil
			}
		}
	})
}

func simEmpty(c *simClient) {
	simCellCall(c, "empty", func(int) int { return 0 }, func(g simGuard) (int, error) {
		for {
			p, old := simProtectRoot(g)
			if p.IsNil() || g.Unlink(g.Root(0), p, offptr.Ptr[int]{}) {
				return old, nil
			}
		}
	})
}

// simAllocateAndRead makes a node that it never links.
func simAllocateAndRead(c *simClient) {
	simCellCall(c, "make a node and read", func(old int) int { return old }, func(g simGuard) (int, error) {
		_, err := g.New()
		_, v := simProtectRoot(g)
		return v, err
	})
}

// simSwapBesideReader unlinks a node that the same peer is reading, which makes that an orphan.
func simSwapBesideReader(c *simClient) {
	if !c.IsOpen {
		return
	}
	_ = c.Handle.Do(func(g simGuard) error { // which only fails for lack of a guard
		p, v := simProtectRoot(g)
		_ = c.Segment.Recover() // which gives up the node's slab
		simEmpty(c)
		_ = c.Segment.Recover()
		simSwap(c)
		if !p.IsNil() && *g.Deref(p) != v {
			c.Failf("a protected node has been used again")
		}
		return nil
	})
}

func TestSim(t *testing.T) {
	seq := simtest.Seq[simCell, int]
	simtest.Run(t, simtest.Subject[simCell, int]{
		Name: "domain",
		Open: func(s *segment.Segment) (simCell, error) {
			return offptr.OpenDomain(s, "cell", func(g simGuard, p offptr.Ptr[int]) bool { return g.Root(0).Load() == p })
		},
		Close:  simCell.Close,
		Remove: func(s *segment.Segment) error { return offptr.RemoveDomain(s, "cell") },
		Drain:  simEmpty,
		Churn:  seq(simSwap, simSwap, simEmpty),
		Random: []simOp{simSwap, simSwap, simEmpty, simAllocateAndRead},
		Scenarios: []simtest.Scenario[simCell, int]{
			{Name: "swap", Small: true, Before: []simOp{simSwap}, Race: []simOp{simSwap, simSwap}},
			{Name: "orphan", Before: []simOp{simSwap}, Race: []simOp{simSwapBesideReader, (*simClient).Recover}},
			{Name: "unlinked", Small: true, Before: []simOp{simSwap}, Race: []simOp{simAllocateAndRead, simEmpty}},
			{Name: "open-remove", Small: true, Cold: true, Before: []simOp{seq(simSwap, (*simClient).Close), (*simClient).Attach}, Race: []simOp{(*simClient).Remove, simEmpty}},
		},
	})
}
