// Package cache is a hash map that stays within a number of bytes, by forgetting.
//
// Its index and its chain are package hashmap's. A node is an entry, or a claim that holds
// a key's place while its value is computed (compute.go).
//
//	| chain.Header | key | usage | expiry | payload |
//
// Invariant: a key has the value of its node, if that is an entry. Only a node's usage ever
// changes, and nothing but the choice of victims depends on it.
//
// Storing, deleting, evicting and expiring each take effect at one CAS of the chain's, so
// package chain has the argument, and says what a death leaves. A lookup that finds an
// expired entry deletes it before reporting a miss. Otherwise an update that had read the
// entry in time could bring its value back afterwards.
//
// The size is the sum of the guards' tallies, which no death puts out (offptr/tally.go), and
// room.go keeps it within the bound. The rest is hints: those for choosing a victim in evict.go
// and history.go, and those for finding what has expired in expiry.go.
package cache

import (
	"fmt"
	"io/fs"

	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/hashmap"
	"github.com/casement/casement/internal/structures/keyed"
)

// leastMaxBytes leaves the index, whose pages have 16 KiB each, a small part of any cache.
const leastMaxBytes = 1<<20*shm.Normal + 1<<10*shm.Tiny

// view is a cache as any process can read it, without having it open.
type view struct {
	*keyed.View
	index    *hashmap.Index
	domain   *offptr.Domain
	root     *root
	maxBytes int64
	ownBytes int64 // of the directory's entry, which holds the root
}

func viewOf(e object.Entry) view {
	index, r := hashmap.NewIndex(e, Kind), object.BodyOf[root](e).Deref(e.Env().Mem)
	_, ownBytes := e.Env().Heap.Lookup(e.At.Offset())
	return view{index.View, index, e.Domain(), r, maxBytesOf(r), int64(ownBytes)}
}

// state is what a per-call context keeps from one call to the next.
type state struct {
	key       []byte // room for an encoded key
	untilGrow uint   // inserts until it next sees to the index

	size      offptr.Totals             // of the cache, when it last summed the tallies
	allowance int64                     // the bytes that it may link before it sums them again
	newest    offptr.Ptr[offptr.Record] // the cache's newest guard when it got that allowance
}

// call is a per-call context.
type call = object.Call[state]

// count counts an event.
func count(c *call, e event) {
	counter := &c.Guard.Tally.Events[e]
	counter.StoreRelease(counter.Load() + 1)
}

// Handle is an open cache. It trusts that the bytes it is given are encodings of the recorded
// types; Typed and Raw see to that.
type Handle struct {
	handle object.Handle[state]
	view
	claims   claims
	shortage shortage
}

// open finds a cache, or makes one whose bound is opts.Limit.
func open(a *object.Attachment, name string, opts object.Options) (*Handle, error) {
	if mayCreate := opts.Types != nil && !opts.MustExist; mayCreate && opts.Limit < leastMaxBytes {
		return nil, a.Wrap(Kind, name, fmt.Errorf("%w: maxBytes is %d, and must be at least %d", fs.ErrInvalid, opts.Limit, leastMaxBytes))
	}
	spec := object.Spec{Name: name, Kind: Kind, Types: opts.Types, MustExist: opts.MustExist, BodySize: shm.SizeOf[root]()}
	spec.Init = func(e object.Entry) error {
		r := object.BodyOf[root](e).Deref(e.Env().Mem)
		r.index.Init()
		r.maxBytes.StoreRelease(uint64(opts.Limit))
		return nil
	}
	h := new(Handle)
	err := h.handle.Open(a, spec, func(e object.Entry) object.Hooks[state] {
		h.view = viewOf(e)
		return object.Hooks[state]{
			Hooks:    offptr.Hooks{Linked: h.index.Linked, Adopted: h.finishAdopted},
			InitCall: func(c *call) { c.Local.allowance = 0 }, // which went with its last guard, if it was dormant
			Tick:     h.sweepOnTick,
			Shrink:   h.sweepAll,
		}
	})
	if err != nil {
		return nil, err
	}
	return h, nil
}

// finishAdopted does what a dead peer may have owed: an unlinking, a hint of an expiry, and evictions.
func (h *Handle) finishAdopted(g *offptr.Guard) {
	h.Chain.UnlinkTarget(g)
	h.makeAllDue()
	h.makeRoom(&call{Guard: g}, 0)
}

// Stats is what the public Stats is made from. That type documents the fields.
type Stats struct{ Entries, Bytes, Hits, Misses, Evictions, Expirations int64 }

// Stats reads each guard's tally.
func (h *Handle) Stats() (s Stats, err error) {
	err = h.handle.Do(func(*call) error {
		size, _ := h.sum()
		s = Stats{Entries: size.Elements, Bytes: size.Bytes + h.ownBytes}
		for guard := range h.domain.Guards.All(h.Chain.Mem) {
			events := &h.domain.TallyOf(guard).Events
			s.Hits += int64(events[hit].Load())
			s.Misses += int64(events[miss].Load())
			s.Evictions += int64(events[eviction].Load())
			s.Expirations += int64(events[expiration].Load())
		}
		return nil
	})
	return s, err
}

// Len counts the entries that have not expired.
func (h *Handle) Len() (n int, err error) {
	err = h.handle.Do(func(c *call) error {
		n = h.countCurrent(c.Guard)
		return nil
	})
	return n, err
}

// Close closes this handle, and gives up its claims.
func (h *Handle) Close() error {
	for _, cl := range h.claims.close() {
		h.giveUp(cl)
	}
	return h.handle.Close()
}
