//go:build !sim

package offptr_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/segment"
	"github.com/casement/casement/internal/segment/heap"
	env "github.com/casement/casement/internal/testing/testenv"
)

func TestGuardHasOneOwnerAtATime(t *testing.T) {
	p, other := twoPeers(t)
	g := p.guard()
	env.Equal(t, "owner", g.Owner(), p.Peers.Self())
	env.Equal(t, "a guard that is taken", other.Take(), nil)
	g.Release()
	other.guard()
	env.Equal(t, "owner", g.Owner(), other.Peers.Self())
	env.Equal(t, "guards", len(p.GuardSet()), 1)
}

func TestFinishFreesOnlyABlockThatWasNotLinked(t *testing.T) {
	p, _ := twoPeers(t)
	g := p.guard()
	linked, loser := p.link(g, 0), alloc(g)
	env.Equal(t, "linked", g.Link(func() bool { return false }), false)
	env.Equal(t, "allocated", g.Allocated(), loser)
	g.Finish()
	env.Equal(t, "the loser", p.status(loser), "free")
	env.Equal(t, "the linked block", p.status(linked), "live")
}

func TestUnlinkThatLosesRetiresNothing(t *testing.T) {
	p, _ := twoPeers(t)
	g := p.guard()
	b := p.link(g, 0)
	env.Equal(t, "unlinked", g.Unlink(b, func() bool { return false }), false)
	env.Equal(t, "block", p.status(b), "live")
	env.Equal(t, "HasRetired", p.HasRetired(), false)
}

func TestUnlinkOfAFreeBlockIsDamage(t *testing.T) {
	p, _ := twoPeers(t)
	g := p.guard()
	b := alloc(g)
	g.Discard()
	env.Is(t, fault.Try(func() { g.Unlink(b, func() bool { return true }) }), fault.ErrCorrupt, "not in use")
}

func TestEachSlotProtectsUntilFinish(t *testing.T) {
	p, other := twoPeers(t)
	g, reader := p.guard(), other.guard()
	for slot := range offptr.Slots {
		t.Run(fmt.Sprint("slot ", slot), func(t *testing.T) {
			b, unprotected := p.link(g, 0), p.link(g, 1)
			env.Equal(t, "protected", offptr.Protect(reader, slot, &other.root.links[0]), b)
			env.Equal(t, "Protects", reader.Protects(b), true)
			env.Equal(t, "Protects nil", reader.Protects(0), false)
			p.unlink(g, 1)
			p.unlink(g, 0)
			env.Equal(t, "freed any", g.Scan(), true)
			env.Equal(t, "the protected block", p.status(b), "retired")
			env.Equal(t, "the other", p.status(unprotected), "free")
			env.Equal(t, "freed any", g.Scan(), false)
			reader.Finish()
			g.Scan()
			env.Equal(t, "the block", p.status(b), "free")
			env.Equal(t, "HasRetired", p.HasRetired(), false)
		})
	}
}

func TestReadOnlyGuardProtects(t *testing.T) {
	p, other := twoPeers(t)
	g := p.guard()
	b := p.link(g, 0)
	env.OK(t, other.ReadOnly.With(func(reader *offptr.Guard) error {
		offptr.Protect(reader, 0, &other.root.links[0])
		p.unlink(g, 0)
		g.Scan()
		env.Equal(t, "the block", p.status(b), "retired")
		return nil
	}))
	g.Scan()
	env.Equal(t, "the block", p.status(b), "free")
}

func TestNewBlockIsProtectedUntilItsLinkReturns(t *testing.T) {
	p, other := twoPeers(t)
	maker, taker := p.guard(), other.guard()
	b := alloc(maker)
	maker.Link(func() bool {
		p.root.links[0].Store(b)
		other.unlink(taker, 0)
		taker.Scan()
		env.Equal(t, "the block", p.status(b), "retired")
		return true
	})
	taker.Scan()
	env.Equal(t, "the block", p.status(b), "free")
}

func TestStructureMayPinBlocks(t *testing.T) {
	p, _ := twoPeers(t)
	g := p.guard()
	pinned := []block{p.link(g, 0), p.link(g, 1)}
	slices.Sort(pinned)
	slices.Reverse(pinned) // the hook owes no order
	p.Pinned = func(blocks []block) ([]block, int) { return append(blocks, pinned...), len(pinned) }
	p.unlink(g, 0)
	p.unlink(g, 1)
	env.Equal(t, "freed any", g.Scan(), false)
	pinned = nil
	env.Equal(t, "freed any", g.Scan(), true)
}

// amongPins returns a guard whose scans read 20,000 places for pins, and a function that retires blocks and returns how many places
// the scans have read meanwhile.
func amongPins(t *testing.T, segmentSize int64) (_ *offptr.Guard, retire func(blocks int) (read int)) {
	const places = 20_000
	p := newPeer(t, env.Must(segment.Anonymous(segmentSize, segment.Config{})))
	g, read := p.guard(), 0
	p.Pinned = func(blocks []block) ([]block, int) {
		read += places
		return blocks, places
	}
	return g, func(blocks int) int {
		read = 0
		for range blocks {
			p.link(g, 0)
			p.unlink(g, 0)
			g.Finish()
		}
		return read
	}
}

func TestScansReadFewPinsForEachBlockRetired(t *testing.T) {
	const retired = 10_000
	_, retire := amongPins(t, 256*env.MiB)
	if each := retire(retired) / retired; each == 0 || each > 20 {
		t.Errorf("for each block retired, the scans have read %d places", each)
	}
}

func TestManyPinsDoNotPutOffAScanInASmallSegment(t *testing.T) {
	_, retire := amongPins(t, 4*env.MiB)
	retire(100) // so that a scan has counted the places
	env.Equal(t, "there has been a scan", retire(100) > 0, true)
}

