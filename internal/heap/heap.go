// Package heap allocates blocks in a segment, without locks.
//
// The heap is an array of pages. A page's shape word says what it is: free, a
// slab of equal blocks, the head of a run that holds one large block, or a tail
// of such a run. Slabs and runs begin with one state word per block.
//
// Invariants:
//   - A page's holder word names the one peer that may allocate from it or
//     change it from a slab or run into anything else. A tail goes with its head.
//   - A block is in use exactly when its state is not Free. Only the holder makes
//     it so, outside the reserve; whoever owns the block frees it, by CAS, holder or not.
//   - A page keeps its shape while any of its blocks is in use. So the owner of a
//     block, however long it was stopped, never mistakes payload for a state word.
//   - The bitmaps are hints. Losing a bit hides memory until they are rebuilt.
//
// Allocation takes effect at the store of the state, and freeing at its CAS.
// Whatever else a dead peer was doing, it held the page concerned. Its burier
// takes over the holder word and releases it as the peer would have: a run half
// built or half dismantled is dismantled, and so is an empty slab.
package heap

import (
	"fmt"
	"sync/atomic"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/peer"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/sys"
)

// State says who owns a block: a Kind, and above it the offset of a guard.
type State uint64

// Kind is the low two bits of a State.
type Kind uint8

// The kinds of block.
const (
	Unused  Kind = iota
	Loose        // the user's, until it is freed
	Live         // part of an object; names the guard that allocated it
	Retired      // unlinked; names the guard that will free it
)

const (
	// Free is the state of an unused block.
	Free State = 0
	// User is the state of a Loose block. It is an unlikely payload, so that even
	// a double free that races with the reuse of its page misses.
	User State = 0xb10c_ca5e_7a3e_0000 | State(Loose)
)

// Owned returns the state of a block in the care of a guard.
func Owned(kind Kind, guard shm.Offset) State { return State(guard) | State(kind) }

// Kind returns the kind of block.
func (s State) Kind() Kind { return Kind(s & 3) }

// Guard returns the guard that a Live or Retired state names.
func (s State) Guard() shm.Offset { return shm.Offset(s &^ 3) }

// Shared is the heap's header in the segment.
type Shared struct {
	committed shm.Word[Page] // pages below this are backed by storage; it only grows
	rebuilt   shm.Counter    // the death count at the last full rebuild of the hints
	_         [6]uint64
}

// Heap is one attachment's view of the heap.
type Heap struct {
	Geometry
	mem       shm.Memory
	shared    *Shared
	summaries []summary
	groups    []group
	file      *sys.File
	peers     *peer.Table
	touched   atomic.Uint64 // what our peer slot says already
}

// Attach returns a view of the heap that lies in mem as g says.
func Attach(mem shm.Memory, shared *Shared, g Geometry, file *sys.File, peers *peer.Table) *Heap {
	return &Heap{
		Geometry: g, mem: mem, shared: shared, file: file, peers: peers,
		summaries: shm.Array[summary](mem, g.summariesAt, g.pages.regions()),
		groups:    shm.Array[group](mem, g.groupsAt, g.pages.groups()),
	}
}

// Format prepares a new heap, which nobody else can see yet.
func (h *Heap) Format() error {
	if err := h.grow(0, reservePages); err != nil {
		return err
	}
	for p := range reservePages {
		h.shapeOf(p).Publish(shape(0).next(slab, uint64(reserveClass)))
		h.clearHints(freeHint, p, 1)
	}
	return nil
}

// Request describes a block to allocate.
type Request struct {
	Size  shm.Offset
	State State
	// Intent, if not nil, is given the block's offset before the block is taken.
	Intent *shm.Word[shm.Offset]
}

func (r *Request) intend(block shm.Offset) {
	if r.Intent != nil {
		r.Intent.Publish(block)
	}
}

func (r *Request) take(state *shm.Word[State], block shm.Offset) shm.Offset {
	r.intend(block)
	state.Publish(r.State)
	return block
}

