//go:build sim

package fuzz_test

import (
	"fmt"
	"io/fs"
	"slices"

	"github.com/casement/casement/offptr"
	"github.com/casement/casement/segment"
)

// directory is the model of the names "0" to "3", which share two chains: the
// value of each, or zero.
type directory [4]byte

type (
	namer  = client[*segment.Segment, directory]
	nameOp = op[*segment.Segment, directory]
)

// finding is Named or Lookup. Nobody may read a value that is being removed, so
// it is read only if no removal has run meanwhile.
func finding(c *namer, find func() (offptr.Ptr[int], error)) (r result) {
	removals := len(c.notes)
	quiet := !slices.Contains(c.notes, removing)
	p, err := find()
	if r.ok, r.err = err == nil && quiet && len(c.notes) == removals, err; r.ok {
		r.n = *p.Deref(c.segment)
	}
	return r
}

// The trial's notes have one of these for each removal.
const removing, removalOver = 1, 0

func named(name int) nameOp {
	return func(c *namer) {
		v, copies := c.value(), 0
		c.call(fmt.Sprint("Named ", name, " with ", v), func(s *segment.Segment) result {
			return finding(c, func() (offptr.Ptr[int], error) {
				return offptr.Named(s, fmt.Sprint(name), func(p *int) error {
					c.world.Mark()
					*p, copies = *p+v, copies+1
					return nil
				})
			})
		}, func(r result) []part[directory] {
			// A copy that wins may be removed before its maker finds it, who then makes another.
			create := atomic(r, func(d directory) (directory, bool) {
				if d[name] == 0 {
					d[name] = byte(v)
				}
				return d, true
			})
			return append(slices.Repeat(create, copies), found(r, name, segment.ErrNoSpace)...)
		})
	}
}

func found(r result, name int, otherwise error) []part[directory] {
	return atomic(r, func(d directory) (directory, bool) {
		if d[name] == 0 {
			return d, r.is(otherwise)
		}
		return d, r.err == nil && (!r.ok || r.n == int(d[name]))
	})
}

func lookup(name int) nameOp {
	return func(c *namer) {
		c.call(fmt.Sprint("Lookup ", name), func(s *segment.Segment) result {
			return finding(c, func() (offptr.Ptr[int], error) { return offptr.Lookup[int](s, fmt.Sprint(name)) })
		}, func(r result) []part[directory] { return found(r, name, fs.ErrNotExist) })
	}
}

func removeNamed(name int) nameOp {
	return func(c *namer) {
		c.call(fmt.Sprint("RemoveNamed ", name), func(s *segment.Segment) result {
			i := len(c.notes)
			c.notes = append(c.notes, removing)
			err := offptr.RemoveNamed(s, fmt.Sprint(name))
			c.notes[i] = removalOver
			return result{err: err}
		}, func(r result) []part[directory] {
			return atomic(r, func(d directory) (directory, bool) {
				existed := d[name] != 0
				d[name] = 0
				return d, existed && r.err == nil || !existed && r.is(fs.ErrNotExist)
			})
		})
	}
}

func eachName(o func(int) nameOp) (ops []nameOp) {
	for name := range len(directory{}) {
		ops = append(ops, o(name))
	}
	return ops
}

type nameOps = []nameOp

var _ = join(subject[*segment.Segment, directory]{
	name: "names",
	open: func(s *segment.Segment) (*segment.Segment, error) { return s, nil },
	inspect: func(c *namer) {
		c.notes = nil // those who were removing are dead
		seq(eachName(lookup)...)(c)
	},
	drain:  seq(eachName(removeNamed)...),
	churn:  seq(named(0), named(3), removeNamed(0), removeNamed(3)),
	random: slices.Concat(eachName(named), eachName(removeNamed), nameOps{lookup(0), lookup(1)}),
	scenarios: []scenario[*segment.Segment, directory]{
		{name: "create", small: true, race: nameOps{named(0), named(0)}},
		{name: "remove", small: true, before: nameOps{named(0)}, race: nameOps{removeNamed(0), removeNamed(0)}},
		{name: "recreate", small: true, before: nameOps{named(0)}, race: nameOps{removeNamed(0), named(0)}},
		{name: "neighbours", before: nameOps{seq(eachName(named)...)}, race: nameOps{seq(removeNamed(0), lookup(3)), seq(removeNamed(1), removeNamed(2))}},
		{name: "full", full: true, before: nameOps{named(0)}, race: nameOps{named(1), seq(removeNamed(0), named(2))}},
	},
})
