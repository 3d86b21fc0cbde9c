package table

// The map is a split-ordered list (Shalev and Shavit). A node's order is its key's
// hash, made odd; bucket b is the chain's stop number b, whose order is b's bits
// reversed. So a bucket lies just before its keys, and splits its parent (b without
// its top bit) with no node moved.
//
// Invariant: a bucket whose state is ready is in the chain. Buckets are only
// shortcuts: a search that finds its own not ready starts from the parent. So
// growing is one CAS on the number of buckets, and nothing need follow it.
//
// To make a bucket ready, a peer claims it by a CAS of its ID into the state, links
// it, and sets ready. If it dies in between, the next comer takes over the claim and
// links the bucket unless it is linked. If it stops, others use the parent.
// Buckets lie in sheets, which are linked by one CAS and stay until the map is removed.

import (
	"encoding/binary"
	"math/bits"
	"math/rand/v2"
	"unsafe"

	"github.com/cespare/xxhash/v2"

	"github.com/casement/casement/internal/chain"
	"github.com/casement/casement/internal/core"
	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/hazard"
	"github.com/casement/casement/internal/heap"
	"github.com/casement/casement/internal/names"
	"github.com/casement/casement/internal/peer"
	"github.com/casement/casement/internal/shm"
)

type bucket struct {
	link  chain.Link
	state shm.Word[peer.ID] // zero, its claimant, or ready
}

const ready peer.ID = 1

type mapRoot struct {
	seed shm.Counter // fixed
	bits shm.Counter // there are 1<<bits buckets; it only grows
	// The sheets of the buckets that are not inline, as in a Unix inode: the first
	// few directly, more through one sheet of links, and the rest through two.
	direct         [4]hazard.Link
	single, double hazard.Link

	prepared shm.Counter // a hint: somebody has seen to the buckets below this
	_        [7]uint64

	inline [inlineBuckets]bucket
}

// sheet precedes an array of buckets, or of links to sheets. It fills one page.
type sheet struct {
	_, _   hazard.Link
	parent hazard.Link // where the link to it lies: even, unlike a node's order here
	_      uint64
}

const (
	sheetSize    = heap.PageSize - shm.CacheLine
	sheetHeader  = 32
	sheetBuckets = (sheetSize - sheetHeader) / 16 >> (9 * shm.Tiny)
	sheetLinks   = (sheetSize - sheetHeader) / 8

	inlineBuckets = 8 >> shm.Tiny >> shm.Tiny
	maxBits       = 31
)

func initMap(e names.Entry) error {
	r := shm.At[mapRoot](e.Domain().Mem, e.Body(shm.SizeOf[mapRoot]()))
	r.seed.Publish(shm.Tuned(rand.Uint64(), 0))
	r.inline[0].state.Publish(ready)
	return nil
}

// order is XXH64 of the key with the map's seed, made odd.
func (v *View) order(key []byte) uint64 {
	if len(key) == 8 { // the module has no seeded form that is quick for the commonest key
		const p1, p2, p3 = 0x9e3779b185ebca87, 0xc2b2ae3d27d4eb4f, 0x165667b19e3779f9
		const p4, p5 = 0x85ebca77c2b2ae63, 0x27d4eb2f165667c5
		h := (v.seed + p5 + 8) ^ bits.RotateLeft64(binary.LittleEndian.Uint64(key)*p2, 31)*p1
		h = bits.RotateLeft64(h, 27)*p1 + p4
		h = (h ^ h>>33) * p2
		h = (h ^ h>>29) * p3
		return h ^ h>>32 | 1
	}
	var d xxhash.Digest
	d.ResetWithSeed(v.seed)
	_, _ = d.Write(key)
	return d.Sum64() | 1
}

func (v *View) bucketOf(order uint64) uint64 {
	return bits.Reverse64(order) & (1<<min(v.buckets.bits.Load(), maxBits) - 1)
}

func parent(b uint64) uint64 { return b &^ (1 << (bits.Len64(b) - 1)) }

// bucket returns bucket b, or else the link at which the way to it ends.
func (v *View) bucket(b uint64) (*bucket, *hazard.Link) {
	r, mem := v.buckets, v.chain.Mem
	if b < inlineBuckets {
		return &r.inline[b], nil
	}
	n, i := (b-inlineBuckets)/sheetBuckets, (b-inlineBuckets)%sheetBuckets
	link := &r.single
	switch direct := uint64(len(r.direct)); {
	case n < direct:
		link = &r.direct[n]
	case n >= direct+sheetLinks:
		n -= direct + sheetLinks
		at := r.double.Load()
		if at == 0 {
			return nil, &r.double
		}
		link, n = shm.At[hazard.Link](mem, at+sheetHeader+shm.Offset(n/sheetLinks*8)), direct+n%sheetLinks
		fallthrough
	default:
		at := link.Load()
		if at == 0 {
			return nil, link
		}
		link = shm.At[hazard.Link](mem, at+sheetHeader+shm.Offset((n-direct)*8))
	}
	at := link.Load()
	if at == 0 {
		return nil, link
	}
	return shm.At[bucket](mem, at+sheetHeader+shm.Offset(i*16)), nil
}

