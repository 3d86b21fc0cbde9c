package hazard

import (
	"iter"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/heap"
	"github.com/casement/casement/internal/peer"
	"github.com/casement/casement/internal/shm"
)

// Shared is a domain's header in the segment. Its list only grows, until the
// whole object is torn down.
type Shared struct {
	guards    Link
	leftovers shm.Counter // a hint: some released guard has retired blocks
}

// Records yields each guard with its offset.
func (s *Shared) Records(mem shm.Memory) iter.Seq2[shm.Offset, *Record] {
	return func(yield func(shm.Offset, *Record) bool) {
		var loop shm.Loop
		for at := s.guards.Load(); at != 0; {
			loop.Visit(at)
			r := shm.At[Record](mem, at)
			if !yield(at, r) {
				return
			}
			at = r.next.Load()
		}
	}
}

// Owner returns the peer that has the guard, or zero.
func (r *Record) Owner() peer.ID { return r.owner.Load() }

// Effort says how hard an allocation tries.
type Effort uint8

// Each effort includes the ones before it.
const (
	Try     Effort = iota
	Insist         // bury the dead and gather what can be freed, before giving up
	Reserve        // then use the reserve: for what opening and draining need
)

// Env is what all the domains of an attachment share.
type Env struct {
	Mem   shm.Memory
	Heap  *heap.Heap
	Peers *peer.Table
	// Eyes lists guards that belong to no structure and protect blocks in any.
	// They only read, so inspection and recovery need no memory and leave no trace.
	Eyes  *Shared
	Alloc func(heap.Request, Effort) (shm.Offset, error)
}

// Hooks is what a domain must know about its structure. Only Linked is required.
type Hooks struct {
	// Linked reports whether the structure leads to a block that a dead peer was
	// about to link (fresh) or unlink. It may say yes for a fresh block that has
	// left again, since whoever unlinked it answers for it.
	Linked func(eye *Guard, block shm.Offset, fresh bool) bool
	// Pins appends blocks that the structure protects. It runs after the guards are read.
	Pins func([]shm.Offset) []shm.Offset
	// Adopted finishes a dead owner's operation, whose hazards g still has.
	Adopted func(g *Guard)
	// Finalize runs, perhaps more than once, before a retired block is freed.
	Finalize func(g *Guard, block shm.Offset)
}

// Domain is one attachment's view of a structure's guards.
type Domain struct {
	*Env
	Hooks
	Shared *Shared
}

func (d *Domain) take(at shm.Offset, r *Record, from peer.ID) *Guard {
	if !r.owner.CompareAndSwap(from, d.Peers.Self()) {
		return nil
	}
	r.leftover.Publish(0)
	return &Guard{Record: r, at: at, domain: d}
}

// Take returns a guard that nobody had, or nil.
func (d *Domain) Take() *Guard {
	for at, r := range d.Shared.Records(d.Mem) {
		if r.owner.Load() == 0 {
			if g := d.take(at, r, 0); g != nil {
				return g
			}
		}
	}
	return nil
}

// Add gives the domain one more guard, which by allocates and answers for.
func (d *Domain) Add(by *Guard, object shm.Offset, effort Effort) error {
	at, err := by.New(RecordSize, effort)
	if err != nil {
		return err
	}
	shm.Clear(d.Mem.Bytes(at, RecordSize))
	r := shm.At[Record](d.Mem, at)
	r.object.Publish(object)
	for {
		first := d.Shared.guards.Load()
		r.next.Publish(first)
		if by.Link(func() bool { return d.Shared.guards.CompareAndSwap(first, at) }) {
			return nil
		}
	}
}

// Extend lists one more of the n zeroed records at pool, and reports whether
// there was one. Rivals write the same values.
func (d *Domain) Extend(pool shm.Offset, n int) bool {
	first, at := d.Shared.guards.Load(), pool
	if first != 0 {
		at = first + RecordSize
	}
	if i := (at - pool) / RecordSize; i >= shm.Offset(n) || (at-pool)%RecordSize != 0 {
		for listed := range d.Shared.Records(d.Mem) {
			if n--; listed != pool+shm.Offset(n)*RecordSize {
				break
			} else if n == 0 {
				return false
			}
		}
		fault.Corrupt("the pool of guards at %#x is out of order", pool)
	}
	shm.At[Record](d.Mem, at).next.Store(first)
	d.Shared.guards.CompareAndSwap(first, at)
	return true
}