// Alloc returns a block that is not zeroed. It is aligned to 16 bytes, and to a
// cache line if its size is a multiple of one. With a nil cache it holds no page
// once it returns.
func (h *Heap) Alloc(c *Cache, r Request) (shm.Offset, error) {
	if r.Size > maxSmall {
		return h.allocRun(&r)
	}
	class := classFor(r.Size)
	if c != nil && r.Size <= maxCached && h.roomy() {
		return h.allocSmall(&c.slabs[class], class, &r)
	}
	return h.allocOnce(class, &r)
}

// AllocReserve is Alloc from the pages that are kept for opening and draining a
// full segment. The size is at most ReserveSize.
// Those pages never change shape, so a block is taken by CAS, with no holder to wait for.
func (h *Heap) AllocReserve(r Request) (shm.Offset, error) {
	f := &formats[reserveClass]
	for p := range reservePages {
		for i := h.nextFree(p, 0, f.count); i < f.count; i = h.nextFree(p, i+1, f.count) {
			block := h.start(p) + f.first + shm.Offset(i)*f.size
			if r.intend(block); h.stateOf(p, i).CompareAndSwap(Free, r.State) {
				return block, nil
			}
			r.intend(0)
		}
	}
	return 0, h.full()
}

func (h *Heap) allocRun(r *Request) (shm.Offset, error) {
	if r.Size > h.Largest() {
		return 0, h.full()
	}
	n := runPages(r.Size)
	p, err := h.claim(n)
	if err != nil {
		return 0, err
	}
	block := r.take(h.stateOf(p, 0), h.start(p)+runHeader)
	h.reshape(p, run, uint64(n)) // only now does the state count
	h.release(p)
	return block, nil
}

func (h *Heap) full() error {
	return fmt.Errorf("%w below its ceiling of %d bytes", fault.ErrNoSpace, h.mem.Size())
}

// locate finds the state word of the block at off, if a block starts there.
func (h *Heap) locate(off shm.Offset) (p Page, s shape, state *shm.Word[State]) {
	p = h.PageOf(off)
	if p >= h.committed() {
		return p, 0, nil
	}
	s = h.shapeOf(p).Load()
	f := s.format()
	in := off%PageSize - f.first
	i := in * f.inverse >> 32
	if in >= PageSize || i >= shm.Offset(f.count) || i*f.size != in {
		return p, s, nil
	}
	return p, s, h.stateOf(p, int(i))
}

// Lookup returns the state and size of the block at off, or Free if there is
// none. Any offset may be asked about.
func (h *Heap) Lookup(off shm.Offset) (State, shm.Offset) {
	for {
		p, s, word := h.locate(off)
		if word == nil {
			return Free, 0
		}
		// An unchanged shape proves that the word was not payload.
		if state := word.Load(); h.shapeOf(p).Load() == s {
			return state, s.format().size
		}
	}
}

// Require abandons the operation if a block in use is shorter than its contents
// claim. It believes small sizes, which can do no harm.
func (h *Heap) Require(block, size shm.Offset) {
	if size > PageSize {
		h.require(block, size)
	}
}

func (h *Heap) require(block, size shm.Offset) {
	if _, room := h.Lookup(block); size > room {
		fault.Corrupt("the block at %#x has %d bytes and claims %d", block, room, size)
	}
}

// Change moves a block that cannot be freed meanwhile to another state in use.
func (h *Heap) Change(off shm.Offset, from, to State) bool {
	_, _, state := h.locate(off)
	return state != nil && state.CompareAndSwap(from, to)
}

// Free frees the block at off if its state is from.
func (h *Heap) Free(off shm.Offset, from State) bool { return h.FreeWith(nil, off, from) }

// FreeWith is Free that steers a cache, if there is one, back to the block's slab.
func (h *Heap) FreeWith(c *Cache, off shm.Offset, from State) bool {
	p, s, state := h.locate(off)
	if state == nil {
		return false
	}
	h.touch(p)
	if !state.CompareAndSwap(from, Free) {
		return false
	}
	if s.kind() == slab {
		if h.setHint(hint(s.arg()), p); c != nil {
			c.slabs[s.arg()].freed = p
		}
	} else if h.hold(p) {
		h.release(p)
		return true
	}
	h.setHint(dirtyHint, p)
	return true
}
