// Package heap allocates blocks in a segment, without locks.
//
// The heap is an array of pages. A page's descriptor says what it is: free, a slab
// of equal blocks, the first page of a run that holds one large block, or a
// continuation of such a run. Slabs and runs begin with one state word per block.
// A page that stays free becomes hollow, and has no storage: see hollow.go.
//
//	slab   | state | state | state |   block   |   block   |   block   |
//	run    | state |   block ...                                       | continuation ... |
//
// Invariants:
//   - A page's owner word names the one peer that may allocate from it, or change it
//     from a slab or run into anything else. A continuation goes with its first page.
//   - A block is in use exactly when its state is not Free. Outside the reserve, only
//     the page's owner puts a block to use. Whoever has the block frees it, by CAS,
//     without owning the page.
//   - A page keeps its descriptor while any of its blocks is in use. So whoever has
//     a block, however long it was stopped, never mistakes payload for a state word.
//   - The bitmaps are hints. Losing a bit hides memory until the bitmaps are rebuilt.
//
// Allocation takes effect at the store of the state, and freeing at the CAS of the state. Whatever else a dead peer was
// doing, it owned the page concerned. Its reaper takes over the owner word and releases the page as the peer would
// have: a run half built or half dismantled is dismantled, and so is an empty slab.
package heap

import (
	"fmt"
	"sync/atomic"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/segment/peer"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/sys"
)

// Header is the heap's part of the segment's root.
type Header struct {
	committed shm.Word[Page] // the pages below this have storage, unless hollow; whoever commits more raises it
	rebuilt   shm.Counter    // a hint: the peers' count of deaths, which a peer stores after a full rebuild of the hints

	// These are hints too. The times are Unix nanoseconds.
	trimmer       shm.Word[peer.ID]   // the peer that trims in the background; another peer takes over by CAS
	trimmerSeenAt shm.Counter         // the trimmer writes it at each tick
	punchedAt     shm.Counter         // any peer writes it when it begins to make pages hollow
	shortages     shm.Counter         // a failing allocation adds one, which ends any trimming
	fixedZone     shm.Word[packedRow] // where blocks that cannot move are to lie; any allocation may move it
	_             uint64
}

// Heap is one attachment's view of the heap.
type Heap struct {
	Geometry
	mem       shm.Memory
	header    *Header
	summaries []summary
	groups    []group
	file      sys.Backing
	peers     *peer.Registry
	fixed     shm.Size      // the storage that the rest of the segment takes
	touched   atomic.Uint64 // a local copy of the bits that we have set in our peer slot
	nextEmpty atomic.Uint64 // the page at which the search for empty slabs goes on
	room      roomEstimate
	errFull   error // made once, since a search that fails in one area goes on in another
}

// Attach returns a view of the heap that lies in mem as g says. fixed is the storage that the
// segment's other parts take.
func Attach(mem shm.Memory, header *Header, g Geometry, fixed shm.Size, file sys.Backing, peers *peer.Registry) *Heap {
	return &Heap{
		Geometry: g, mem: mem, header: header, fixed: fixed, file: file, peers: peers,
		errFull:   fmt.Errorf("%w below its ceiling of %d bytes", fault.ErrNoSpace, mem.Size()),
		summaries: shm.Array[summary](mem, g.SummariesAt, g.PageCount.regions()),
		groups:    shm.Array[group](mem, g.GroupsAt, g.PageCount.groups()),
	}
}

// Format prepares a new heap, which nobody else can see yet.
func (h *Heap) Format() error {
	if err := h.grow(0, reservePages); err != nil {
		return err
	}
	for p := range reservePages {
		h.descriptorOf(p).StoreRelease(descriptor(0).next(slab, uint64(reserveClass)))
		h.clearHints(freeHint, p, 1)
	}
	return nil
}

// Intent is the offset of a block that somebody is about to act on, written where
// survivors will look. Blocks are aligned, so the writer may use the low bits as flags.
type Intent uint64

// Request describes a block to allocate.
type Request struct {
	Size  shm.Size
	State State
	Zone  Zone
	avoid *Row // pages that are being emptied
	// IsFixed says that the block cannot move. A low zone implies IsFixed.
	IsFixed bool
	// IsBrief says that the block will soon be freed, so it may be one of the reserve's last blocks.
	IsBrief bool
	// Intent, if not nil, is given the block's offset before the block is taken.
	Intent *shm.Word[Intent]
}

