package upgrade

import (
	"encoding/binary"
	"math"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/layout"
	"github.com/casement/casement/internal/shm"
)

// A map's body, and its pages.
const (
	mapSeedAt   = 0
	mapPagesAt  = 16
	mapInlineAt = 128
	mapBodySize = 256

	bucketSize     = 16
	inlineBuckets  = 8
	bucketsPerPage = 1018

	directPages    = 4
	pageTableSize  = (directPages + 2) * shm.WordSize
	linksPerPage   = 2036
	tablePageSize  = 16320
	pageLinkAt     = 16 // holds the offset of the link to the page
	pageContentsAt = 32
)

// A skip list's body, and a node's tower.
const (
	skipListHeadAt = 128
	maxHeight      = 16
)

// A cache's body, the value of its nodes, and its guards.
const (
	cacheMaxBytesAt = 256
	cacheHistoryAt  = 272
	leastMaxBytes   = 1 << 20

	cacheExpiryAt  = 8
	cachePayloadAt = 16
	claimBit       = 1 << 63

	cacheEventsAt = 160
)

// eachEntry shows visit each key and value of a list, skip list or map. The key is in a hash map's encoding.
func (o *oldObject) eachEntry(visit func(key, value []byte)) {
	switch keyType := o.types[0]; o.kind {
	case listKind:
		o.walkChainBackward(o.word(o.body), func(n node) {
			key, err := keyType.JoinOrdered(n.order, n.key)
			requireKey(n, err)
			visit(key, o.valueOf(n, 0))
		})
	case skipListKind:
		o.walkChain(o.word(o.body+skipListHeadAt), nil, func(n node) {
			if n.isDeleted {
				return
			}
			key, err := joinSorted(keyType, n.order, n.key)
			requireKey(n, err)
			visit(key, o.afterTower(n))
		})
	default:
		o.walkMap(func(n node) { visit(n.key, o.valueOf(n, 0)) })
	}
}

func requireKey(n node, err error) {
	if err != nil {
		fault.Corrupt("the key at %#x: %v", n.At, err)
	}
}

func (o *oldObject) afterTower(n node) []byte {
	value := o.valueOf(n, shm.WordSize)
	height := wordIn(value, 0)
	if height < 1 || height > maxHeight || height*shm.WordSize > uint64(len(value)) {
		fault.Corrupt("the node at %#x has the impossible height %d", n.At, height)
	}
	return value[height*shm.WordSize:]
}

// walkMap claims the blocks of a map, and visits the nodes that are not deleted.
func (o *oldObject) walkMap(visit func(node)) {
	seed, pages := o.word(o.body+mapSeedAt), o.claimPageTable(o.body+mapPagesAt)
	bucket := func(number uint64) uint64 {
		if number < inlineBuckets {
			return o.word(o.body + mapInlineAt + shm.Offset(number*bucketSize))
		}
		page, index := pages[(number-inlineBuckets)/bucketsPerPage], (number-inlineBuckets)%bucketsPerPage
		if page == 0 {
			fault.Corrupt("it links bucket %d, which has no page", number)
		}
		return o.word(page + pageContentsAt + shm.Offset(index*bucketSize))
	}
	o.walkChain(bucket(0), bucket, func(n node) {
		if !n.isDeleted {
			requireHashed(n, seed)
			visit(n)
		}
	})
}

// claimPageTable claims the pages of the table at an offset, and returns the pages of its lowest level by their numbers.
func (o *oldObject) claimPageTable(table shm.Offset) map[uint64]shm.Offset {
	pages := map[uint64]shm.Offset{}
	var follow func(link shm.Offset, first, covered uint64) // the link leads to so many pages, from the first on
	follow = func(link shm.Offset, first, covered uint64) {
		page := o.link(link)
		if page == 0 {
			return
		}
		if o.claim(page).Size != tablePageSize || o.link(page+pageLinkAt) != link {
			fault.Corrupt("the page at %#x is not the one that %#x should link", page, link)
		}
		if covered == 1 {
			pages[first] = page
			return
		}
		covered /= linksPerPage
		for i := range uint64(linksPerPage) {
			follow(page+pageContentsAt+shm.Offset(i*shm.WordSize), first+i*covered, covered)
		}
	}
	for i := range uint64(directPages) {
		follow(table+shm.Offset(i*shm.WordSize), i, 1)
	}
	follow(table+directPages*shm.WordSize, directPages, linksPerPage)
	follow(table+(directPages+1)*shm.WordSize, directPages+linksPerPage, linksPerPage*linksPerPage)
	return pages
}

// setting returns a word of the body that a user has chosen.
func (o *oldObject) setting(what string, at shm.Offset, least uint64) int {
	n := o.word(o.body + at)
	if n < least || n > math.MaxInt {
		fault.Corrupt("its %s is %d", what, n)
	}
	return int(n)
}

func (o *oldObject) cacheBound() int { return o.setting("bound", cacheMaxBytesAt, leastMaxBytes) }

// eachCached shows visit each entry of a cache, expired or not. An expiry of zero means never.
func (o *oldObject) eachCached(visit func(key, value []byte, expiry shm.Instant)) {
	o.claimPageTable(o.body + cacheHistoryAt)
	o.walkMap(func(n node) {
		value := o.valueOf(n, cachePayloadAt)
		if expiry := wordIn(value, cacheExpiryAt); expiry&claimBit == 0 {
			visit(n.key, value[cachePayloadAt:], shm.Instant(expiry))
		}
	})
}

// cacheEvents returns a cache's counters.
func (o *oldObject) cacheEvents() (hits, misses, evictions, expirations int64) {
	var sums [4]int64
	for guard := range o.guards {
		events := o.read(o.blockAt(guard), cacheEventsAt, shm.Size(len(sums))*shm.WordSize)
		for i := range sums {
			sums[i] += int64(wordIn(events, i*shm.WordSize))
		}
	}
	return sums[0], sums[1], sums[2], sums[3]
}

// joinSorted returns the hash map key for a skip list node's order and key. The order has the first eight
// bytes of the sorted form, padded with zeros. No sorted form begins with another, so only one length is right.
func joinSorted(t *layout.Type, order uint64, rest []byte) (key []byte, err error) {
	sorted := append(binary.BigEndian.AppendUint64(make([]byte, 0, 8+len(rest)), order), rest...)
	for {
		key, err = t.UnsortKey(sorted)
		last := len(sorted) - 1
		if err == nil || len(rest) > 0 || last < 0 || sorted[last] != 0 {
			return key, err
		}
		sorted = sorted[:last]
	}
}
