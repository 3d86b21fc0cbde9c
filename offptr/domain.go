package offptr

import (
	"fmt"
	"io/fs"

	"github.com/casement/casement/internal/layout"
	"github.com/casement/casement/internal/object"
	ioffptr "github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/domain"
	"github.com/casement/casement/segment"
)

// Domain owns the nodes of one lock-free structure, and the links at which it
// begins. A node is freed once it is unlinked and no guard protects it. Nodes
// that a dead process was making, linking or unlinking are found and freed too.
type Domain[N any] struct {
	handle object.Handle[Guard[N]]
}

// The indexes of Guard.Protect and Guard.Root are below these.
const (
	Slots = 4
	Roots = 8
)

// These fail to compile unless the segment has room for them.
var (
	_ [ioffptr.Slots - Slots]struct{}
	_ [domain.Roots - Roots]struct{}
)

// OpenDomain finds or constructs a domain.
//
// reachable reports whether the structure leads to a node. After a death reachable is asked
// about each node that the dead process was linking or unlinking, and Segment.Check asks
// about all nodes. The node is protected and initialised, and other processes may be
// changing the structure. reachable may run in the background or inside any call on s, so
// it must not block or take a lock. It may call Root, Protect, Deref and Tail, and nothing
// else in this module.
func OpenDomain[N any](s *segment.Segment, name string, reachable func(*Guard[N], Ptr[N]) bool) (*Domain[N], error) {
	a, d := object.Of(s), new(Domain[N])
	node, err := layout.Flat[N]()
	if reachable == nil {
		err = fmt.Errorf("%w: reachable is nil", fs.ErrInvalid)
	}
	if err != nil {
		return nil, a.Wrap(domain.Kind, name, err)
	}
	err = domain.Open(&d.handle, a, name, domain.Structure[Guard[N]]{
		Node: node,
		NewState: func(g *ioffptr.Guard, roots shm.Offset, readOnly bool) Guard[N] {
			return Guard[N]{s, shm.At[[Roots]Atomic[N]](a.Segment.Mem, roots), g, d, readOnly}
		},
		Reachable: func(g *Guard[N], node shm.Offset) bool { return reachable(g, Ptr[N]{off: uint64(node)}) },
	})
	if err != nil {
		return nil, err
	}
	return d, nil
}

// RemoveDomain removes a domain and frees its nodes. It fails with segment.ErrBusy
// while a live process has it open.
func RemoveDomain(s *segment.Segment, name string) error {
	return object.Of(s).Remove(domain.Kind, name)
}

// Do runs f with a guard, and returns its error. The guard, and the addresses of the nodes
// that it protects, are valid until f returns, even through Close. If the caller dies in f,
// each link, unlink or mark that it made stands, and no node is lost.
func (d *Domain[N]) Do(f func(*Guard[N]) error) error {
	return d.handle.Do(func(c *object.Call[Guard[N]]) error { return f(&c.Local) })
}

// Close closes this handle only. It does not wait for other calls on it.
func (d *Domain[N]) Close() error { return d.handle.Close() }

// Guard is what one operation on a structure works through. Only one goroutine
// may use it. Its methods panic on misuse that would corrupt the structure.
type Guard[N any] struct {
	segment  *segment.Segment
	roots    *[Roots]Atomic[N]
	guard    *ioffptr.Guard
	domain   *Domain[N]
	readOnly bool // this is the guard that reachable is given
}

func (p Ptr[T]) block() ioffptr.Ptr[ioffptr.Block] { return domain.BlockOf(shm.Offset(p.off)) }

// Root returns one of the links at which the structure begins. They are all nil at first.
func (g *Guard[N]) Root(i int) *Atomic[N] { return &g.roots[i] }

// Deref returns the address of a node that is new or protected, or nil for nil.
func (g *Guard[N]) Deref(p Ptr[N]) *N { return p.Deref(g.segment) }

// Protect loads a link, and keeps the node from being freed until the slot is used again.
// The protection holds only if the link itself was still part of the structure. A root
// always is. A link in a node was, if that node is then seen to be linked.
func (g *Guard[N]) Protect(slot int, a *Atomic[N]) (p Ptr[N], marked bool) {
	seen := a.Load()
	for {
		g.guard.SetHazard(slot, seen.block())
		p, marked = a.LoadMarked()
		if p == seen {
			return p, marked
		}
		seen = p
	}
}

// New returns a zeroed node, which is freed unless it gets linked before Do
// returns. A guard has one such node at a time.
func (g *Guard[N]) New() (Ptr[N], error) { return g.NewWithTail(0) }

// NewWithTail is New for a node with n more bytes, which are zeroed, and freed with it.
func (g *Guard[N]) NewWithTail(n int) (Ptr[N], error) {
	if n < 0 {
		return Ptr[N]{}, g.domain.handle.Wrap(fmt.Errorf("%w: size %d is negative", fs.ErrInvalid, n))
	}
	node, err := domain.NewNode(g.writer(), object.Of(g.segment).Segment.Mem, domain.TailAt(shm.SizeOf[N]())+shm.Size(n))
	return Ptr[N]{off: uint64(node)}, g.domain.handle.Wrap(err)
}

// Tail returns the bytes after a node that is new or protected, or nil for nil. They are aligned
// to 8 bytes, and valid for as long as the node. There may be more than NewWithTail was asked
// for, so keep the length in N.
func (g *Guard[N]) Tail(p Ptr[N]) []byte {
	if p.IsNil() {
		return nil
	}
	return domain.Tail(g.guard.Env(), shm.Offset(p.off), shm.SizeOf[N]())
}

// Link is a.CompareAndSwap(old, new) for the step that adds the guard's new node to the
// structure. Afterwards that node needs protecting like any other node.
func (g *Guard[N]) Link(a *Atomic[N], old, new Ptr[N]) bool {
	return g.LinkMarked(a, old, false, new, false)
}

// LinkMarked is Link with a.CompareAndSwapMarked.
func (g *Guard[N]) LinkMarked(a *Atomic[N], old Ptr[N], oldMarked bool, new Ptr[N], newMarked bool) bool {
	if allocated := g.writer().Allocated(); allocated == 0 || allocated != new.block() {
		panic("offptr: Link of a node that is not the guard's new one")
	}
	return g.guard.Link(func() bool { return a.CompareAndSwapMarked(old, oldMarked, new, newMarked) })
}

// Unlink is a.CompareAndSwap(old, new) for the step that takes the protected node old out
// of the structure for good. It retires old, which stays valid while it is protected. new
// may be the guard's new node, which then replaces old.
func (g *Guard[N]) Unlink(a *Atomic[N], old, new Ptr[N]) bool {
	return g.UnlinkMarked(a, old, false, new, false)
}

// UnlinkMarked is Unlink with a.CompareAndSwapMarked.
func (g *Guard[N]) UnlinkMarked(a *Atomic[N], old Ptr[N], oldMarked bool, new Ptr[N], newMarked bool) bool {
	if !g.writer().Protects(old.block()) {
		panic("offptr: Unlink of a node that the guard does not protect")
	}
	var linked ioffptr.Blocks
	if !new.IsNil() && new.block() == g.guard.Allocated() {
		linked[0] = new.block()
	}
	return g.guard.Exchange(linked, ioffptr.Blocks{old.block()}, func() bool {
		return a.CompareAndSwapMarked(old, oldMarked, new, newMarked)
	})
}

func (g *Guard[N]) writer() *ioffptr.Guard {
	if g.readOnly {
		panic("offptr: reachable must not change the structure")
	}
	return g.guard
}
