package offptr

import (
	"iter"
	"sync"

	"github.com/casement/casement/internal/segment/heap"
	"github.com/casement/casement/internal/segment/peer"
	"github.com/casement/casement/internal/shm"
)

// GuardList is a domain's header in the segment. The list only grows, until the
// whole object is torn down.
type GuardList struct {
	first Link[Record] // new guards are added here, by CAS
	// orphans is at least the number of the domain's orphans, and more only after a death or during a change.
	// Whoever makes an orphan adds one, and whoever frees an orphan subtracts one.
	orphans shm.Counter
}

// Newest returns the guard that was added last.
func (l *GuardList) Newest() Ptr[Record] { return l.first.Load() }

// All yields each guard with its place.
func (l *GuardList) All(mem shm.Memory) iter.Seq2[Ptr[Record], *Record] {
	return func(yield func(Ptr[Record], *Record) bool) {
		var cycle shm.CycleCheck
		for at := l.first.Load(); at != 0; {
			cycle.Visit(at.Offset())
			r := at.Deref(mem)
			if !yield(at, r) {
				return
			}
			at = r.next.Load()
		}
	}
}

// Env is what all the domains of an attachment share.
type Env struct {
	Mem   shm.Memory
	Heap  *heap.Heap
	Peers *peer.Registry
	// ReadOnly has guards that belong to no structure and protect blocks in any structure. They link and unlink
	// nothing, so inspection and recovery need no memory and leave no trace.
	ReadOnly *GuardPool
	Alloc    func(heap.Request, Effort, *Spending) (shm.Offset, error) // the Spending may be nil if the effort is Try
	// Patroller recovers the objects that nobody has open.
	Patroller Patroller

	guardsTaken uint64 // counted only under the scheduler
}

// Hooks is what a domain must know about its structure. Only Linked is required.
type Hooks struct {
	// Linked reports whether the structure leads to a block that a dead peer was about to link (isNew) or unlink. It
	// may say yes for a new block that has been unlinked since, because whoever unlinked the block retires it.
	Linked func(reader *Guard, block Ptr[Block], isNew bool) bool
	// Pinned appends the blocks that the structure itself keeps from being freed. It
	// runs after the guards are read. It also returns how many places for a pin it has read.
	Pinned func([]Ptr[Block]) (_ []Ptr[Block], places int)
	// Adopted finishes a dead owner's operation, whose hazards g still has.
	Adopted func(g *Guard)
	// Finalize runs, perhaps more than once, before a retired block is freed. If it reports that it is not done,
	// the block becomes an orphan.
	Finalize func(g *Guard, block Ptr[Block]) (isDone bool)
	// Recycles lets a guard use its retired blocks again: see spare.go. There must be no Finalize.
	Recycles bool
}

// Domain is one attachment's view of a structure's guards.
type Domain struct {
	*Env
	Hooks
	Guards  *GuardList
	Counter ElementCounter // nil unless the tallies count elements
	// IsVisit says that this attachment does not have the object open, so its guards keep nobody
	// from removing the object.
	IsVisit bool
	isPool  bool
}

// unusedGuards has the Go memory of guards that a pool has lent for one call.
var unusedGuards = sync.Pool{New: func() any { return new(Guard) }}

func (d *Domain) take(at Ptr[Record], r *Record, from peer.ID) *Guard {
	self := d.Peers.Self()
	if d.IsVisit {
		self |= visiting
	}
	if !r.owner.CompareAndSwap(from, self) {
		return nil
	}
	g := unusedGuards.Get().(*Guard)
	*g = Guard{Record: r, at: at, domain: d, stamp: d.firstStamp()}
	if !d.isPool {
		g.ofObject = d.objectRecordAt(at)
		g.Tally = &g.ofObject.tally
	}
	return g
}

func (d *Domain) objectRecordAt(guard Ptr[Record]) *objectRecord {
	return Ptr[objectRecord](guard).Deref(d.Mem)
}

// Take takes a guard that has no owner, or returns nil.
func (d *Domain) Take() *Guard {
	for at, r := range d.Guards.All(d.Mem) {
		if r.owner.Load() != 0 {
			continue
		}
		if g := d.take(at, r, 0); g != nil {
			return g
		}
	}
	return nil
}

// AddGuard gives the domain of an object one more guard. An object's guard is a block of the directory, so by, which
// allocates it, must be one of the directory's guards.
func (d *Domain) AddGuard(by *Guard, object Ptr[Block], zone heap.Zone, effort Effort) error {
	at, err := AllocIn[Record](by, zone, ObjectGuardSize, effort)
	if err != nil {
		return err
	}
	shm.Clear(d.Mem.Bytes(at.Offset(), ObjectGuardSize))
	r := at.Deref(d.Mem)
	r.object.StoreRelease(object)
	for {
		first := d.Guards.first.Load()
		r.next.StoreRelease(first)
		if by.Link(func() bool { return d.Guards.first.CompareAndSwap(first, at) }) {
			return nil
		}
	}
}
