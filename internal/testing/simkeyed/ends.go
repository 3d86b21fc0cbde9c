//go:build sim

package simkeyed

import (
	"fmt"
	"slices"

	"github.com/casement/casement/internal/testing/simtest"
)

// Ends is the further methods of a structure that can be read from either end.
type Ends interface {
	Min() (k, v int, ok bool, err error)
	Max() (k, v int, ok bool, err error)
	PopMin() (k, v int, ok bool, err error)
	ReverseRange(f func(k, v int) bool) error
	Rank(k int) (int, error)
}

// end returns the first key in a direction, or -1.
func (s Model) end(d direction) int {
	inOrder := slices.All(s.values[:])
	if d == down {
		inOrder = slices.Backward(s.values[:])
	}
	for k, v := range inOrder {
		if v != 0 {
			return k
		}
	}
	return -1
}

// atEnd is a call that returns an entry. Its result has the value in N, and the key or -1 in Values.
func atEnd(name string, call func(Ends) (k, v int, ok bool, err error), model func(simtest.Result) []simtest.Transition[Model]) Op {
	return func(c *Client) {
		c.Call(name, func(h Handle) simtest.Result {
			k, v, ok, err := call(h.Ends)
			if !ok {
				k = -1
			}
			return simtest.Result{N: v, OK: ok, Values: []int{k}, Err: err}
		}, model)
	}
}

func peek(d direction) func(simtest.Result) []simtest.Transition[Model] {
	return func(r simtest.Result) []simtest.Transition[Model] {
		return simtest.Atomic(r, func(s Model) (Model, bool) {
			k := s.end(d)
			return s, r.Err == nil && slices.Equal(r.Values, []int{k}) && (k < 0 || r.N == int(s.values[k]))
		})
	}
}

// pop has two steps: the key is the least, and then it is deleted. What a killed call found is unknown.
func pop(r simtest.Result) []simtest.Transition[Model] {
	switch {
	case r.Killed:
		return []simtest.Transition[Model]{deleteAny}
	case !r.OK:
		return peek(up)(r)
	}
	k := r.Values[0]
	return append(peek(up)(r), simtest.Atomic(r, func(s Model) (Model, bool) { return s.set(k, 0), r.N == int(s.values[k]) })...)
}

// The calls at the ends.
var (
	Min    = atEnd("Min", Ends.Min, peek(up))
	Max    = atEnd("Max", Ends.Max, peek(down))
	PopMin = atEnd("PopMin", Ends.PopMin, pop)
)

// ReverseRange visits all the keys, downwards.
func ReverseRange(c *Client) { callRange(c, down, false) }

// Rank counts the keys below k.
func Rank(k int) Op {
	return func(c *Client) {
		count(c, fmt.Sprint("Rank ", k), k, func(h Handle) (int, error) { return h.Ends.Rank(k) })
	}
}