func TestHastenMakesAScanDueAmongManyPins(t *testing.T) {
	g, retire := amongPins(t, 256*env.MiB)
	retire(100)
	env.Equal(t, "places read", retire(100), 0)
	g.Hasten()
	env.Equal(t, "a scan has freed blocks", g.ScanIfDue(), true)
}

func TestFinalizeRunsBeforeTheFreeAndMayRetireMore(t *testing.T) {
	p, _ := twoPeers(t)
	g := p.guard()
	parent, child := p.link(g, 0), p.link(g, 1)
	seen := map[block]string{}
	p.Finalize = func(g *offptr.Guard, b block) bool {
		seen[b] = p.status(b)
		if p.root.links[1].Load() != 0 {
			p.unlink(g, 1)
		}
		return true
	}
	p.unlink(g, 0)
	g.Scan()
	env.Same(t, "finalized", seen, map[block]string{parent: "retired", child: "retired"})
	env.Equal(t, "HasRetired", p.HasRetired(), false)
}

func TestFinishBoundsWhatIsRetired(t *testing.T) {
	const most = 64
	p, _ := twoPeers(t)
	g, peak := p.guard(), 0
	for range 4 * most {
		p.link(g, 0)
		p.unlink(g, 0)
		g.Finish()
		peak = max(peak, p.blocksInUse()-1) // less the guard
	}
	env.Equal(t, "the most retired blocks", peak, most-1)
}

func TestAllocFreesItsOwnRetiredBlocksBeforeItFails(t *testing.T) {
	const large = 600 * env.KiB // two do not fit
	p, _ := twoPeers(t)
	g := p.guard()
	b := env.Must(offptr.Alloc[offptr.Block](g, large, offptr.Try))
	g.Link(func() bool { return p.root.links[0].CompareAndSwap(0, b) })
	p.unlink(g, 0)
	env.Is(t, env.Err(offptr.Alloc[offptr.Block](g, large, offptr.Try)), fault.ErrNoSpace)
	env.OK(t, env.Err(offptr.Alloc[offptr.Block](g, large, offptr.Reclaim)))
}

func TestOrphansAreFreedByAnyPeerOnceUnprotected(t *testing.T) {
	p, other := twoPeers(t)
	g, reader := p.guard(), other.guard()
	b := p.link(g, 0)
	reader.SetHazard(0, b)
	p.unlink(g, 0)
	g.Release()
	other.FreeOrphans()
	env.Equal(t, "the protected orphan", p.status(b), "orphaned")
	reader.Finish()
	other.FreeOrphans()
	env.Equal(t, "the orphan", p.status(b), "free")
	env.Equal(t, "its guard's owner", g.Owner(), 0)
}

// The guard's owner does nothing after its call, as a stopped one would.
func TestLargeProtectedBlockDoesNotStayWithItsGuard(t *testing.T) {
	for _, by := range []string{"its owner", "another peer"} {
		p, other := twoPeers(t)
		g, reader := p.guard(), other.guard()
		b := env.Must(offptr.Alloc[offptr.Block](g, 100*env.KiB, offptr.Try))
		g.Link(func() bool { return p.root.links[0].CompareAndSwap(0, b) })
		reader.SetHazard(0, b)
		p.unlink(g, 0)
		g.Finish()
		free := map[string]func(){"its owner": func() { g.Scan() }, "another peer": other.FreeOrphans}[by]
		free()
		env.Equal(t, "the protected block", p.status(b), "orphaned")
		env.Equal(t, "HasRetired", p.HasRetired(), true)
		reader.Finish()
		free()
		env.Equal(t, "the block, freed by "+by, p.status(b), "free")
		env.Equal(t, "HasRetired", p.HasRetired(), false)
	}
}

func TestLiveAndRetiredListTheDomainsBlocks(t *testing.T) {
	p, other := twoPeers(t)
	g := p.guard()
	live, retired := p.link(g, 0), p.link(g, 1)
	p.unlink(g, 1)
	alloc(g) // which its maker has yet to fill in

	reader := other.guard()
	var found []block
	for b := range other.Live(reader) {
		env.Equal(t, "protected", reader.Protects(b), true)
		found = append(found, b)
	}
	env.Same(t, "live", found, []block{live})

	found = nil
	for b, guard := range other.Retired() {
		state, _ := p.Heap.Lookup(b.Offset())
		env.Equal(t, "state", state, heap.GuardedState(heap.Retired, guard.Offset()))
		found = append(found, b)
	}
	env.Same(t, "retired", found, []block{retired})
}

func TestActivityChangesWithEachStep(t *testing.T) {
	p, other := twoPeers(t)
	g := p.guard()
	var inFlight []block
	seen := map[uint64]bool{}
	changed := func() bool {
		inFlight = nil
		sum := other.Activity(func(b block) { inFlight = append(inFlight, b) })
		defer func() { seen[sum] = true }()
		return !seen[sum]
	}
	changed()
	b := alloc(g)
	env.Equal(t, "changed by Alloc", changed(), true)
	env.Same(t, "in flight", inFlight, []block{b})
	g.Link(func() bool { return p.root.links[0].CompareAndSwap(0, b) })
	env.Equal(t, "changed by Link", changed(), true)
	env.Same(t, "in flight", inFlight, nil)
	offptr.Protect(g, 0, &p.root.links[0])
	env.Equal(t, "changed by Protect", changed(), false)
	p.unlink(g, 0)
	env.Equal(t, "changed by Unlink", changed(), true)
	g.Scan()
	env.Equal(t, "changed by Scan", changed(), true)
}
