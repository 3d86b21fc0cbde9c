package heap

import (
	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/shm"
)

// State says who has a block: a Status, and above it the offset of a guard.
type State uint64

// Status is the low three bits of a State.
type Status uint8

// What a block can be.
const (
	Unused   Status = iota
	Loose           // the user's, until the user frees it
	Live            // part of an object; the state names the guard that allocated it
	Retired         // unlinked; the state names the guard that will free it
	Orphaned        // unlinked, and any peer may free it: see orphan.go. The state names the guard that retired it
)

const (
	// Free is the state of an unused block.
	Free State = 0
	// LooseState is the state of every Loose block. It is an unlikely payload, so that
	// a double free fails even if it races with the reuse of the block's page.
	LooseState State = 0xb10c_ca5e_7a3e_0000 | State(Loose)
)

// GuardedState returns the state of a block in the care of a guard.
func GuardedState(status Status, guard shm.Offset) State { return State(guard) | State(status) }

// Status returns what the block is.
func (s State) Status() Status { return Status(s & 7) }

// Guard returns the guard that the state names, unless the block is loose.
func (s State) Guard() shm.Offset { return shm.Offset(s &^ 7) }

func (h *Heap) stateOf(p Page, i int) *shm.Word[State] {
	return shm.At[shm.Word[State]](h.mem, h.start(p)+shm.WordSize*shm.Offset(i))
}

// locate finds the state word of the block at off. The word is nil if no block starts there.
func (h *Heap) locate(off shm.Offset) (p Page, d descriptor, state *shm.Word[State]) {
	p = h.PageOf(off)
	if p >= h.committed() {
		return p, 0, nil
	}
	d = h.descriptorOf(p).Load()
	var at shm.Offset
	switch arg := d.arg(); {
	case d.role() == slab && arg < uint64(len(slabLayouts)):
		at = slabLayouts[arg].stateAt(off)
	case d.role() == run && arg > 0 && off%PageSize == runHeader:
		at = off - runHeader
	}
	if at == 0 {
		return p, d, nil
	}
	return p, d, shm.At[shm.Word[State]](h.mem, at)
}

// Lookup returns the state and size of the block at off, or Free if there is
// none. Any offset may be asked about.
func (h *Heap) Lookup(off shm.Offset) (State, shm.Size) {
	for {
		p, d, word := h.locate(off)
		if word == nil {
			return Free, 0
		}
		state := word.Load()
		if h.descriptorOf(p).Load() == d { // which proves that the word was not payload
			return state, d.layout().size
		}
	}
}

// LookupUnprotected is Lookup for a block that may have been freed, and its storage given back.
func (h *Heap) LookupUnprotected(off shm.Offset) (state State, size shm.Size) {
	shm.Speculate(func() { state, size = h.Lookup(off) })
	return state, size
}

// InUse is a block that cannot be freed for the time being, so its state word cannot turn into payload.
type InUse struct {
	State *shm.Word[State]
	Size  shm.Size
}

// Find returns the block at off, which the caller keeps from being freed. The size is zero if no
// guard looks after a block there.
func (h *Heap) Find(off shm.Offset) InUse {
	_, d, state := h.locate(off)
	if state == nil {
		return InUse{}
	}
	state.PrefetchToWrite() // a load alone would get the cache line only in the shared state
	if state.Load().Status() < Live {
		return InUse{}
	}
	return InUse{state, d.layout().size}
}

// RequireSize abandons the operation if a block in use is shorter than its contents say. It does not check small
// sizes, which can do no harm.
func (h *Heap) RequireSize(block shm.Offset, size shm.Size) {
	if size > PageSize {
		h.requireSize(block, size)
	}
}

func (h *Heap) requireSize(block shm.Offset, size shm.Size) {
	if _, room := h.Lookup(block); size > room {
		fault.Corrupt("the block at %#x has %d bytes and claims %d", block, room, size)
	}
}

// ChangeState moves a block that cannot be freed meanwhile to another state in use.
func (h *Heap) ChangeState(off shm.Offset, from, to State) bool {
	_, _, state := h.locate(off)
	return state != nil && state.CompareAndSwap(from, to)
}
