//go:build !sim

package offptr_test

import (
	"testing"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/shm"
	env "github.com/casement/casement/internal/testing/testenv"
)

// swap is a commit that replaces the blocks in both links.
type swap struct {
	*offptr.Commit
	root         *root
	stale, fresh [2]block
}

// beginSwap fills both links, and begins a swap that has staged so many of them.
func (p *peer) beginSwap(g *offptr.Guard, staged int) swap {
	s := swap{root: p.root, stale: [2]block{p.link(g, 0), p.link(g, 1)}}
	s.Commit = env.Must(g.BeginCommit(offptr.Source{}, offptr.Room{Words: 2, Blocks: 4}, 0))
	for i, stale := range s.stale {
		g.SetHazard(i, stale)
		s.Unlink(stale)
		s.fresh[i] = env.Must(s.Alloc(offptr.Source{}, 2*blockSize))
	}
	for i := range staged {
		env.Require(s.stage(i), "link %d has changed", i)
	}
	return s
}

func (s swap) stage(i int) bool {
	return offptr.Stage(s.Commit, &s.root.links[i], s.stale[i], s.fresh[i])
}

// The offsets of a record's words, which format_test.go pins.
const statusAt, countsAt, firstPlaceAt = 24, 40, 80

// recordWord returns a word of the record that link 0 names.
func (p *peer) recordWord(at shm.Offset) *shm.Counter {
	return shm.At[shm.Counter](p.Mem, shm.Offset(p.root.links[0].Load()&(1<<36-1))*16+at)
}

func (p *peer) settle(g *offptr.Guard, i int) {
	offptr.Settle(g, &p.root.links[i])
}

// requireOnly checks that the links have these blocks, of this size, and that nothing else is left.
func (p *peer) requireOnly(t *testing.T, g *offptr.Guard, linked [2]block, size int64) {
	t.Helper()
	g.Finish()
	g.Scan()
	p.FreeOrphans()
	env.Equal(t, "the links", [2]block{p.root.links[0].Load(), p.root.links[1].Load()}, linked)
	env.Equal(t, "their blocks", p.status(linked[0])+" "+p.status(linked[1]), "live live")
	tallied, guards := p.Sum()
	env.Equal(t, "the tally", tallied, offptr.Totals{Bytes: 2 * size, Elements: 2})
	env.Equal(t, "blocks in use besides the guards", p.blocksInUse()-int(guards), 2)
}

func TestACommitChangesAllItsWords(t *testing.T) {
	p, _ := twoPeers(t)
	g := p.guard()
	s := p.beginSwap(g, 2)
	env.Equal(t, "committed", s.Decide(), true)
	s.End()
	g.Scan()
	env.Equal(t, "a protected stale block", p.status(s.stale[0]), "retired")
	p.requireOnly(t, g, s.fresh, 2*blockSize)
}

func TestACommitThatIsNotDecidedChangesNothing(t *testing.T) {
	for name, end := range map[string]func(*offptr.Guard, swap){
		"End":    func(_ *offptr.Guard, s swap) { s.End() },
		"Finish": func(g *offptr.Guard, _ swap) { g.Finish() },
	} {
		t.Run(name, func(t *testing.T) {
			p, _ := twoPeers(t)
			g := p.guard()
			s := p.beginSwap(g, 1)
			env.Equal(t, "staged from a wrong value", offptr.Stage(s.Commit, &p.root.links[1], s.stale[0], s.fresh[1]), false)
			end(g, s)
			p.requireOnly(t, g, s.stale, blockSize)
		})
	}
}

func TestAReaderSeesThroughAnUndecidedCommit(t *testing.T) {
	owner, other := twoPeers(t)
	g := owner.guard()
	s := owner.beginSwap(g, 2)
	env.Equal(t, "the link", offptr.Read(other.guard(), &other.root.links[0]), s.stale[0])
	env.Equal(t, "committed", s.Decide(), true)
	owner.requireOnly(t, g, s.fresh, 2*blockSize)
}

func TestAWriterAbortsAnUndecidedCommit(t *testing.T) {
	owner, other := twoPeers(t)
	g := owner.guard()
	s := owner.beginSwap(g, 1)
	other.settle(other.guard(), 0)
	env.Equal(t, "the settled link", other.root.links[0].Load(), s.stale[0])
	env.Equal(t, "aborted", s.IsAborted(), true)
	env.Equal(t, "staged after the abort", s.stage(1), true)
	env.Equal(t, "committed", s.Decide(), false)
	owner.requireOnly(t, g, s.stale, blockSize)
}

