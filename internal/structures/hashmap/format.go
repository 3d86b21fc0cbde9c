package hashmap

import (
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/offptr/chain"
	"github.com/casement/casement/internal/segment/heap"
	"github.com/casement/casement/internal/segment/peer"
	"github.com/casement/casement/internal/shm"
)

// Root is the body of a map object.
type Root struct {
	seed  shm.Counter // of the hash; the creator's
	bits  shm.Counter // there are 1<<bits buckets; any inserter may add one, by CAS
	pages PageTable   // of the buckets that are not inline

	readied shm.Counter // a hint: some inserter has begun to make the buckets below this ready
	_       [7]uint64

	inline [inlineBuckets]bucket
}

// PageTable finds numbered pages as a Unix inode does its blocks: the first few directly, more
// through one page of links, and the rest through two. Pages stay until the object is removed.
type PageTable struct {
	direct         [directPages]pageLink
	single, double pageLink
}

type bucket struct {
	link  chain.Link        // only its claimant writes it, until it is in the chain
	state shm.Word[peer.ID] // zero, its claimant, or ready
}

const ready peer.ID = 1

// bucketPage precedes an array of buckets, or of links to further pages. It fills one page
// of the heap.
type bucketPage struct {
	_ offptr.Block
	_ uint64
	// link is where the link to this page lies. Its maker writes it before linking the page.
	link shm.Word[linkPtr]
	_    uint64
}

// isPage tells a page from a node, which has its order, an odd number, in the place of link.
func (p *bucketPage) isPage() bool { return p.link.Load()%2 == 0 }

// pageLink is set once, by CAS.
type pageLink = offptr.Link[bucketPage]

// linkPtr points to a pageLink.
type linkPtr uint64

func (p linkPtr) Deref(mem shm.Memory) *pageLink { return shm.At[pageLink](mem, shm.Offset(p)) }

// PageContents is how many bytes a page has for its user.
const PageContents = pageSize - pageHeaderSize

const (
	pageSize       = heap.PageSize - shm.CacheLine
	pageHeaderSize = 32
	bucketSize     = 16
	bucketsPerPage = PageContents/bucketSize*shm.Normal + 1*shm.Tiny
	linksPerPage   = PageContents/shm.WordSize*shm.Normal + 4*shm.Tiny

	directPages   = 4*shm.Normal + 1*shm.Tiny
	inlineBuckets = 8*shm.Normal + 2*shm.Tiny
	maxBits       = 31*shm.Normal + 4*shm.Tiny
)
