package hashmap

// A bucket's offset follows from the number of buckets and the page table. The number only grows
// and pages never move, so each handle keeps a snapshot of both. A lookup can then ask for its
// bucket's cache line before it has a per-call context, whose CAS would hold the request back.
//
// A snapshot that is out of date gives an ancestor of the key's bucket, or nothing. Any ancestor that is
// ready is a sound start. Once the key's own bucket is in the chain, a search from an ancestor meets
// it and takes the slow path, which refreshes the snapshot.

import (
	"math/bits"

	"github.com/casement/casement/internal/offptr/chain"
	"github.com/casement/casement/internal/shm"
)

// snapshot never changes once it is published.
type snapshot struct {
	buckets uint64
	pages   []shm.Offset // the contents of the first pages, which lie within the segment
}

// cachedBuckets is how many are likely to stay in the processor's cache.
const cachedBuckets = 1 << 14

func bucketOf(order, buckets uint64) uint64 {
	return uint64(bits.Reverse32(uint32(order>>32))) & (buckets - 1)
}

// offsetOf returns where bucket b lies, or zero if the snapshot lacks its page.
func (x *Index) offsetOf(s *snapshot, b uint64) shm.Offset {
	if b < inlineBuckets {
		return x.inlineAt + shm.Offset(b*bucketSize)
	}
	i := uint32(b - inlineBuckets)
	if page := uint(i / bucketsPerPage); page < uint(len(s.pages)) {
		return s.pages[page] + shm.Offset(i%bucketsPerPage*bucketSize)
	}
	return 0
}

// PrefetchBucket returns the offset of an order's bucket, or zero, and prefetches it. The segment need not be mapped.
func (x *Index) PrefetchBucket(order uint64) shm.Offset {
	s := x.snapshot.Load()
	at := x.offsetOf(s, bucketOf(order, s.buckets))
	if s.buckets > cachedBuckets {
		x.mem.Prefetch(at, bucketSize)
	}
	return at
}

// LinkIfReady takes what PrefetchBucket returned, and returns nil unless a search can start there.
func (x *Index) LinkIfReady(at shm.Offset) *chain.Link {
	b := shm.At[bucket](x.mem, at)
	if at == 0 || b.state.Load() != ready {
		return nil
	}
	return &b.link
}

// refreshSnapshot goes as far as the first page that is missing. It does nothing if another call is at it.
func (x *Index) refreshSnapshot() {
	if !x.refreshing.TryLock() {
		return
	}
	defer x.refreshing.Unlock()
	old := x.snapshot.Load()
	buckets, pages := x.Buckets(), old.pages
	for n := uint64(len(pages)); inlineBuckets+n*bucketsPerPage < buckets; n++ {
		contents := x.root.pages.Page(x.mem, n)
		if contents == 0 || !x.mem.HasWords(contents, PageContents) {
			break
		}
		pages = append(pages, contents) // beyond the length that readers have
	}
	if buckets != old.buckets || len(pages) != len(old.pages) {
		x.snapshot.Store(&snapshot{buckets, pages})
	}
}
