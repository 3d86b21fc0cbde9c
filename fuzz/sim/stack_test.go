//go:build sim

package sim_test

import (
	"fmt"
	"testing"

	"github.com/casement/casement/examples/stack/treiber"
	"github.com/casement/casement/internal/testing/simtest"
	"github.com/casement/casement/offptr"
	"github.com/casement/casement/segment"
)

// The model is a string with a byte for each value, the top one first.
type (
	stack  = *treiber.Stack[int]
	client = simtest.Client[stack, string]
	op     = simtest.Op[stack, string]
)

func push(c *client) {
	v := c.NewValue()
	c.Call(fmt.Sprint("Push ", v), func(s stack) simtest.Result {
		return simtest.Result{Err: s.Push(v)}
	}, func(r simtest.Result) []simtest.Transition[string] {
		return simtest.AtomicUnlessFull(r, func(s string) (string, bool) { return string([]byte{byte(v)}) + s, r.Err == nil })
	})
}

func take(c *client) simtest.Result {
	return c.Call("Pop", func(s stack) (r simtest.Result) {
		r.N, r.OK, r.Err = s.Pop()
		return r
	}, func(r simtest.Result) []simtest.Transition[string] {
		return simtest.Atomic(r, func(s string) (string, bool) {
			if s == "" {
				return s, r.Err == nil && !r.OK
			}
			return s[1:], r.OK && r.N == int(s[0])
		})
	})
}

func pop(c *client) { take(c) }

func TestSim(t *testing.T) {
	seq, times := simtest.Seq[stack, string], simtest.Times[stack, string]
	simtest.Run(t, simtest.Subject[stack, string]{
		Name:   "stack",
		Open:   func(s *segment.Segment) (stack, error) { return treiber.Open[int](s, "stack") },
		Close:  stack.Close,
		Remove: func(s *segment.Segment) error { return offptr.RemoveDomain(s, "stack") },
		Drain:  simtest.UntilEmpty(take),
		Churn:  seq(pop, push, push, pop, pop),
		Random: []op{push, push, pop, pop},
		Scenarios: []simtest.Scenario[stack, string]{
			{Name: "push-pop", Small: true, Before: []op{push}, Race: []op{push, pop}},
			{Name: "aba", Small: true, Before: []op{times(2, push)}, Race: []op{pop, seq(pop, pop, push)}},
			{Name: "full", Full: true, Before: []op{push}, Race: []op{push, seq(pop, push)}},
		},
	})
}