// Orphaned reports whether Recover has anything to do.
func (d *Domain) Orphaned() bool {
	for _, r := range d.Shared.Records(d.Mem) {
		if id := r.owner.Load(); id != 0 && d.Peers.Gone(id) {
			return true
		}
	}
	return false
}

// Recover adopts, settles and releases the guards of the dead.
func (d *Domain) Recover(eye *Guard) {
	for at, r := range d.Shared.Records(d.Mem) {
		if id := r.owner.Load(); id != 0 && d.Peers.Gone(id) {
			if g := d.take(at, r, id); g != nil {
				g.settle(eye)
				g.Release()
			}
		}
	}
}

// Sweep frees what released guards were left with, if there may be any.
func (d *Domain) Sweep(force bool) {
	if d.Shared.leftovers.Load() != 0 {
		d.Shared.leftovers.Store(0)
	} else if !force {
		return
	}
	for at, r := range d.Shared.Records(d.Mem) {
		if r.leftover.Load() == 0 {
			continue
		}
		if g := d.take(at, r, 0); g != nil {
			g.Release()
		} else {
			d.Shared.leftovers.Store(1) // it is about to be released
		}
	}
}

func (g *Guard) settle(eye *Guard) {
	d := g.domain
	for _, intent := range g.intents() {
		value := intent.Load()
		if value == 0 {
			continue
		}
		block := value &^ offered
		switch state, _ := d.Heap.Lookup(block); {
		case state == heap.Owned(heap.Retired, g.at):
			if !g.lists(block) {
				g.push(block)
			}
		case intent == &g.fresh && state == heap.Owned(heap.Live, g.at):
			if value&offered == 0 {
				g.Discard()
			} else if !d.Linked(eye, block, true) {
				g.retire(block, state)
			}
		case intent == &g.leaving && state.Kind() == heap.Live:
			if !d.Linked(eye, block, false) {
				g.retire(block, state)
			}
		}
		g.done(intent)
	}
	if d.Adopted != nil {
		d.Adopted(g)
	}
}

func (r *Record) intents() [3]*Link { return [...]*Link{&r.fresh, &r.leaving, &r.freeing} }

func (g *Guard) lists(block shm.Offset) bool {
	for listed := range g.domain.retiredFrom(g.retired.Load()) {
		if listed == block {
			return true
		}
	}
	return false
}

// Backlog reports whether any block is retired and not yet freed.
func (d *Domain) Backlog() bool {
	for _, r := range d.Shared.Records(d.Mem) {
		if r.retired.Load() != 0 || r.leaving.Load() != 0 || r.freeing.Load() != 0 {
			return true
		}
	}
	return false
}

// Teardown frees the blocks of a domain that nobody can reach any more, and then
// hands its guards to by as retired blocks. After a death it can be begun again.
func (d *Domain) Teardown(by *Guard) {
	guards := map[shm.Offset]bool{}
	first, last := heap.AllPages, heap.Page(0)
	for at, r := range d.Shared.Records(d.Mem) {
		guards[at] = true
		if span := r.span.Load(); span != 0 {
			first, last = min(first, heap.Page(span>>32)), max(last, heap.Page(uint32(span)-1))
		}
		if fresh := r.fresh.Load(); fresh != 0 { // its owner may have died before widening the span
			first, last = min(first, d.Heap.PageOf(fresh)), max(last, d.Heap.PageOf(fresh))
		}
	}
	for b := range d.Heap.Blocks(first, last) {
		if b.State.Kind() != heap.Loose && guards[b.State.Guard()] {
			d.Heap.Free(b.At, b.State)
		}
	}
	for at, r := range d.Shared.Records(d.Mem) {
		if !by.Unlink(at, func() bool { return d.Shared.guards.CompareAndSwap(at, r.next.Load()) }) {
			fault.Corrupt("the guards of a removed object are still changing")
		}
	}
}

// Account tells an audit of each guard's intents and retired blocks, and returns
// a number that changes whenever a block changes hands.
func (d *Domain) Account(inFlight func(shm.Offset), retired func(block, guard shm.Offset)) (activity uint64) {
	for at, r := range d.Shared.Records(d.Mem) {
		for _, intent := range r.intents() {
			if block := intent.Load(); block != 0 {
				if r.owner.Load() == 0 && retired != nil {
					fault.Corrupt("the guard at %#x was released in the middle of a step", at)
				}
				activity += uint64(block) << 20
				inFlight(block &^ offered)
			}
		}
		activity += r.activity.Load()
		if retired != nil {
			for block := range d.retiredFrom(r.retired.Load()) {
				retired(block, at)
			}
		}
	}
	return activity
}
