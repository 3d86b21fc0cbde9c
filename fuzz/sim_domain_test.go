//go:build sim

package fuzz_test

import (
	"fmt"

	"github.com/casement/casement/offptr"
	"github.com/casement/casement/segment"
)

// A cell is a domain of at most one node. It does what the stack does not:
// replace a node, and make one that it never links. The model is its value, or zero.
type (
	cell      = *offptr.Domain[int]
	cellGuard = *offptr.Guard[int]
	celler    = client[cell, int]
	cellOp    = op[cell, int]
)

// exchange makes a call that returns the cell's value, and changes it as next says.
func exchange(c *celler, what string, next func(old int) int, f func(cellGuard) (int, error)) {
	c.call(what, func(d cell) (r result) {
		r.err = d.Do(func(g cellGuard) (err error) {
			r.n, err = f(g)
			return err
		})
		return r
	}, func(r result) []part[int] {
		return unlessFull(r, func(old int) (int, bool) { return next(old), r.err == nil && r.n == old })
	})
}

func peekCell(g cellGuard) (offptr.Ptr[int], int) {
	p, _ := g.Protect(0, g.Root(0))
	if p.IsNil() {
		return p, 0
	}
	return p, *g.Deref(p)
}

func swap(c *celler) {
	v := c.value()
	exchange(c, fmt.Sprint("swap in ", v), func(int) int { return v }, func(g cellGuard) (int, error) {
		fresh, err := g.New()
		if err != nil {
			return 0, err
		}
		for *g.Deref(fresh) = v; ; {
			if p, old := peekCell(g); p.IsNil() && g.Link(g.Root(0), p, fresh) || !p.IsNil() && g.Unlink(g.Root(0), p, fresh) {
				return old, nil
			}
		}
	})
}

func empty(c *celler) {
	exchange(c, "empty", func(int) int { return 0 }, func(g cellGuard) (int, error) {
		for {
			if p, old := peekCell(g); p.IsNil() || g.Unlink(g.Root(0), p, offptr.Ptr[int]{}) {
				return old, nil
			}
		}
	})
}

func dither(c *celler) {
	exchange(c, "make a node and read", func(old int) int { return old }, func(g cellGuard) (int, error) {
		_, err := g.New()
		_, v := peekCell(g)
		return v, err
	})
}

var _ = join(subject[cell, int]{
	name: "domain",
	open: func(s *segment.Segment) (cell, error) {
		return offptr.OpenDomain(s, "cell", func(g cellGuard, p offptr.Ptr[int]) bool { return g.Root(0).Load() == p })
	},
	close:  cell.Close,
	remove: func(s *segment.Segment) error { return offptr.RemoveDomain(s, "cell") },
	drain:  empty,
	churn:  seq(swap, swap, empty),
	random: []cellOp{swap, swap, empty, dither},
	scenarios: []scenario[cell, int]{
		{name: "swap", small: true, before: []cellOp{swap}, race: []cellOp{swap, swap}},
		{name: "unlinked", small: true, before: []cellOp{swap}, race: []cellOp{dither, empty}},
		{name: "open-remove", small: true, cold: true, before: []cellOp{seq(swap, (*celler).close), (*celler).attach}, race: []cellOp{(*celler).remove, empty}},
	},
})
