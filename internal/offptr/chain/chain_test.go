package chain_test

import (
	"fmt"
	"math"
	"math/bits"
	"testing"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/object"
	ioffptr "github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/offptr/chain"
	"github.com/casement/casement/internal/segment/heap"
	"github.com/casement/casement/internal/shm"
	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/offptr"
)

// rig is a chain with two guards. Its first link is the head, and the others are for sentinels.
type rig struct {
	chain.Chain
	heap    *heap.Heap
	links   []chain.Link
	g, peer *ioffptr.Guard
	nodes   map[uint64]ioffptr.Ptr[chain.Header]
}

func withChain(t *testing.T, orders []uint64, test func(*rig)) {
	public := testseg.New(t, env.MiB)
	a := object.Of(public)
	s := a.Segment
	r := &rig{heap: s.Heap, nodes: map[uint64]ioffptr.Ptr[chain.Header]{}}
	r.links = shm.Array[chain.Link](s.Mem, env.Must(a.Allocator.NewLoose(32)), 4)
	r.Mem, r.Start = s.Mem, func(uint64) *chain.Link { return &r.links[0] }
	var readOnly *ioffptr.GuardPool
	env.Must(offptr.Named[int](public, "any", nil))
	env.OK(t, a.Directory.Each(func(e object.Entry, _ *ioffptr.Guard) { readOnly = e.Env().ReadOnly }))
	env.OK(t, readOnly.With(func(g *ioffptr.Guard) error {
		return readOnly.With(func(peer *ioffptr.Guard) error {
			r.g, r.peer = g, peer
			for _, order := range orders {
				r.put(g, r.find(g, order), chain.Key{Order: order})
			}
			test(r)
			return nil
		})
	}))
}

func (r *rig) find(g *ioffptr.Guard, order uint64) chain.Place {
	return r.Find(g, &r.links[0], chain.Key{Order: order})
}

func (r *rig) put(g *ioffptr.Guard, p chain.Place, k chain.Key) bool {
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

func TestSearchStartsAtASentinel(t *testing.T) {
	middle := bits.Reverse64(1)
	withChain(t, []uint64{1, middle + 1}, func(r *rig) {
		r.Sentinel = func(number uint64) *chain.Link { return &r.links[number] }
		for _, number := range []uint64{1, 3, 1, 2} { // a second PutSentinel does nothing
			r.PutSentinel(r.g, &r.links[0], number, &r.links[number])
		}
		env.Equal(t, "the sentinel's link", r.links[1].Load(), chain.Ref(r.nodes[middle+1]))
		env.Equal(t, "found from the head", r.find(r.g, middle+1).Found, true)
		env.Equal(t, "chain", r.String(), fmt.Sprint("1", middle+1))
	})
}

func TestSeekPassesSentinelsAndMarkedNodes(t *testing.T) {
	middle := bits.Reverse64(1)
	withChain(t, []uint64{3, 5, middle + 1, middle + 3}, func(r *rig) {
		r.Sentinel = func(number uint64) *chain.Link { return &r.links[number] }
		r.PutSentinel(r.g, &r.links[0], 1, &r.links[1])
		r.mark(middle + 1)
		for _, c := range []struct{ first, last, want uint64 }{
			{0, 3, 3}, {3, 9, 3}, {4, 4, 0}, {4, 5, 5}, {6, middle, 0}, {6, middle + 2, 0},
			{6, math.MaxUint64, middle + 3}, {middle + 4, math.MaxUint64, 0},
		} {
			env.Equal(t, fmt.Sprint("the first from ", c.first, " to ", c.last), r.Seek(r.g, c.first, c.last).At, r.nodes[c.want])
		}
		env.Equal(t, "deleted", r.Delete(r.g, r.Seek(r.g, 4, 9)), true)
		env.Equal(t, "chain", r.String(), fmt.Sprint("3", middle+3))
	})
}

func TestDamageEndsASearch(t *testing.T) {
	for name, spoil := range map[string]func(*rig){
		"a cycle":        func(r *rig) { r.link(3).Store(chain.Ref(r.nodes[1])) },
		"a loop":         func(r *rig) { r.link(3).Store(chain.Ref(r.nodes[3])) },
		"a marked cycle": func(r *rig) { r.link(3).Store(chain.Ref(r.nodes[2])); r.mark(2, 3) },
		"a marked head":  func(r *rig) { r.links[0].SetBits(1 << 63) },
		"a stray link":   func(r *rig) { r.link(2).Store(env.GiB) },
		"a marked sentinel": func(r *rig) {
			r.Sentinel = func(number uint64) *chain.Link { return &r.links[number] }
			r.PutSentinel(r.g, &r.links[0], 1, &r.links[1])
			r.links[1].SetBits(1 << 63)
		},
		"a sentinel in lists": func(r *rig) { r.link(2).Store(1<<62 | 1) },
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

// A damaged link may lead to a block that somebody else is writing.
func TestASmallNodeStaysSmallWhenItsSizesChange(t *testing.T) {
	withChain(t, []uint64{1}, func(r *rig) {
		n, _ := chain.TryFind(r.Mem, r.g.Record, &r.links[0], 1)
		const keySize = 2 * heap.PageSize
		shm.At[shm.Counter](r.Mem, r.nodes[1].Offset()+24).Store(keySize<<40 | 1<<30)
		env.Equal(t, "has a key of two pages", n.HasKey(make([]byte, keySize)), false)
		env.Equal(t, "the value is within a page", len(n.Value(0)) < heap.PageSize, true)
	})
}
