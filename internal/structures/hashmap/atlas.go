package hashmap

// A bucket's place follows from the number of buckets and the page table. The one only grows and
// pages never move, so each handle keeps a copy of both: its atlas. A lookup can then ask for its
// bucket's cache line before it has a per-call context, whose CAS would hold the request back.
//
// An atlas that is out of date gives an ancestor of the key's bucket, or nothing. Any ancestor that is
// ready is a sound start. If that makes a glance fail, the slow path brings the atlas up to date.

import (
	"math/bits"

	"github.com/casement/casement/internal/offptr/chain"
	"github.com/casement/casement/internal/shm"
)

// atlas never changes once it is published.
type atlas struct {
	buckets uint64
	pages   []shm.Offset // the contents of the first pages, which lie within the segment
}

// cachedBuckets is how many are likely to stay in the processor's cache.
const cachedBuckets = 1 << 14

func bucketOf(order, buckets uint64) uint64 {
	return uint64(bits.Reverse32(uint32(order>>32))) & (buckets - 1)
}

// place returns where bucket b lies, or zero if the atlas lacks its page.
func (x *Index) place(a *atlas, b uint64) shm.Offset {
	if b < inlineBuckets {
		return x.inlineAt + shm.Offset(b*bucketSize)
	}
	i := uint32(b - inlineBuckets)
	if page := uint(i / bucketsPerPage); page < uint(len(a.pages)) {
		return a.pages[page] + shm.Offset(i%bucketsPerPage*bucketSize)
	}
	return 0
}

// Expect returns the place of an order's bucket, or zero, and prefetches it. The segment need not be mapped.
func (x *Index) Expect(order uint64) shm.Offset {
	a := x.atlas.Load()
	at := x.place(a, bucketOf(order, a.buckets))
	if a.buckets > cachedBuckets {
		x.mem.Prefetch(at, bucketSize)
	}
	return at
}

// LinkIfReady takes what Expect returned, and returns nil unless a search can start there.
func (x *Index) LinkIfReady(at shm.Offset) *chain.Link {
	b := shm.At[bucket](x.mem, at)
	if at == 0 || b.state.Load() != ready {
		return nil
	}
	return &b.link
}

// updateAtlas goes as far as the first page that is missing. It does nothing if another call is at it.
func (x *Index) updateAtlas() {
	if !x.updating.TryLock() {
		return
	}
	defer x.updating.Unlock()
	old := x.atlas.Load()
	buckets, pages := x.Buckets(), old.pages
	for n := uint64(len(pages)); inlineBuckets+n*bucketsPerPage < buckets; n++ {
		contents := x.root.pages.Page(x.mem, n)
		if contents == 0 || !x.mem.HasWords(contents, PageContents) {
			break
		}
		pages = append(pages, contents) // beyond the length that readers have
	}
	if buckets != old.buckets || len(pages) != len(old.pages) {
		x.atlas.Store(&atlas{buckets, pages})
	}
}
