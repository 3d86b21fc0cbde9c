package heap

// When memory goes back to the system. hollow.go says how.

import (
	"errors"
	"math"
	"time"

	"github.com/casement/casement/internal/shm"
)

// Trim gives back the storage of the free pages. It ends early if an allocation fails meanwhile.
func (h *Heap) Trim() error {
	looks := h.PageCount
	h.dismantleEmpty(h.PageCount, &looks)
	_, err := h.trimFrom(h.lowEnd(), func(Page) bool { return true }, func() bool { return true })
	if errors.Is(err, errors.ErrUnsupported) {
		return nil
	}
	return err
}

// trimFrom hollows out the free pages from p on that are wanted, for as long as goOn says. It returns the page at which
// to go on, or the largest Page if there is no more to do.
func (h *Heap) trimFrom(p Page, wanted func(Page) bool, goOn func() bool) (Page, error) {
	end, shortages := h.committed(), h.header.shortages.Load()
	for goOn() {
		p = h.nextHint(freeHint, p, end, 1)
		if p == end || h.header.shortages.Load() != shortages {
			return math.MaxUint64, nil
		}
		n := Page(0)
		for n < storageBatch && p+n < end && h.isFree(p+n) && wanted(p+n) {
			n++
		}
		if n > 0 {
			if err := h.hollowOut(p, n); err != nil {
				_ = h.refill(p, p+n) // if this fails the pages stay hollow, which is safe
				return math.MaxUint64, err
			}
		}
		p += max(n, 1)
	}
	return p, nil
}

// Trimmer gives back, in the background, the pages that have stayed free for a while. One peer trims at a time. A
// page's generation shows whether the page has stayed free.
type Trimmer struct {
	sampledAt time.Time
	pages     []freePage // by page; nil while too few pages are free to be worth trimming
	next      Page       // where trimming goes on, until the next sample
	looks     Page       // how many more slabs that may be empty it may look at, until the next sample
	failed    bool       // the file system cannot punch holes
}

type freePage struct {
	generation uint32
	samples    uint8 // in how many samples in a row the page has been free, with that generation
}

const (
	// sampleEvery and idleSamples keep a page for 7.5 to 10 s, so that a load which comes
	// and goes more often than that is not slowed.
	sampleEvery = 2500 * time.Millisecond
	idleSamples = 4
	// worthTrimming is the fewest free pages for which the trimmer bothers.
	worthTrimming = 64*shm.Normal + 1*shm.Tiny
	// tickBudget is how long one tick may work.
	tickBudget = 10 * time.Millisecond
)

// Tick does a little trimming, if this peer is the trimmer or can become the trimmer.
func (t *Trimmer) Tick(h *Heap, now time.Time) {
	if h.file.IsLost() || !h.becomeTrimmer(now) {
		*t = Trimmer{}
		return
	}
	start := time.Now()
	inBudget := func() bool { return shm.Simulated || time.Since(start) < tickBudget }
	if now.Sub(t.sampledAt) >= sampleEvery {
		t.sampledAt, t.next, t.looks = now, h.lowEnd(), h.committed()
		t.dismantleSome(h)
		t.sample(h)
	} else {
		t.dismantleSome(h)
	}
	if t.next < Page(len(t.pages)) && !t.failed {
		next, err := h.trimFrom(t.next, func(p Page) bool { return t.isIdle(h, p) }, inBudget)
		t.next, t.failed = next, errors.Is(err, errors.ErrUnsupported)
	}
}

// becomeTrimmer reports whether this peer is the trimmer. It takes over from a trimmer that is gone or has not ticked
// for a while. Two trimmers at once would only waste time.
func (h *Heap) becomeTrimmer(now time.Time) bool {
	trimmer, self := h.header.trimmer.Load(), h.peers.Self()
	silence := uint64(now.UnixNano()) - h.header.trimmerSeenAt.Load() + uint64(sampleEvery) // the trimmer's clock may be ahead
	isActive := !h.peers.Gone(trimmer) && silence < uint64(2*sampleEvery)
	if trimmer != self && (isActive || !h.header.trimmer.CompareAndSwap(trimmer, self)) {
		return false
	}
	h.header.trimmerSeenAt.StoreRelease(uint64(now.UnixNano()))
	return true
}

func (t *Trimmer) dismantleSome(h *Heap) {
	const perTick = regionPages
	left := min(t.looks, perTick)
	t.looks -= left
	h.dismantleEmpty(left, &left)
	if left > 0 { // it has seen all the slabs that may be empty
		t.looks = 0
	}
}

func (t *Trimmer) sample(h *Heap) {
	end := h.committed()
	if h.countHints(freeHint, h.lowEnd(), end) < worthTrimming {
		t.pages = nil
		return
	}
	t.pages = append(t.pages, make([]freePage, end-min(end, Page(len(t.pages))))...)
	for p := h.nextHint(freeHint, 0, end, 1); p < end; p = h.nextHint(freeHint, p+1, end, 1) {
		seen, generation := &t.pages[p], uint32(h.descriptorOf(p).Load().generation())
		if seen.generation != generation {
			*seen = freePage{generation: generation}
		}
		seen.samples = min(seen.samples+1, idleSamples)
	}
}

func (t *Trimmer) isIdle(h *Heap, p Page) bool {
	return p < Page(len(t.pages)) && t.pages[p] == freePage{uint32(h.descriptorOf(p).Load().generation()), idleSamples}
}