// beginEmpty begins a commit that stages link 0 with no change, and returns its record.
func (p *peer) beginEmpty(g *offptr.Guard) (*offptr.Commit, block) {
	c := env.Must(g.BeginCommit(offptr.Source{}, offptr.Room{Words: 1}, 0))
	env.Require(offptr.Stage(c, &p.root.links[0], 0, 0), "the link has changed")
	return c, p.root.links[0].Load() & (1<<36 - 1) * 16
}

func TestARecordIsUsedAgainUnlessItWasMet(t *testing.T) {
	owner, other := twoPeers(t)
	g := owner.guard()
	c, first := owner.beginEmpty(g)
	c.Decide()
	c, second := owner.beginEmpty(g)
	env.Equal(t, "the second record", second, first)
	offptr.Read(other.guard(), &other.root.links[0])
	c.Decide()
	c, third := owner.beginEmpty(g)
	env.Equal(t, "used again after it was met", third == first, false)
	c.End()
}

func TestAScanKeepsARecordOnlyWhileItIsInUse(t *testing.T) {
	p, _ := twoPeers(t)
	g := p.guard()
	c, record := p.beginEmpty(g)
	c.Decide()
	c, _ = p.beginEmpty(g)
	g.Scan()
	env.Equal(t, "during the commit", p.status(record), "retired")
	c.Decide()
	g.Scan()
	env.Equal(t, "afterwards", p.status(record), "free")

	c, _ = p.beginEmpty(g)
	c.Decide()
	g.Scan()
	c, record = p.beginEmpty(g)
	env.Equal(t, "the record after a scan", p.status(record), "live")
	c.End()
}

func TestAPinKeepsABlockUntilTheCommitEnds(t *testing.T) {
	owner, other := twoPeers(t)
	g, unlinker := owner.guard(), other.guard()
	pinned := owner.link(g, 0)
	c := env.Must(g.BeginCommit(offptr.Source{}, offptr.Room{Words: 1}, 0))
	c.Pin(pinned)
	other.unlink(unlinker, 0)
	unlinker.Scan()
	env.Equal(t, "during the commit", other.status(pinned), "retired")
	c.End()
	unlinker.Scan()
	env.Equal(t, "afterwards", other.status(pinned), "free")
}

func TestWhoeverMeetsACommittedWordGivesItTheNewValue(t *testing.T) {
	owner, other := twoPeers(t)
	g, reader := owner.guard(), other.guard()
	s := owner.beginSwap(g, 2)
	other.recordWord(statusAt).Store(1) // as if the owner had stopped after its CAS
	other.settle(reader, 1)
	env.Equal(t, "the settled link", other.root.links[1].Load(), s.fresh[1])

	other.unlink(reader, 1)
	later := other.link(reader, 1)
	s.End()
	env.Equal(t, "the links", [2]block{other.root.links[0].Load(), other.root.links[1].Load()}, [2]block{s.fresh[0], later})
}

func TestAdopterAbortsTheCommitOfTheDead(t *testing.T) {
	for staged := range 3 {
		victim, survivor := twoPeers(t)
		g := survivor.guard()
		s := victim.beginSwap(victim.guard(), staged)
		victim.die()
		survivor.AdoptDead()
		survivor.requireOnly(t, g, s.stale, blockSize)
	}
}

func TestAdopterFinishesTheCommitOfTheDead(t *testing.T) {
	victim, survivor := twoPeers(t)
	g := survivor.guard()
	s := victim.beginSwap(victim.guard(), 2)
	for i, word := range []uint64{1, 0, 2<<32 | 4, 4 * blockSize, 2} { // what Decide writes: from the status to the totals
		survivor.recordWord(statusAt + 8*shm.Offset(i)).Store(word)
	}
	victim.die()
	survivor.AdoptDead()
	survivor.requireOnly(t, g, s.fresh, 2*blockSize)
}

func TestADamagedCommitIsCorrupt(t *testing.T) {
	for mention, damage := range map[string]func(*peer){
		"impossible status": func(p *peer) { p.recordWord(statusAt).Store(7) },
		"names place 9":     func(p *peer) { p.root.links[0].Store(p.root.links[0].Load() | 9<<36) },
		"does not resolve":  func(p *peer) { p.recordWord(firstPlaceAt).Store(0) },
		"bytes":             func(p *peer) { p.recordWord(countsAt).Store(10_000<<32 | 4) },
	} {
		t.Run(mention, func(t *testing.T) {
			p, _ := twoPeers(t)
			p.beginSwap(p.guard(), 2)
			damage(p)
			env.Is(t, fault.Try(func() { p.settle(p.guard(), 0) }), fault.ErrCorrupt, mention)
		})
	}
}
