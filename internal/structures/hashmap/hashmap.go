// Package hashmap is a split-ordered list (Shalev and Shavit): one chain in the order of
// the keys' hashes, with buckets as shortcuts into it.
//
//	bucket 0                bucket 2       bucket 1                 bucket 3
//	   |                       |              |                        |
//	   v                       v              v                        v
//	 000... --> key 001... --> 010... ------> 100... --> key 101... --> 110... --> 0
//
// A node's order is its key's hash, made odd. Bucket b is the chain's sentinel number b,
// whose order is b's bits reversed. So a bucket lies just before its keys, and splits its
// parent (b without its top bit) with no node moved.
//
// Invariant: a bucket whose state is ready is in the chain. A search that finds its own
// not ready starts from the parent. So growing takes effect at one CAS on the number of
// buckets, and nothing need follow it. Package chain has the argument for the keys.
//
// To make a bucket ready, a peer claims it by a CAS of its ID into the state, links
// it, and sets ready. If it dies in between, the next comer takes over the claim and
// links the bucket unless it is linked. If it stops, others use the parent.
// Buckets lie in pages, which are linked by one CAS and stay until the map is removed.
package hashmap

import (
	"encoding/binary"
	"math/bits"
	"math/rand/v2"
	"sync/atomic"

	"github.com/cespare/xxhash/v2"

	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/offptr/chain"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/keyed"
)

// Index is the map's keyed.Index: its buckets. Other kinds may be built on it.
type Index struct {
	View   *keyed.View
	domain *offptr.Domain
	mem    shm.Memory
	root   *Root
	seed   uint64

	pagedBelow atomic.Uint64 // a hint: the buckets below this have their pages
}

// Init prepares a zeroed root that nobody else can see yet.
func (r *Root) Init() {
	r.seed.StoreRelease(shm.Tuned(rand.Uint64(), 0))
	r.inline[0].state.StoreRelease(ready)
}

func initRoot(e object.Entry) error {
	object.BodyOf[Root](e).Deref(e.Env().Mem).Init()
	return nil
}

func indexOf(e object.Entry) *Index { return NewIndex(e, Kind) }

// NewIndex returns the index of an object whose body begins with a Root.
func NewIndex(e object.Entry, kind object.Kind) *Index {
	at, mem := object.BodyOf[Root](e), e.Env().Mem
	v, r := keyed.NewView(e, kind, at.Offset()), at.Deref(mem)
	x := &Index{View: v, domain: e.Domain(), mem: mem, root: r, seed: r.seed.Load()}
	v.Chain.Start, v.Chain.Sentinel = x.nearestReady, x.sentinel
	v.AppendKeyJSON = func(dst []byte, k keyed.Key) ([]byte, error) { return v.KeyType.AppendKeyJSON(dst, k.Bytes) }
	return x
}

// Order is XXH64 of the key with the map's seed, made odd.
func (x *Index) Order(key []byte) uint64 {
	if len(key) == 8 {
		return xxh64Word(x.seed, binary.LittleEndian.Uint64(key)) | 1
	}
	var d xxhash.Digest
	d.ResetWithSeed(x.seed)
	_, _ = d.Write(key)
	return d.Sum64() | 1
}

// xxh64Word is XXH64 of eight bytes. The module has no seeded form that is quick for
// this, the commonest key.
func xxh64Word(seed, word uint64) uint64 {
	const p1, p2, p3 = 0x9e3779b185ebca87, 0xc2b2ae3d27d4eb4f, 0x165667b19e3779f9
	const p4, p5 = 0x85ebca77c2b2ae63, 0x27d4eb2f165667c5
	h := (seed + p5 + 8) ^ bits.RotateLeft64(word*p2, 31)*p1
	h = bits.RotateLeft64(h, 27)*p1 + p4
	h = (h ^ h>>33) * p2
	h = (h ^ h>>29) * p3
	return h ^ h>>32
}

// Locate ignores the order that k comes with.
func (x *Index) Locate(g *offptr.Guard, k keyed.Key) (keyed.Key, *chain.Link) {
	k.Order = x.Order(k.Bytes)
	return k, x.makeReady(g, x.bucketOf(k.Order))
}

// Ready is Locate for a key that has its order.
func (x *Index) Ready(g *offptr.Guard, order uint64) *chain.Link {
	return x.makeReady(g, x.bucketOf(order))
}

// Linked implements keyed.Index.
func (x *Index) Linked(reader *offptr.Guard, block offptr.Ptr[offptr.Block], _ bool) bool {
	at := offptr.Ptr[bucketPage](block)
	if page := at.Deref(x.mem); page.isPage() {
		return page.link.Load().Deref(x.mem).Load() == at
	}
	return x.View.Chain.Linked(reader, offptr.Ptr[chain.Header](block))
}

func open(a *object.Attachment, name string, opts object.Options) (*keyed.Handle, error) {
	spec := object.Spec{Name: name, Kind: Kind, Types: opts.Types, MustExist: opts.MustExist, BodySize: shm.SizeOf[Root](), Init: initRoot}
	return keyed.Open(a, spec, func(e object.Entry) (*keyed.View, keyed.Index) {
		x := indexOf(e)
		return x.View, x
	})
}

// Open finds or makes a map from Ks to Vs.
func Open[K comparable, V any](a *object.Attachment, name string, o keyed.Options) (*keyed.Typed[K, V], error) {
	return keyed.OpenTyped[K, V](a, Kind, name, o, open, keyed.UnorderedKeys[K])
}
