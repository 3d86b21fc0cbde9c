package offptr

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/casement/casement/internal/core"
	"github.com/casement/casement/internal/hazard"
	"github.com/casement/casement/internal/layout"
	"github.com/casement/casement/internal/names"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/segment"
)

// Domain owns the nodes of one lock-free structure, and the links at which it
// begins. A node is freed once it is unlinked and no guard protects it. Nodes
// that a dead process was making, linking or unlinking are found and freed too.
type Domain[N any] struct {
	handle core.Handle[Guard[N]]
}

// The indexes of Guard.Protect and Guard.Root are below these.
const (
	Slots = 4
	Roots = 8
)

var _ [hazard.Slots - Slots]struct{} // a guard record has room for them

// nodeAt is where in its block a node lies: the first word is the guards'.
const nodeAt = 8

// OpenDomain finds or constructs a domain.
//
// reachable reports whether the structure leads to a node. After a death it is
// asked about each node that the dead process was linking or unlinking, and
// Segment.Check asks about all of them. The node is protected and initialised, and
// other processes may be changing the structure. It may run in the background or
// inside any call on s, so it must not block or take a lock. It may call Root,
// Protect and Deref, and nothing else in this module.
func OpenDomain[N any](s *segment.Segment, name string, reachable func(*Guard[N], Ptr[N]) bool) (*Domain[N], error) {
	c, d := (*core.Segment)(s), new(Domain[N])
	t, err := layout.Flat[N]()
	if reachable == nil {
		err = fmt.Errorf("%w: reachable is nil", fs.ErrInvalid)
	}
	if err != nil {
		return nil, c.WrapObject(names.Domain, name, err)
	}
	size := shm.SizeOf[[Roots]Atomic[N]]()
	spec := core.Spec{Name: name, Kind: names.Domain, Types: []*layout.Type{t}, Size: size}
	err = d.handle.Open(c, spec, func(e names.Entry, _ *hazard.Domain) (b core.Behavior[Guard[N]], _ error) {
		roots := shm.At[[Roots]Atomic[N]](c.Mem(), e.Body(size))
		b.Linked = func(eye *hazard.Guard, block shm.Offset, _ bool) bool {
			return reachable(&Guard[N]{segment: s, roots: roots, guard: eye}, Ptr[N]{off: uint64(block + nodeAt)})
		}
		b.Start = func(w *core.Worker[Guard[N]]) {
			w.Local = Guard[N]{segment: s, roots: roots, guard: w.Guard, domain: d}
		}
		b.Audit = func(a *core.Audit, eye *hazard.Guard) {
			for block := range a.Live() {
				if b.Linked(eye, block, false) {
					a.Claim(block, nodeAt+shm.SizeOf[N]())
				}
			}
		}
		return b, nil
	})
	if err != nil {
		return nil, err
	}
	return d, nil
}

// RemoveDomain removes a domain and frees its nodes. It fails with segment.ErrBusy
// while a live process has it open.
func RemoveDomain(s *segment.Segment, name string) error {
	return (*core.Segment)(s).RemoveObject(names.Domain, name)
}

// Do runs f with a guard, and returns its error. The guard, and the addresses
// of the nodes that it protects, are valid until f returns, even through Close.
func (d *Domain[N]) Do(f func(*Guard[N]) error) error {
	return d.handle.Do(func(w *core.Worker[Guard[N]]) error { return f(&w.Local) })
}

// Close closes this handle only.
func (d *Domain[N]) Close() error { return d.handle.Close() }

// Guard is what one operation on a structure works through. Only one goroutine
// may use it. Its methods panic on misuse that would corrupt the structure.
type Guard[N any] struct {
	segment *segment.Segment
	roots   *[Roots]Atomic[N]
	guard   *hazard.Guard
	domain  *Domain[N] // nil if it may only read
}

func (p Ptr[T]) block() shm.Offset {
	if p.off == 0 {
		return 0
	}
	return shm.Offset(p.off - nodeAt)
}

// Root returns one of the links at which the structure begins, all nil at first.
func (g *Guard[N]) Root(i int) *Atomic[N] { return &g.roots[i] }

// Deref returns the address of a node that is new or protected, or nil for nil.
func (g *Guard[N]) Deref(p Ptr[N]) *N { return p.Deref(g.segment) }

// Protect loads a link, and keeps the node from being freed until the slot is used
// again. That holds only if the link itself was still part of the structure:
// always for a root, and for a link in a node if that node is then seen to be linked.
func (g *Guard[N]) Protect(slot int, a *Atomic[N]) (p Ptr[N], marked bool) {
	for p = a.Load(); ; {
		g.guard.Set(slot, p.block())
		seen := p
		if p, marked = a.LoadMarked(); p == seen {
			return p, marked
		}
	}
}

// New returns a zeroed node, which is freed unless it gets linked before Do
// returns. A guard has one such node at a time.
func (g *Guard[N]) New() (Ptr[N], error) {
	if g.writer().Fresh() != 0 {
		return Ptr[N]{}, g.domain.handle.Wrap(errors.New("the guard's last new node has not been linked"))
	}
	size := nodeAt + shm.SizeOf[N]()
	block, err := g.guard.New(size, hazard.Insist)
	if err != nil {
		return Ptr[N]{}, g.domain.handle.Wrap(err)
	}
	shm.Clear((*core.Segment)(g.segment).Mem().Bytes(block, size))
	return Ptr[N]{off: uint64(block + nodeAt)}, nil
}

// Link is a.CompareAndSwap(old, new) for the step that adds the guard's new node
// to the structure. After it, the node needs protecting like any other.
func (g *Guard[N]) Link(a *Atomic[N], old, new Ptr[N]) bool {
	return g.LinkMarked(a, old, false, new, false)
}

// LinkMarked is Link with a.CompareAndSwapMarked.
func (g *Guard[N]) LinkMarked(a *Atomic[N], old Ptr[N], oldMarked bool, new Ptr[N], newMarked bool) bool {
	if fresh := g.writer().Fresh(); fresh == 0 || fresh != new.block() {
		panic("offptr: Link of a node that is not the guard's new one")
	}
	return g.guard.Link(func() bool { return a.CompareAndSwapMarked(old, oldMarked, new, newMarked) })
}

// Unlink is a.CompareAndSwap(old, new) for the step that takes the protected node
// old out of the structure for good. It retires old, which stays valid while it is
// protected. new may be the guard's new node, which then replaces it.
func (g *Guard[N]) Unlink(a *Atomic[N], old, new Ptr[N]) bool {
	return g.UnlinkMarked(a, old, false, new, false)
}

// UnlinkMarked is Unlink with a.CompareAndSwapMarked.
func (g *Guard[N]) UnlinkMarked(a *Atomic[N], old Ptr[N], oldMarked bool, new Ptr[N], newMarked bool) bool {
	if !g.writer().Protects(old.block()) {
		panic("offptr: Unlink of a node that the guard does not protect")
	}
	return g.guard.Unlink(old.block(), func() bool {
		if !new.IsNil() && new.block() == g.guard.Fresh() {
			return g.LinkMarked(a, old, oldMarked, new, newMarked)
		}
		return a.CompareAndSwapMarked(old, oldMarked, new, newMarked)
	})
}

func (g *Guard[N]) writer() *hazard.Guard {
	if g.domain == nil {
		panic("offptr: reachable must not change the structure")
	}
	return g.guard
}
