// Package cache is a hash map that stays within a number of bytes, by forgetting.
//
// Its table is package hashmap's. The value of a key there is an item: an entry, or a claim, which
// is a placeholder while the key's value is computed (claim.go).
//
//	| usage | expiry | payload |
//
// Invariant: a key has the value of its item, if the item is an entry. Only an item's usage ever
// changes in place. A copy of the item's leaf may lose such a change, but only the choice of
// victims depends on the usage.
//
// Storing, deleting, evicting and expiring each take effect at one CAS of a cell, so package leaves
// argues that they are correct, and says what a death leaves. A lookup that finds an expired entry
// deletes it before reporting a miss. Otherwise an update that had read the entry in time could
// bring its value back afterwards.
//
// The cache's size is the sum of the guards' tallies, which stay exact through any death
// (offptr/step.go). room.go keeps the size within the bound. Everything else is hints: evict.go and
// history.go have the hints for choosing a victim, and expiry.go the hints for finding what has
// expired.
package cache

import (
	"fmt"
	"io/fs"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/keyed"
	"github.com/casement/casement/internal/structures/leaves"
	isync "github.com/casement/casement/internal/sync"
)

// LeastMaxBytes is the smallest bound. It is large enough that the history, whose pages have 16 KiB
// each, is a small part of any cache.
const LeastMaxBytes = 1<<20*shm.Normal + 1<<9*shm.Tiny

// state is what a per-call context keeps from one call to the next.
type state struct {
	cursor *leaves.Cursor
	key    []byte // room for an encoded key

	size      offptr.Totals  // of the cache, when the context last summed the tallies
	allowance int64          // the bytes that the context may link before it sums the tallies again
	basis     allowanceBasis // what the allowance was computed from

	// isFarFromFull says that a new entry's probation would end long before the first eviction, and so can be skipped.
	isFarFromFull bool
	work          work // what the current call has done to make room
}

// call is a per-call context.
type call = object.Call[state]

// count counts an event.
func count(c *call, e event) {
	counter := &c.Guard.Tally.Events[e]
	counter.StoreRelease(counter.Load() + 1)
}

// Handle is an open cache. It trusts that the bytes it is given are encodings of the recorded
// types; Typed and Raw make sure that they are.
type Handle struct {
	handle object.Handle[state]
	view
	computations computations
	shortage     shortage
	slicesLeft   atomic.Int64 // of sweepSlice's pass
}

func errTooSmall(maxBytes int64) error {
	return fmt.Errorf("%w: maxBytes is %d, and must be at least %d", fs.ErrInvalid, maxBytes, LeastMaxBytes)
}

// open finds a cache and raises its bound to opts.Limit, or makes a cache with that bound.
func open(a *object.Attachment, name string, opts object.Options) (*Handle, error) {
	mayCreate := opts.Types != nil && !opts.MustExist
	if mayCreate && opts.Limit < LeastMaxBytes {
		return nil, a.Wrap(Kind, name, errTooSmall(int64(opts.Limit)))
	}
	spec := keyed.Spec[root](Kind, name, opts, func(e object.Entry) error {
		r := object.BodyOf[root](e).Deref(e.Env().Mem)
		r.index.Init(e.Env().Mem)
		r.maxBytes.StoreRelease(uint64(opts.Limit))
		return nil
	})
	h := new(Handle)
	err := h.handle.Open(a, spec, func(e object.Entry) object.Hooks[state] {
		h.view = viewOf(e)
		return object.Hooks[state]{
			Hooks:    offptr.Hooks{Linked: h.linked, Adopted: h.finishAdopted, Recycles: leaves.Recycles},
			InitCall: func(c *call) { *c = *h.callOn(c.Guard) },
			Tick:     h.tick,
			Shrink:   h.giveBack,
		}
	})
	if err != nil {
		return nil, err
	}
	if !mayCreate {
		return h, nil
	}
	if err := h.raiseBound(name, int64(opts.Limit)); err != nil {
		_ = h.Close()
		return nil, err
	}
	return h, nil
}

// raiseBound applies an opener's bound if that is the larger. It never lowers the bound, since an
// opener must name a bound even if it only wants the cache as it exists.
func (h *Handle) raiseBound(name string, asked int64) error {
	var bound int64
	err := h.handle.Do(func(*call) error {
		h.root.maxBytes.Raise(uint64(asked))
		bound = h.maxBytes()
		return nil
	})
	if err == nil && bound > asked {
		h.handle.Attachment().Segment.Log.Report(slog.LevelWarn, "the cache keeps its larger bound, which only SetMaxBytes lowers", name,
			"cache", name, "bound", bound, "asked", asked)
	}
	return err
}

// finishAdopted does what a dead peer may have left undone: noting an expiry, freeing spare pages
// of the history, and evicting.
func (h *Handle) finishAdopted(g *offptr.Guard) {
	h.makeAllDue()
	c := h.callOn(g)
	h.freePagesBeyond(c, h.rows())
	h.makeRoom(c, 0, 0)
}

// tick sweeps and evicts for a moment, unless another handle, in any process, has just done so.
func (h *Handle) tick(c *call) {
	const interval = isync.MaxSleep * 2 / 3 * time.Duration(shm.Normal)
	defer h.expectWork()
	now := shm.Now()
	_, isSweepDue := h.nextDue(h.root.sweep.Load(), now)
	if !isSweepDue && h.root.overdrawn.Load() == 0 {
		return
	}
	last := h.root.sweptAt.Load()
	if now.Sub(last).Abs() < interval || !h.root.sweptAt.CompareAndSwap(last, now) {
		return
	}
	h.sweep(c, workPerTick, now)
	h.evictOverdraft(c)
}

// expectWork tells a segment in memory, which may skip ticks, when the next tick has something to
// sweep.
func (h *Handle) expectWork() {
	pace := h.handle.Attachment().Segment.Pace
	if pace == nil {
		return
	}
	if due := h.firstDue(); due != nothingDue {
		pace.Expect(due)
	}
}

// giveBack frees a slice of what the cache can spare, when memory is wanted for something else.
func (h *Handle) giveBack(c *call) (more bool) {
	more = h.sweepSlice(c)
	h.measure(c)
	h.shrinkHistory(c)
	return more
}

// Stats is what the public Stats is made from. That type documents the fields.
type Stats struct{ Entries, Bytes, Hits, Misses, Evictions, Expirations int64 }

// Stats reads each guard's tally.
func (h *Handle) Stats() (s Stats, err error) {
	err = h.handle.Do(func(*call) error {
		size, _ := h.sum()
		s = Stats{Entries: size.Elements, Bytes: size.Bytes + h.ownBytes}
		s.Hits, s.Misses, s.Evictions, s.Expirations = h.total(hit), h.total(miss), h.total(eviction), h.total(expiration)
		return nil
	})
	return s, err
}

// Len counts the entries that have not expired.
func (h *Handle) Len() (n int, err error) {
	err = h.handle.Do(func(c *call) error {
		n = h.countCurrent(c)
		return nil
	})
	return n, err
}

// Close closes this handle, and takes its computations out of their rounds.
func (h *Handle) Close() error {
	for _, job := range h.computations.close() {
		h.finish(job)
	}
	return h.handle.Close()
}
