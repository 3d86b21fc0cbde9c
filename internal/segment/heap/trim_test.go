//go:build !sim

package heap_test

import (
	"testing"
	"time"

	"github.com/casement/casement/internal/segment"
	"github.com/casement/casement/internal/segment/heap"
	"github.com/casement/casement/internal/shm"
	env "github.com/casement/casement/internal/testing/testenv"
)

// trimmingPeer has no background maintenance: the test moves its clock and ticks its trimmer.
type trimmingPeer struct {
	*client
	segment *segment.Segment
	trimmer heap.Trimmer
	now     time.Time
}

func newTrimmingPeer(s *segment.Segment) *trimmingPeer {
	return &trimmingPeer{client: clientOf(s), segment: s, now: time.Unix(1e9, 0)}
}

func (p *trimmingPeer) wait(d time.Duration) {
	for end := p.now.Add(d); p.now.Before(end); p.now = p.now.Add(75 * time.Millisecond) {
		p.trimmer.Tick(p.Heap, p.now)
	}
}

func (p *trimmingPeer) burst(t *testing.T, size shm.Size) {
	var blocks []shm.Offset
	for range size / (64 * env.KiB) {
		blocks = append(blocks, env.Must(p.alloc(64*env.KiB-64)))
	}
	p.free(t, blocks...)
}

func (p *trimmingPeer) hollowMiB() int { return int(p.HollowPages()*heap.PageSize+env.MiB/2) / env.MiB }

func firstTrimmingPeer(t *testing.T) *trimmingPeer {
	return newTrimmingPeer(newSegment(t, 64*env.MiB))
}

func TestTrimmerWaitsAndThenGivesBack(t *testing.T) {
	p := firstTrimmingPeer(t)
	p.burst(t, 16*env.MiB)
	p.wait(7 * time.Second)
	env.Equal(t, "MiB given back after 7 s", p.hollowMiB(), 0)
	p.wait(8 * time.Second)
	if got := p.hollowMiB(); got < 16 {
		t.Errorf("%d MiB given back after 15 s, want 16", got)
	}
}

func TestTrimmerLeavesASteadyLoadAlone(t *testing.T) {
	p := firstTrimmingPeer(t)
	p.burst(t, 16*env.MiB)
	for range 20 { // which comes to rest with the unused part hollow
		p.burst(t, 4*env.MiB)
		p.wait(5 * time.Second)
	}
	hollow := p.HollowPages()
	if got := p.hollowMiB(); got < 11 || got > 13 {
		t.Fatalf("%d MiB given back, want about 12", got)
	}
	for range 20 {
		p.burst(t, 4*env.MiB)
		env.Equal(t, "hollow pages after a burst", p.HollowPages(), hollow)
		p.wait(5 * time.Second)
		env.Equal(t, "hollow pages after a pause", p.HollowPages(), hollow)
	}
}

func TestAnotherPeerTakesOverFromASilentTrimmer(t *testing.T) {
	stopped := firstTrimmingPeer(t)
	other := newTrimmingPeer(reopen(t, stopped.segment))
	stopped.wait(time.Second)
	stopped.burst(t, 16*env.MiB)
	other.wait(10 * time.Second)
	env.Equal(t, "MiB given back while the first might go on", other.hollowMiB(), 0)
	other.wait(10 * time.Second)
	if got := other.hollowMiB(); got < 16 {
		t.Errorf("%d MiB given back, want 16", got)
	}
}

func TestHollowPagesKeepNoStorageAndAreRefilledAsNeeded(t *testing.T) {
	p := firstTrimmingPeer(t)
	p.burst(t, 16*env.MiB)
	before := env.Must(p.segment.Committed())
	givenBack := func() heap.Page { return heap.Page(before-env.Must(p.segment.Committed())) / heap.PageSize }
	env.OK(t, p.Trim())
	hollow := p.HollowPages()
	env.Equal(t, "MiB that are hollow", p.hollowMiB() >= 16, true)
	env.Equal(t, "pages given back", givenBack(), hollow)
	env.Equal(t, "pages in use", p.UsedPages(), 0)

	env.Must(p.Alloc(nil, heap.Request{Size: 100*heap.PageSize - 64, State: heap.LooseState, Zone: heap.OnlyHigh}))
	env.Equal(t, "pages refilled", hollow-p.HollowPages(), 100)
	env.Equal(t, "pages still given back", givenBack(), p.HollowPages())
	p.Check()
}
