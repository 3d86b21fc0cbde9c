//go:build !sim

package offptr_test

import (
	"testing"

	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/segment"
	"github.com/casement/casement/internal/segment/heap"
	"github.com/casement/casement/internal/shm"
	env "github.com/casement/casement/internal/testing/testenv"
)

type block = offptr.Ptr[offptr.Block]

const blockSize = 64

// root is the least structure: a few links, each to one block.
type root struct {
	guards offptr.GuardList
	links  [2]offptr.Link[offptr.Block]
}

// peer is one attachment to a root. It has no background maintenance, so nothing happens
// unless a test does it.
type peer struct {
	*offptr.Domain
	segment   *segment.Segment
	root      *root
	directory *offptr.GuardPool // stands in for the directory, which allocates the guards
	cache     heap.Cache
}

// twoPeers returns two attachments to a new root.
func twoPeers(t *testing.T) (first, second *peer) {
	s := env.Must(segment.Anonymous(env.MiB, segment.Config{}))
	f := env.Must(s.File())
	defer f.Close()
	return newPeer(t, s), newPeer(t, env.Must(segment.FromFile(f, segment.Config{})))
}

func newPeer(t *testing.T, s *segment.Segment) *peer {
	// There is no directory, so the root can lie in its buckets.
	p := &peer{segment: s, root: shm.At[root](s.Mem, s.Geometry.BucketsAt)}
	e := &offptr.Env{Mem: s.Mem, Heap: s.Heap, Peers: s.Peers}
	e.Alloc = func(r heap.Request, _ offptr.Effort, _ *offptr.Spending) (shm.Offset, error) {
		defer s.Heap.Flush(&p.cache) // so that a death leaves no page to reap
		return s.Heap.Alloc(&p.cache, r)
	}
	e.ReadOnly = offptr.NewGuardPool(s, e, s.Geometry.ReadOnlyGuards, offptr.Hooks{})
	p.directory = offptr.NewGuardPool(s, e, s.Geometry.DirectoryGuards, offptr.Hooks{})
	p.Domain = &offptr.Domain{Env: e, Guards: &p.root.guards, Hooks: offptr.Hooks{Linked: p.linked}, Counter: p}
	t.Cleanup(p.die)
	return p
}

func (p *peer) linked(_ *offptr.Guard, b block, _ bool) bool {
	return p.root.links[0].Load() == b || p.root.links[1].Load() == b
}

func (p *peer) Elements(*offptr.Env, block) int64 { return 1 }

// die makes the peer gone, with its guards as they are.
func (p *peer) die() {
	if !p.segment.Closed() {
		p.segment.Close()
		p.segment.Release()
	}
}

// guard takes a guard, and adds one to the domain if need be.
func (p *peer) guard() *offptr.Guard {
	if g := p.Take(); g != nil {
		return g
	}
	env.Check(p.directory.With(func(by *offptr.Guard) error { return p.AddGuard(by, 0, heap.PreferLow, offptr.Try) }))
	return p.Take()
}

func alloc(g *offptr.Guard) block {
	return env.Must(offptr.Alloc[offptr.Block](g, blockSize, offptr.Try))
}

// link puts a new block in link i, which is empty.
func (p *peer) link(g *offptr.Guard, i int) block {
	b := alloc(g)
	env.Require(g.Link(func() bool { return p.root.links[i].CompareAndSwap(0, b) }), "link %d is not empty", i)
	return b
}

// unlink retires the block in link i, and leaves it unprotected.
func (p *peer) unlink(g *offptr.Guard, i int) block {
	b := offptr.Protect(g, 0, &p.root.links[i])
	env.Require(g.Unlink(b, func() bool { return p.root.links[i].CompareAndSwap(b, 0) }), "link %d has changed", i)
	g.ClearHazard(0)
	return b
}

var statusNames = map[heap.Status]string{heap.Unused: "free", heap.Loose: "loose", heap.Live: "live", heap.Retired: "retired", heap.Orphaned: "orphaned"}

func (p *peer) status(b block) string {
	state, _ := p.Heap.Lookup(b.Offset())
	return statusNames[state.Status()]
}

func (p *peer) blocksInUse() (n int) {
	for range p.Heap.AllBlocks() {
		n++
	}
	return n
}
