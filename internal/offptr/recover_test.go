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

// cutShort runs a step whose CAS never returns, as if its peer had died there.
func cutShort(t *testing.T, step func(cas func() bool) bool, effect func()) {
	env.Equal[any](t, "panic", env.Panics(t, "the step", func() {
		step(func() bool {
			effect()
			panic("died")
		})
	}), "died")
}

func TestAdopterFinishesWhatTheDeadBegan(t *testing.T) {
	linking := func(happened bool) func(*testing.T, *peer, *offptr.Guard) block {
		return func(t *testing.T, p *peer, g *offptr.Guard) block {
			b := alloc(g)
			cutShort(t, g.Link, func() {
				if happened {
					p.root.links[0].Store(b)
				}
			})
			return b
		}
	}
	unlinking := func(happened bool) func(*testing.T, *peer, *offptr.Guard) block {
		return func(t *testing.T, p *peer, g *offptr.Guard) block {
			b := p.link(g, 0)
			g.SetHazard(0, b)
			cutShort(t, func(cas func() bool) bool { return g.Unlink(b, cas) }, func() {
				if happened {
					p.root.links[0].Store(0)
				}
			})
			return b
		}
	}
	for name, c := range map[string]struct {
		begin func(*testing.T, *peer, *offptr.Guard) block
		// The block's status while a survivor protects it, and afterwards.
		protected, finally string
	}{
		"allocated":         {func(_ *testing.T, _ *peer, g *offptr.Guard) block { return alloc(g) }, "free", "free"},
		"before its link":   {linking(false), "orphaned", "free"},
		"after its link":    {linking(true), "live", "live"},
		"before its unlink": {unlinking(false), "live", "live"},
		"after its unlink":  {unlinking(true), "orphaned", "free"},
	} {
		t.Run(name, func(t *testing.T) {
			victim, survivor := twoPeers(t)
			b, reader := c.begin(t, victim, victim.guard()), survivor.guard()
			reader.SetHazard(0, b)
			survivor.AdoptDead()
			env.Equal(t, "the block of the living", survivor.status(b), "live")

			victim.die()
			survivor.AdoptDead()
			env.Equal(t, "the protected block", survivor.status(b), c.protected)
			reader.Finish()
			survivor.FreeOrphans()
			env.Equal(t, "the block", survivor.status(b), c.finally)
			survivor.Activity(func(b block) { t.Errorf("an intent still names %#x", b) })
			tallied, _ := survivor.Sum()
			env.Equal(t, "the tally", tallied, map[string]offptr.Totals{"live": {Bytes: blockSize, Elements: 1}}[c.finally])
			env.Equal(t, "the guard can be taken", survivor.Take() != nil, true)
		})
	}
}

func TestHazardsOfTheDeadLastUntilAfterAdopted(t *testing.T) {
	victim, survivor := twoPeers(t)
	g := survivor.guard()
	b := survivor.link(g, 0)
	victim.guard().SetHazard(2, b)
	survivor.unlink(g, 0)
	victim.die()
	env.Equal(t, "freed before the adoption", g.Scan(), false)

	var hazards []block
	survivor.Adopted = func(adopted *offptr.Guard) { hazards = append(hazards, adopted.Hazard(2)) }
	survivor.AdoptDead()
	survivor.AdoptDead()
	env.Same(t, "what Adopted saw", hazards, []block{b})
	env.Equal(t, "freed after it", g.Scan(), true)
}

func TestTeardownFreesTheDomainsBlocksAndNoOthers(t *testing.T) {
	victim, remover := twoPeers(t)
	loose := env.Must(victim.Alloc(heap.Request{Size: blockSize, State: heap.LooseState}, offptr.Try, nil))
	g := victim.guard()
	for _, size := range []shm.Size{16, blockSize, 1000, 3 * heap.PageSize, 200} { // each takes another page
		env.Must(offptr.Alloc[offptr.Block](g, size, offptr.Try))
		g.Link(func() bool { return true })
	}
	victim.link(g, 0)
	victim.unlink(g, 0)
	alloc(victim.guard())
	victim.die()

	env.OK(t, remover.directory.With(func(by *offptr.Guard) error {
		for range 2 { // as after a death
			env.Equal(t, "done", remover.Teardown(by, nil), true)
		}
		return nil
	}))
	env.Equal(t, "guards", len(remover.GuardSet()), 0)
	env.Equal(t, "the neighbour", remover.status(block(loose)), "loose")
	env.Equal(t, "blocks in use", remover.blocksInUse(), 1)
}

// scatter links two blocks with 24 MiB of another's between them, and releases its guard.
func scatter(t *testing.T) (p *peer, linked []block) {
	p = newPeer(t, env.Must(segment.Anonymous(32*env.MiB, segment.Config{})))
	g := p.guard()
	linked = append(linked, p.link(g, 0))
	env.Must(p.Alloc(heap.Request{Size: 24 * env.MiB, State: heap.LooseState}, offptr.Try, nil))
	linked = append(linked, env.Must(offptr.Alloc[offptr.Block](g, heap.PageSize*8, offptr.Try)))
	g.Link(func() bool { return true })
	g.Release()
	return p, linked
}

func TestTeardownGoesThroughPagesInSlicesUnlessTheBlocksAreListed(t *testing.T) {
	for listed, wantSlices := range []int{4, 4, 1} {
		p, linked := scatter(t)
		slices := 0
		env.OK(t, p.directory.With(func(by *offptr.Guard) error {
			for isDone := false; !isDone; slices++ {
				isDone = p.Teardown(by, func(*offptr.Guard) []block { return linked[:listed] })
			}
			return nil
		}))
		env.Equal(t, "slices", slices, wantSlices)
		env.Equal(t, "blocks in use", p.blocksInUse(), 1)
	}
}
