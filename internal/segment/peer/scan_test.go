//go:build !sim

package peer

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/casement/casement/internal/sys"
)

// crowdScene has two registries, and many more peers whose locks one description holds.
type crowdScene struct {
	t      *testing.T
	a, b   *Registry
	others *sys.File
	now    time.Time
	reaped int
}

func newCrowdScene(t *testing.T, peers int) *crowdScene {
	path := filepath.Join(t.TempDir(), "locks")
	c := &crowdScene{t: t, now: time.Unix(1e9, 0)}
	c.check(os.WriteFile(path, nil, 0o600))
	open := func() *sys.File {
		f, err := sys.Open(path, true)
		c.check(err)
		t.Cleanup(func() { _ = f.Close() })
		return f
	}
	header, slots := new(Header), make([]Slot, MaxSlots)
	join := func(f *sys.File) *Registry {
		r, _, err := Join(header, slots, f, "test")
		c.check(err)
		return r
	}
	c.a, c.b, c.others = join(open()), join(open()), open()
	for range peers - 2 {
		join(c.others)
	}
	return c
}

func (c *crowdScene) check(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

func (c *crowdScene) want(what string, got, want int) {
	c.t.Helper()
	if got != want {
		c.t.Fatalf("%s: %d, want %d", what, got, want)
	}
}

// kill ends the peers in the slots from first up to end.
func (c *crowdScene) kill(first, end int) {
	for i := first; i < end; i++ {
		c.check(c.others.SetLock(uint64(c.a.slots[i].id.Load()), false))
	}
}

func (c *crowdScene) scanAfter(d time.Duration, r *Registry) {
	c.now = c.now.Add(d)
	r.ScanLeg(c.now, func(uint64) { c.reaped++ })
}

func (c *crowdScene) nextSlot() int { return int(c.a.header.nextSlot.Load()) }

func TestOneLegCoversASmallSegment(t *testing.T) {
	c := newCrowdScene(t, 400)
	c.scanAfter(0, c.a)
	c.kill(399, 400)
	c.scanAfter(legSpacing-1, c.b)
	c.want("reaped before a leg is due", c.reaped, 0)
	c.scanAfter(1, c.b)
	c.want("reaped", c.reaped, 1)
	c.want("ticks to skip among few", newCrowdScene(t, 255).ticksSkipped(), 0)
}

func (c *crowdScene) ticksSkipped() (most int) {
	c.scanAfter(legSpacing, c.a)
	for tick := range 64 {
		most = max(most, c.a.TicksToSkip(tick))
	}
	return most
}

func TestLegsKeepTheirPaceAndGoRound(t *testing.T) {
	c := newCrowdScene(t, 2000)
	c.kill(1999, 2000)
	c.scanAfter(0, c.a)
	c.want("slots in the longest leg", c.nextSlot(), 750)
	c.scanAfter(20*time.Millisecond, c.b)
	c.want("slots after 20 ms", c.nextSlot(), 850)
	c.scanAfter(-time.Millisecond, c.a)
	c.want("slots after a leg with a stale time", c.nextSlot(), 850)
	c.scanAfter(-time.Hour, c.a)
	c.want("slots after the clock is set back", c.nextSlot(), 1600)
	c.want("reaped so far", c.reaped, 0)
	c.scanAfter(80*time.Millisecond, c.a)
	c.want("reaped in a lap", c.reaped, 1)
}

func TestScanGoesOnBehindAStoppedScanner(t *testing.T) {
	c := newCrowdScene(t, 2000)
	c.kill(10, 12)
	c.kill(1000, 1001)
	stops := 0
	c.a.ScanLeg(c.now, func(uint64) { // it is stopped while it reaps slot 10
		stops++
		c.scanAfter(longestLeg, c.b)
		c.want("reaped behind the stopped leg", c.reaped, 1)
		c.scanAfter(longestLeg, c.b)
		c.want("reaped in the next lap", c.reaped, 2)
	})
	c.want("reaped by the one that was stopped", stops, 1)
}

func TestCrowdThatDiesIsReapedAtOnce(t *testing.T) {
	c := newCrowdScene(t, 2000)
	c.want("ticks to skip in the crowd", c.ticksSkipped(), 14)
	if !c.a.Crowded() {
		t.Fatal("2,000 are no crowd")
	}
	c.kill(2, 2000)
	c.want("listed", len(c.a.List()), 2)
	c.scanAfter(legSpacing, c.a)
	c.want("reaped", c.reaped, 1998)
	c.want("ticks to skip afterwards", c.ticksSkipped(), 0)
	if c.a.Crowded() {
		t.Fatal("two are a crowd")
	}
}

func TestListAsksAboutEachPeerUnlessInACrowd(t *testing.T) {
	for peers, listed := range map[int]int{crowd: crowd - 1, crowd + 1: crowd + 1} {
		c := newCrowdScene(t, peers)
		c.kill(5, 6)
		c.want("listed", len(c.a.List()), listed)
	}
}

func TestPeersOfACrowdTickInTurn(t *testing.T) {
	c := newCrowdScene(t, 512)
	c.scanAfter(0, c.a)
	next := func(r *Registry, tick int) int { return tick + 1 + r.TicksToSkip(tick) }
	c.want("the period", next(c.a, next(c.a, 0))-next(c.a, 0), 4)
	c.want("the next slot's lead", next(c.a, 0)-next(c.b, 0), 1)
}

func TestSlotThatHasBeenUsedIsVacantAndNotZero(t *testing.T) {
	c := newCrowdScene(t, 3)
	c.b.Leave()
	c.kill(2, 3)
	c.scanAfter(0, c.a)
	c.want("the slot of a peer that left", int(c.a.slots[1].id.Load()), int(Vacant))
	c.want("the slot of a peer that was reaped", int(c.a.slots[2].id.Load()), int(Vacant))

	deaths := c.a.Deaths()
	c.scanAfter(legSpacing, c.a)
	c.want("reaped", c.reaped, 1)
	c.want("the population", c.a.population(), 1)
	heir, _, err := Join(c.a.header, c.a.slots, c.others, "test")
	c.check(err)
	c.want("the next joiner's slot", int(heir.Self()%MaxSlots), 1)
	c.want("deaths since", int(c.a.Deaths()-deaths), 0)
}
