//go:build sim

package fuzz_test

import (
	"fmt"

	"github.com/casement/casement/examples/stack/treiber"
	"github.com/casement/casement/offptr"
	"github.com/casement/casement/segment"
)

// The model is a string with a byte for each value, the top one first.
type (
	stack   = *treiber.Stack[int]
	stacker = client[stack, string]
	stackOp = op[stack, string]
)

func stackPush(c *stacker) {
	v := c.value()
	c.call(fmt.Sprint("Push ", v), func(s stack) result { return result{err: s.Push(v)} }, func(r result) []part[string] {
		return unlessFull(r, func(s string) (string, bool) { return string([]byte{byte(v)}) + s, r.err == nil })
	})
}

func stackTake(c *stacker) result {
	return c.call("Pop", func(s stack) (r result) {
		r.n, r.ok, r.err = s.Pop()
		return r
	}, func(r result) []part[string] {
		return atomic(r, func(s string) (string, bool) {
			if s == "" {
				return s, r.err == nil && !r.ok
			}
			return s[1:], r.ok && r.n == int(s[0])
		})
	})
}

func stackPop(c *stacker) { stackTake(c) }

var _ = join(subject[stack, string]{
	name:   "stack",
	open:   func(s *segment.Segment) (stack, error) { return treiber.Open[int](s, "stack") },
	close:  stack.Close,
	remove: func(s *segment.Segment) error { return offptr.RemoveDomain(s, "stack") },
	drain:  untilEmpty(stackTake),
	churn:  seq(stackPop, stackPush, stackPush, stackPop, stackPop),
	random: []stackOp{stackPush, stackPush, stackPop, stackPop},
	scenarios: []scenario[stack, string]{
		{name: "push-pop", small: true, before: []stackOp{stackPush}, race: []stackOp{stackPush, stackPop}},
		{name: "aba", small: true, before: []stackOp{times(2, stackPush)}, race: []stackOp{stackPop, seq(stackPop, stackPop, stackPush)}},
		{name: "full", full: true, before: []stackOp{stackPush}, race: []stackOp{stackPush, seq(stackPop, stackPush)}},
	},
})