func (v *View) stop(b uint64) *chain.Link {
	found, _ := v.bucket(b % (1 << maxBits))
	if found == nil {
		fault.Corrupt("the chain leads to bucket %d, which does not exist", b)
	}
	return &found.link
}

// nearest returns the closest ready bucket before an order. It writes nothing.
func (v *View) nearest(order uint64) *chain.Link {
	for b := v.bucketOf(order); b != 0; b = parent(b) {
		if found, _ := v.bucket(b); found != nil && found.state.Load() == ready {
			return &found.link
		}
	}
	return v.head
}

// prepare returns bucket b, made ready, or if that cannot be done now an ancestor.
func (t *Table) prepare(g *hazard.Guard, b uint64) *chain.Link {
	found, missing := t.bucket(b)
	if b == 0 || found != nil && found.state.Load() == ready {
		return &found.link
	}
	start := t.prepare(g, parent(b))
	for found == nil && t.addSheet(g, missing) {
		found, missing = t.bucket(b)
	}
	if found == nil {
		return start
	}
	peers := t.domain.Peers
	claimant := found.state.Load()
	if claimant == ready || claimant != 0 && !peers.Gone(claimant) || !found.state.CompareAndSwap(claimant, peers.Self()) {
		return start
	}
	t.chain.PutStop(g, start, b, &found.link)
	found.state.Publish(ready)
	return &found.link
}

func (t *Table) addSheet(g *hazard.Guard, link *hazard.Link) bool {
	at, err := g.New(sheetSize, hazard.Try)
	if err != nil {
		return false
	}
	mem := t.chain.Mem
	shm.Clear(mem.Bytes(at, sheetSize))
	shm.At[sheet](mem, at).parent.Publish(mem.OffsetOf(unsafe.Pointer(link)))
	g.Link(func() bool { return link.CompareAndSwap(0, at) })
	g.Discard()
	return true
}

// count notes an insertion or a deletion in the guard's tally, which outlasts its
// owners, so that a death puts the sum out by one at most. Now and then it
// doubles the buckets if they average 1.75 keys, and makes some of them ready.
func (t *Table) count(w *worker, op Op, found bool) {
	const every, ahead = 16 >> (4 * shm.Tiny), 64 >> (6 * shm.Tiny)
	g, r := w.Guard, t.buckets
	if r == nil || op == Set && found {
		return
	}
	if op == Delete {
		g.Tally.Publish(g.Tally.Load() - 1)
		return
	}
	g.Tally.Publish(g.Tally.Load() + 1)
	if w.Local.inserts++; (w.Local.inserts-1)%every != 0 {
		return
	}
	var keys uint64
	for _, guard := range t.domain.Shared.Records(t.chain.Mem) {
		keys += guard.Tally.Load()
	}
	n := min(r.bits.Load(), maxBits)
	if n < maxBits && 4*int64(keys) > 7<<n && r.bits.CompareAndSwap(n, n+1) {
		n++
	}
	if from := r.prepared.Load(); from < 1<<n {
		to := min(from+ahead, 1<<n)
		for b := from; b < to && (b > from || r.prepared.CompareAndSwap(from, to)); b++ {
			t.prepare(g, b)
		}
	}
}

func (v *View) auditBuckets(a *core.Audit) {
	var claim func(link *hazard.Link, depth int)
	claim = func(link *hazard.Link, depth int) {
		at := link.Load()
		if at == 0 {
			return
		}
		a.Claim(at, sheetSize)
		if shm.At[sheet](v.chain.Mem, at).parent.Load() != v.chain.Mem.OffsetOf(unsafe.Pointer(link)) {
			fault.Corrupt("the sheet of buckets at %#x is in the wrong place", at)
		}
		for i := 0; depth > 0 && i < sheetLinks; i++ {
			claim(shm.At[hazard.Link](v.chain.Mem, at+sheetHeader+shm.Offset(8*i)), depth-1)
		}
	}
	for i := range v.buckets.direct {
		claim(&v.buckets.direct[i], 0)
	}
	claim(&v.buckets.single, 1)
	claim(&v.buckets.double, 2)
}
