package chain_test

import (
	"fmt"
	"math"
	"testing"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/offptr/chain"
	"github.com/casement/casement/internal/segment"
	"github.com/casement/casement/internal/segment/heap"
	"github.com/casement/casement/internal/shm"
	env "github.com/casement/casement/internal/testing/testenv"
)

// rig is a chain with two guards. Its first link is the head.
type rig struct {
	chain.Chain
	heap    *heap.Heap
	links   []chain.Link
	g, peer *offptr.Guard
	nodes   map[uint64]offptr.Ptr[chain.Header]
}

func withChain(t *testing.T, orders []uint64, test func(*rig)) {
	s := env.Must(segment.Anonymous(env.MiB, segment.Config{}))
	a := object.AttachAlone(s, nil)
	t.Cleanup(func() { env.OK(t, a.Close()) })
	r := &rig{heap: s.Heap, nodes: map[uint64]offptr.Ptr[chain.Header]{}}
	r.links = shm.Array[chain.Link](s.Mem, env.Must(a.Allocator.NewLoose(32)), 4)
	r.Mem, r.Start = s.Mem, func(uint64) *chain.Link { return &r.links[0] }
	readOnly := a.Env().ReadOnly
	env.OK(t, readOnly.With(func(g *offptr.Guard) error {
		return readOnly.With(func(peer *offptr.Guard) error {
			r.g, r.peer = g, peer
			for _, order := range orders {
				r.put(g, r.find(g, order), chain.Key{Order: order})
			}
			test(r)
			return nil
		})
	}))
}

func (r *rig) find(g *offptr.Guard, order uint64) chain.Place {
	return r.Find(g, &r.links[0], chain.Key{Order: order})
}

func (r *rig) put(g *offptr.Guard, p chain.Place, k chain.Key) bool {
	defer g.Discard()
	n := env.Must(r.New(g, k, 0))
	r.nodes[k.Order] = n.At
	return r.Put(g, p, n)
}

func (r *rig) link(order uint64) *chain.Link {
	return shm.At[chain.Link](r.Mem, r.nodes[order].Offset()+8)
}

// mark leaves nodes as deleters do that die after their CAS.
func (r *rig) mark(orders ...uint64) {
	for _, order := range orders {
		r.link(order).SetBits(1 << 63)
	}
}

// String lists the orders, those of marked nodes in brackets.
func (r *rig) String() (s string) {
	r.Walk(r.peer, r.Start, chain.Key{}, func(n chain.Node) bool {
		s += fmt.Sprint(r.Key(n).Order)
		return true
	}, func(n chain.Node) { s += fmt.Sprintf("[%d]", r.Key(n).Order) })
	return s
}

func TestStalePlacesFail(t *testing.T) {
	withChain(t, []uint64{5, 1}, func(r *rig) {
		gap := r.find(r.g, 3)
		r.put(r.peer, r.find(r.peer, 2), chain.Key{Order: 2})
		env.Equal(t, "inserted into a gap that has changed", r.put(r.g, gap, chain.Key{Order: 3}), false)

		found := r.find(r.g, 2)
		env.Equal(t, "replaced", r.put(r.peer, r.find(r.peer, 2), chain.Key{Order: 2}), true)
		env.Equal(t, "deleted a replaced node", r.Delete(r.g, found), false)

		gap = r.find(r.g, 3)
		env.Equal(t, "deleted", r.Delete(r.peer, r.find(r.peer, 2)), true)
		env.Equal(t, "inserted after a deleted node", r.put(r.g, gap, chain.Key{Order: 3}), false)
		env.Equal(t, "chain", r.String(), "15")
	})
}

func TestWalkPassesMarkedNodesAndFindUnlinksThem(t *testing.T) {
	withChain(t, []uint64{1, 2, 3, 4, 5, 6}, func(r *rig) {
		r.mark(1, 3, 4, 6)
		env.Equal(t, "chain", r.String(), "[1]2[3][4]5[6]")
		env.Equal(t, "a marked node is linked", r.Linked(r.peer, r.nodes[4]), true)
		r.g.SetHazard(chain.TargetSlot, r.nodes[4].Block())
		env.Equal(t, "a marked node is found", r.find(r.g, 4).Found, false)
		env.Equal(t, "chain", r.String(), "25[6]")
		env.Equal(t, "an unlinked node is linked", r.Linked(r.peer, r.nodes[4]), false)

		r.g.SetHazard(chain.TargetSlot, r.nodes[6].Block())
		r.UnlinkTarget(r.g)
		env.Equal(t, "chain", r.String(), "25")
	})
}

func TestProtectedNodeIsFreedLast(t *testing.T) {
	withChain(t, []uint64{1}, func(r *rig) {
		at := r.find(r.peer, 1).At
		r.Delete(r.g, r.find(r.g, 1))
		for _, want := range []heap.Status{heap.Retired, heap.Unused} {
			r.g.Finish()
			r.g.Scan()
			state, _ := r.heap.Lookup(at.Offset())
			env.Equal(t, "the status", state.Status(), want)
			r.peer.Finish()
		}
	})
}

func TestDamageEndsASearch(t *testing.T) {
	for name, spoil := range map[string]func(*rig){
		"a cycle":        func(r *rig) { r.link(3).Store(chain.Ref(r.nodes[1])) },
		"a loop":         func(r *rig) { r.link(3).Store(chain.Ref(r.nodes[3])) },
		"a marked cycle": func(r *rig) { r.link(3).Store(chain.Ref(r.nodes[2])); r.mark(2, 3) },
		"a marked head":  func(r *rig) { r.links[0].SetBits(1 << 63) },
		"a stray link":   func(r *rig) { r.link(2).Store(env.GiB) },
	} {
		t.Run(name, func(t *testing.T) {
			withChain(t, []uint64{1, 2, 3}, func(r *rig) {
				spoil(r)
				for _, search := range []func(){func() { _ = r.String() }, func() { r.find(r.g, math.MaxUint64) }} {
					env.Is(t, env.Go(func() error { return fault.Try(search) })(), fault.ErrCorrupt)
				}
			})
		})
	}
}