func (r *Request) isFixed() bool { return r.IsFixed || r.Zone.IsLow() }

func (r *Request) announce(block shm.Offset) {
	if r.Intent != nil {
		r.Intent.StoreRelease(Intent(block))
	}
}

// take allocates a free block of a page that is ours.
func (r *Request) take(state *shm.Word[State], block shm.Offset) shm.Offset {
	r.announce(block)
	state.StoreRelease(r.State)
	return block
}

// Alloc returns a block that is not zeroed. The block is aligned to 16 bytes, and to a cache line if its size is a
// multiple of a cache line. With a nil cache, the caller owns no page once Alloc returns.
func (h *Heap) Alloc(c *Cache, r Request) (shm.Offset, error) {
	if r.Size > maxSmall {
		return h.allocRun(&r)
	}
	class := classFor(r.Size)
	if c != nil && !r.isFixed() && h.isWorthCaching(r.Size) {
		return h.allocSmall(&c.slabs[class], class, &r)
	}
	return h.allocUncached(class, &r)
}

// AllocReserve is Alloc from the pages that are kept for opening and draining a
// full segment. The size is at most ReserveSize. Those pages are slabs for good, so
// a block is taken by CAS, and there is no owner to wait for.
//
// Guards and leases stay for as long as their objects. If they could take every block, no block would be left for the
// record of a commit, and a segment full of delayed messages could never drain.
func (h *Heap) AllocReserve(r Request) (shm.Offset, error) {
	const onlyForBrief = 8
	blocks := &slabLayouts[reserveClass]
	for p := range reservePages {
		end := blocks.count
		if p == reservePages-1 && !r.IsBrief {
			end -= onlyForBrief
		}
		for i := h.nextFree(p, 0, end); i < end; i = h.nextFree(p, i+1, end) {
			block := blocks.offset(h.start(p), i)
			r.announce(block)
			if h.stateOf(p, i).CompareAndSwap(Free, r.State) {
				return block, nil
			}
			r.announce(0)
		}
	}
	return 0, h.errFull
}

// IsOfReserve reports whether a block is one of the reserve's.
func (h *Heap) IsOfReserve(block shm.Offset) bool { return h.PageOf(block) < reservePages }

// ReserveIsAmple reports whether over half of the reserve is free.
func (h *Heap) ReserveIsAmple() bool {
	used := 0
	for range h.Blocks(0, reservePages-1) {
		used++
	}
	return 2*used < int(reservePages)*slabLayouts[reserveClass].count
}

func (h *Heap) allocRun(r *Request) (shm.Offset, error) {
	if r.Size > h.Largest() {
		return 0, h.errFull
	}
	n := PagesFor(r.Size)
	p, err := h.inZone(r, func(a area) (Page, error) { return h.takePages(a, n) })
	if err != nil {
		return 0, err
	}
	block := r.take(h.stateOf(p, 0), h.start(p)+runHeader)
	h.describe(p, run, uint64(n)) // only now does the state count
	h.release(p)
	return block, nil
}

// ExplainShortage adds to a request's error the figures that tell a full heap from a fragmented heap.
func (h *Heap) ExplainShortage(size shm.Size, err error) error {
	free, longest := h.FreePages()
	if longest >= PagesFor(size) || free == 0 && size <= maxCached {
		return fmt.Errorf("%d bytes needed: %w", size, err)
	}
	return fmt.Errorf("%d bytes needed: %w (they take a block of %d; free pages have %d bytes, at most %d in a row)",
		size, err, RoundUp(size), free*PageSize, longest*PageSize)
}

// Free frees the block at off if its state is from.
func (h *Heap) Free(off shm.Offset, from State) bool {
	p, d, state := h.locate(off)
	if state == nil {
		return false
	}
	h.touch(p)
	if !state.CompareAndSwap(from, Free) {
		return false
	}
	if d.role() == slab {
		h.hintFreed(class(d.arg()), p)
	} else if h.acquire(p) {
		h.release(p)
	} else {
		h.setHint(emptyHint, p)
	}
	return true
}
