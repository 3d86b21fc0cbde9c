//go:build sim

package object_test

import (
	"fmt"
	"io/fs"
	"slices"
	"testing"

	"github.com/casement/casement/internal/testing/simtest"
	"github.com/casement/casement/offptr"
	"github.com/casement/casement/segment"
)

// simDirectory is the model of the names "0" to "3", which share two chains. It has
// the value of each, or zero.
type simDirectory [4]byte

type (
	simClient = simtest.Client[*segment.Segment, simDirectory]
	simOp     = simtest.Op[*segment.Segment, simDirectory]
)

// simRemovals is ghost state, which counts the calls of RemoveNamed.
type simRemovals struct{ begun, inProgress int }

// simFind calls Named or Lookup. Nobody may read a value that is being removed, so it
// reads the value into N, and sets OK, only if no removal has overlapped the call.
func simFind(c *simClient, find func() (offptr.Ptr[int], error)) simtest.Result {
	removals := simtest.Ghost[simRemovals](c)
	before := *removals
	p, err := find()
	if err != nil || before.inProgress > 0 || removals.begun != before.begun {
		return simtest.Result{Err: err}
	}
	return simtest.Result{N: *p.Deref(c.Segment), OK: true}
}

func simNamed(name int) simOp {
	return func(c *simClient) {
		v, made := c.NewValue(), 0
		c.Call(fmt.Sprint("Named ", name, " with ", v), func(s *segment.Segment) simtest.Result {
			return simFind(c, func() (offptr.Ptr[int], error) {
				return offptr.Named(s, fmt.Sprint(name), func(p *int) error {
					c.Step()
					*p += v // so that a value that is not zeroed shows
					made++
					return nil
				})
			})
		}, func(r simtest.Result) []simtest.Transition[simDirectory] {
			// A value may be published and then removed before Named finds it. Named then makes another.
			create := simtest.Atomic(r, func(d simDirectory) (simDirectory, bool) {
				if d[name] == 0 {
					d[name] = byte(v)
				}
				return d, true
			})
			return append(slices.Repeat(create, made), simFound(r, name, segment.ErrNoSpace)...)
		})
	}
}

// simFound is the model of finding a name. otherwise is the error if it is absent.
func simFound(r simtest.Result, name int, otherwise error) []simtest.Transition[simDirectory] {
	return simtest.Atomic(r, func(d simDirectory) (simDirectory, bool) {
		if d[name] == 0 {
			return d, r.Is(otherwise)
		}
		return d, r.Err == nil && (!r.OK || r.N == int(d[name]))
	})
}

func simLookup(name int) simOp {
	return func(c *simClient) {
		c.Call(fmt.Sprint("Lookup ", name), func(s *segment.Segment) simtest.Result {
			return simFind(c, func() (offptr.Ptr[int], error) { return offptr.Lookup[int](s, fmt.Sprint(name)) })
		}, func(r simtest.Result) []simtest.Transition[simDirectory] {
			return simFound(r, name, fs.ErrNotExist)
		})
	}
}

func simRemoveNamed(name int) simOp {
	return func(c *simClient) {
		c.Call(fmt.Sprint("RemoveNamed ", name), func(s *segment.Segment) simtest.Result {
			removals := simtest.Ghost[simRemovals](c)
			removals.begun++
			removals.inProgress++
			err := offptr.RemoveNamed(s, fmt.Sprint(name))
			removals.inProgress--
			return simtest.Result{Err: err}
		}, func(r simtest.Result) []simtest.Transition[simDirectory] {
			return simtest.Atomic(r, func(d simDirectory) (simDirectory, bool) {
				existed := d[name] != 0
				d[name] = 0
				return d, existed && r.Err == nil || !existed && r.Is(fs.ErrNotExist)
			})
		})
	}
}

func simEachName(makeOp func(name int) simOp) (ops []simOp) {
	for name := range len(simDirectory{}) {
		ops = append(ops, makeOp(name))
	}
	return ops
}

func TestSim(t *testing.T) {
	type ops = []simOp
	seq := simtest.Seq[*segment.Segment, simDirectory]
	named, lookup, remove := simNamed, simLookup, simRemoveNamed
	simtest.Run(t, simtest.Subject[*segment.Segment, simDirectory]{
		Name: "names",
		Open: func(s *segment.Segment) (*segment.Segment, error) { return s, nil },
		Inspect: func(c *simClient) {
			simtest.Ghost[simRemovals](c).inProgress = 0 // those who were removing are dead
			seq(simEachName(lookup)...)(c)
		},
		Drain:  seq(simEachName(remove)...),
		Churn:  seq(named(0), named(3), remove(0), remove(3)),
		Random: slices.Concat(simEachName(named), simEachName(remove), ops{lookup(0), lookup(1)}),
		Scenarios: []simtest.Scenario[*segment.Segment, simDirectory]{
			{Name: "create", Small: true, Race: ops{named(0), named(0)}},
			{Name: "remove", Small: true, Before: ops{named(0)}, Race: ops{remove(0), remove(0)}},
			{Name: "recreate", Small: true, Before: ops{named(0)}, Race: ops{remove(0), named(0)}},
			{Name: "neighbours", Before: ops{seq(simEachName(named)...)}, Race: ops{seq(remove(0), lookup(3)), seq(remove(1), remove(2))}},
			{Name: "full", Full: true, Before: ops{named(0)}, Race: ops{named(1), seq(remove(0), named(2))}},
		},
	})
}
