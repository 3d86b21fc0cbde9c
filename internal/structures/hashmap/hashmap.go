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
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"unsafe"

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

	inlineAt   shm.Offset // of root.inline
	snapshot   atomic.Pointer[snapshot]
	refreshing sync.Mutex // held to replace the snapshot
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
	x.inlineAt = at.Offset() + shm.Offset(unsafe.Offsetof(r.inline))
	x.snapshot.Store(&snapshot{buckets: 1})
	v.Chain.Start, v.Chain.Sentinel = x.nearestReady, x.sentinel
	v.AppendKeyJSON = func(dst []byte, k keyed.Key) ([]byte, error) { return v.KeyType.AppendKeyJSON(dst, k.Bytes) }
	return x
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
