package hashmap

import (
	"math/bits"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/offptr/chain"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/keyed"
)

func (x *Index) bucketOf(order uint64) uint64 { return bucketOf(order, x.Buckets()) }

// Buckets returns their number.
func (x *Index) Buckets() uint64 { return 1 << min(x.root.bits.Load(), maxBits) }

func parent(b uint64) uint64 { return b &^ (1 << (bits.Len64(b) - 1)) }

// bucket returns bucket b, or nil if its page is missing.
func (x *Index) bucket(b uint64) *bucket {
	s := x.snapshot.Load()
	if at := x.offsetOf(s, b); at != 0 && b < s.buckets {
		return shm.At[bucket](x.mem, at)
	}
	x.refreshSnapshot()
	if b < inlineBuckets {
		return &x.root.inline[b]
	}
	contents := x.root.pages.Page(x.mem, pageOf(b))
	if contents == 0 {
		return nil
	}
	return shm.At[bucket](x.mem, contents+shm.Offset((b-inlineBuckets)%bucketsPerPage*bucketSize))
}

func pageOf(b uint64) uint64 { return (b - inlineBuckets) / bucketsPerPage }

// sentinel is chain.Chain.Sentinel.
func (x *Index) sentinel(b uint64) *chain.Link {
	found := x.bucket(b % (1 << maxBits))
	if found == nil {
		fault.Corrupt("the chain leads to bucket %d, which does not exist", b)
	}
	return &found.link
}

// nearestReady is chain.Chain.Start. It writes nothing.
func (x *Index) nearestReady(order uint64) *chain.Link {
	for b := x.bucketOf(order); b != 0; b = parent(b) {
		if found := x.bucket(b); found != nil && found.state.Load() == ready {
			return &found.link
		}
	}
	return &x.root.inline[0].link
}

// makeReady returns the link of bucket b, made ready, or if that cannot be done now an ancestor's.
func (x *Index) makeReady(g *offptr.Guard, b uint64) *chain.Link {
	found := x.bucket(b)
	if b == 0 || found != nil && found.state.Load() == ready {
		return &found.link
	}
	start := x.makeReady(g, parent(b))
	if found == nil && x.root.pages.Add(x.mem, g, pageOf(b)) {
		found = x.bucket(b)
	}
	if found == nil || !x.claim(found) {
		return start
	}
	x.View.Chain.PutSentinel(g, start, b, &found.link)
	found.state.StoreRelease(ready)
	return &found.link
}

func (x *Index) claim(b *bucket) bool {
	peers := x.domain.Peers
	claimant := b.state.Load()
	if claimant == ready || claimant != 0 && !peers.Gone(claimant) {
		return false
	}
	return b.state.CompareAndSwap(claimant, peers.Self())
}

// Deleted implements keyed.Index.
func (x *Index) Deleted(c *keyed.Call) { c.Guard.AddCount(-1) }

// Inserted implements keyed.Index.
func (x *Index) Inserted(c *keyed.Call) {
	c.Guard.AddCount(1)
	if c.Local.Countdown > 0 {
		c.Local.Countdown--
		return
	}
	keys, guards := x.domain.SumCounts()
	c.Local.Countdown = x.Grow(c.Guard, keys, guards)
}

// Grow fits the buckets to the number of keys, a little at a time. It returns how many inserts
// the guard may make before the one that calls it again.
func (x *Index) Grow(g *offptr.Guard, keys int64, guards uint) (countdown uint) {
	const growEvery = 16*shm.Normal + 1*shm.Tiny
	inserts := max(growEvery, guards/4*shm.Normal) // so that each pays for reading a few guards at most
	buckets := x.growIfCrowded(keys)
	x.addPagesAhead(g, buckets)
	x.readySome(g, buckets, uint64(inserts))
	return inserts - 1
}

// growIfCrowded doubles the buckets if they average over 1.75 keys, and returns their number.
func (x *Index) growIfCrowded(keys int64) (buckets uint64) {
	n := min(x.root.bits.Load(), maxBits)
	if n < maxBits && 4*keys > 7<<n && x.root.bits.CompareAndSwap(n, n+1) {
		n++
	}
	return 1 << n
}

// addPagesAhead adds the next few pages that the buckets need. Pages cannot move, so they are
// added in quick succession: among the nodes, each would split the heap.
func (x *Index) addPagesAhead(g *offptr.Guard, buckets uint64) {
	const few = 16 * shm.Normal
	b := max(x.pagedBelow.Load(), x.root.readied.Load(), inlineBuckets)
	b -= (b - inlineBuckets) % bucketsPerPage
	for added := 0; b < buckets && added < few; {
		switch {
		case x.bucket(b) != nil:
			b += bucketsPerPage
		case x.root.pages.Add(x.mem, g, pageOf(b)):
			added++
		default:
			return
		}
	}
	x.pagedBelow.Store(b)
}

// readySome makes the next few buckets ready for each of some inserts, so that lookups seldom have to.
func (x *Index) readySome(g *offptr.Guard, buckets, inserts uint64) {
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
