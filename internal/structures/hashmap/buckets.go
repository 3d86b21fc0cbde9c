package hashmap

import (
	"math/bits"
	"unsafe"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/offptr/chain"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/keyed"
)

func (x *index) bucketOf(order uint64) uint64 {
	return bits.Reverse64(order) & (1<<min(x.root.bits.Load(), maxBits) - 1)
}

func parent(b uint64) uint64 { return b &^ (1 << (bits.Len64(b) - 1)) }

// bucket returns bucket b, or else the empty link at which the way to it ends.
func (x *index) bucket(b uint64) (*bucket, *pageLink) {
	if b < inlineBuckets {
		return &x.root.inline[b], nil
	}
	n, i := (b-inlineBuckets)/bucketsPerPage, (b-inlineBuckets)%bucketsPerPage
	link, exists := x.linkToPage(n)
	page := link.Load()
	if !exists || page == 0 {
		return nil, link
	}
	return shm.At[bucket](x.mem, shm.Offset(page)+pageHeaderSize+shm.Offset(i*bucketSize)), nil
}

// linkToPage returns the link to the nth page of buckets, or else the empty link at which
// the way to that one ends.
func (x *index) linkToPage(n uint64) (link *pageLink, exists bool) {
	if n < directPages {
		return &x.root.direct[n], true
	}
	n -= directPages
	if n < linksPerPage {
		return x.descend(&x.root.single, n)
	}
	n -= linksPerPage
	link, exists = x.descend(&x.root.double, n/linksPerPage)
	if !exists {
		return link, false
	}
	return x.descend(link, n%linksPerPage)
}

// descend returns link i of the page that link points to, or else link itself.
func (x *index) descend(link *pageLink, i uint64) (_ *pageLink, exists bool) {
	page := link.Load()
	if page == 0 {
		return link, false
	}
	return shm.At[pageLink](x.mem, shm.Offset(page)+pageHeaderSize+shm.Offset(i*shm.WordSize)), true
}

func (x *index) placeOf(link *pageLink) linkPtr { return linkPtr(x.mem.OffsetOf(unsafe.Pointer(link))) }

// sentinel is chain.Chain.Sentinel.
func (x *index) sentinel(b uint64) *chain.Link {
	found, _ := x.bucket(b % (1 << maxBits))
	if found == nil {
		fault.Corrupt("the chain leads to bucket %d, which does not exist", b)
	}
	return &found.link
}

// nearestReady is chain.Chain.Start. It writes nothing.
func (x *index) nearestReady(order uint64) *chain.Link {
	for b := x.bucketOf(order); b != 0; b = parent(b) {
		if found, _ := x.bucket(b); found != nil && found.state.Load() == ready {
			return &found.link
		}
	}
	return &x.root.inline[0].link
}

// makeReady returns the link of bucket b, made ready, or if that cannot be done now an ancestor's.
func (x *index) makeReady(g *offptr.Guard, b uint64) *chain.Link {
	found, emptyLink := x.bucket(b)
	if b == 0 || found != nil && found.state.Load() == ready {
		return &found.link
	}
	start := x.makeReady(g, parent(b))
	for found == nil && x.addPage(g, emptyLink) {
		found, emptyLink = x.bucket(b)
	}
	if found == nil || !x.claim(found) {
		return start
	}
	x.view.Chain.PutSentinel(g, start, b, &found.link)
	found.state.StoreRelease(ready)
	return &found.link
}

func (x *index) claim(b *bucket) bool {
	peers := x.domain.Peers
	claimant := b.state.Load()
	if claimant == ready || claimant != 0 && !peers.Gone(claimant) {
		return false
	}
	return b.state.CompareAndSwap(claimant, peers.Self())
}

// addPage sees to it that link is not empty, and reports false if there is no memory for that.
func (x *index) addPage(g *offptr.Guard, link *pageLink) bool {
	page, err := offptr.Alloc[bucketPage](g, pageSize, offptr.Try)
	if err != nil {
		return false
	}
	shm.Clear(x.mem.Bytes(page.Offset(), pageSize))
	page.Deref(x.mem).link.StoreRelease(x.placeOf(link))
	g.Link(func() bool { return link.CompareAndSwap(0, page) })
	g.Discard() // if another's page won
	return true
}

// The number of keys is the sum of the guards' count deltas. A guard outlasts its owners, so
// a death puts the sum out by one at most.

func (x *index) Deleted(c *keyed.Call) {
	c.Guard.CountDelta.StoreRelease(c.Guard.CountDelta.Load() - 1)
}

func (x *index) Inserted(c *keyed.Call) {
	const growEvery = 16*shm.Normal + 1*shm.Tiny
	c.Guard.CountDelta.StoreRelease(c.Guard.CountDelta.Load() + 1)
	if c.Local.Countdown > 0 {
		c.Local.Countdown--
		return
	}
	keys, guards := x.sumCounts()
	inserts := max(growEvery, guards/4*shm.Normal) // so that each pays for reading a few guards at most
	c.Local.Countdown = inserts - 1
	buckets := x.growIfCrowded(keys)
	x.addPagesAhead(c.Guard, buckets)
	x.readySome(c.Guard, buckets, uint64(inserts))
}

func (x *index) sumCounts() (keys int64, guards uint) {
	for _, guard := range x.domain.Guards.All(x.mem) {
		keys += int64(guard.CountDelta.Load())
		guards++
	}
	return keys, guards
}

// growIfCrowded doubles the buckets if they average over 1.75 keys, and returns their number.
func (x *index) growIfCrowded(keys int64) (buckets uint64) {
	n := min(x.root.bits.Load(), maxBits)
	if n < maxBits && 4*keys > 7<<n && x.root.bits.CompareAndSwap(n, n+1) {
		n++
	}
	return 1 << n
}

// addPagesAhead adds the next few pages that the buckets need. Pages cannot move, so they are
// added in quick succession: among the nodes, each would split the heap.
func (x *index) addPagesAhead(g *offptr.Guard, buckets uint64) {
	const few = 16 * shm.Normal
	b := max(x.pagedBelow.Load(), x.root.readied.Load(), inlineBuckets)
	b -= (b - inlineBuckets) % bucketsPerPage
	for added := 0; b < buckets && added < few; {
		found, emptyLink := x.bucket(b)
		switch {
		case found != nil:
			b += bucketsPerPage
		case x.addPage(g, emptyLink):
			added++
		default:
			return
		}
	}
	x.pagedBelow.Store(b)
}

// readySome makes the next few buckets ready for each of some inserts, so that lookups seldom have to.
func (x *index) readySome(g *offptr.Guard, buckets, inserts uint64) {
	const perInsert = 4*shm.Normal + 1*shm.Tiny
	from := x.root.readied.Load()
	to := min(from+perInsert*inserts, buckets)
	if from >= buckets || !x.root.readied.CompareAndSwap(from, to) {
		return
	}
	for b := from; b < to; b++ {
		x.makeReady(g, b)
	}
}
