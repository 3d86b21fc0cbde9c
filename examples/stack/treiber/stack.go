// Package treiber is a lock-free stack that processes share, built from Casement's public packages alone.
// docs/own-structures.md walks through it.
//
// Root 0 is the top, and a linked node always points to the same node below. A push takes effect at its Link and a
// pop at its Unlink. If a process dies around either, the domain asks reachable and frees the node if it is outside.
package treiber

import (
	"github.com/casement/casement/offptr"
	"github.com/casement/casement/segment"
)

type node[T any] struct {
	Below offptr.Atomic[node[T]] // marked once anyone has tried to pop this node
	Value T
}

// Stack is a handle on a stack of pointer-free values. A process that is killed or stopped in a call holds up nobody.
type Stack[T any] struct{ nodes *offptr.Domain[node[T]] }

// Open finds or constructs the stack of this name.
func Open[T any](s *segment.Segment, name string) (*Stack[T], error) {
	nodes, err := offptr.OpenDomain(s, name, reachable[T])
	if err != nil {
		return nil, err
	}
	return &Stack[T]{nodes}, nil
}

// Push puts v on top.
func (s *Stack[T]) Push(v T) error {
	return s.nodes.Do(func(g *offptr.Guard[node[T]]) error {
		p, err := g.New()
		if err != nil {
			return err
		}
		n := g.Deref(p)
		n.Value = v
		for {
			top := g.Root(0).Load() // never followed, so it needs no protection
			n.Below.Store(top)
			if g.Link(g.Root(0), top, p) {
				return nil
			}
		}
	})
}

// Pop takes the top value, if there is one. A caller that dies loses at most that value.
func (s *Stack[T]) Pop() (v T, ok bool, err error) {
	err = s.nodes.Do(func(g *offptr.Guard[node[T]]) error {
		for {
			top, _ := g.Protect(0, g.Root(0))
			if top.IsNil() {
				return nil
			}
			n := g.Deref(top)
			below := n.Below.Load()
			n.Below.StoreMarked(below, true) // for reachable
			if g.Unlink(g.Root(0), top, below) {
				v, ok = n.Value, true
				return nil
			}
		}
	})
	return v, ok, err
}

// Close closes this handle only.
func (s *Stack[T]) Close() error { return s.nodes.Close() }

// reachable walks down a stack that others may be changing. Its anchor is the last unmarked link that it passed:
// while that stays as it was, every node below is still in the stack, and so is safe to follow once protected.
func reachable[T any](g *offptr.Guard[node[T]], target offptr.Ptr[node[T]]) bool {
	for {
		anchor, anchorSlot, slot := g.Root(0), 0, 0
		p, _ := g.Protect(slot, anchor)
		for seen := p; ; {
			if now, marked := anchor.LoadMarked(); now != seen || marked {
				break // start again from the top
			}
			if p == target || p.IsNil() {
				return p == target
			}
			link, linkSlot := &g.Deref(p).Below, slot
			slot = (slot + 1) % 3
			if slot == anchorSlot {
				slot = (slot + 1) % 3
			}
			var marked bool
			p, marked = g.Protect(slot, link)
			if !marked {
				anchor, anchorSlot, seen = link, linkSlot, p
			}
		}
	}
}
