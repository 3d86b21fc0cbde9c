package object

// What a compaction asks of the kinds, and how it reaches an open object.

import (
	"slices"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/segment/heap"
)

// Mover moves the blocks of one object.
type Mover interface {
	// CanMove reports whether a live block is of a sort that Evacuate moves. The block is not
	// protected, and the object may be gone, so the answer is a guess.
	CanMove(b heap.Block) bool
	// Evacuate moves the object's blocks off the evacuation's pages, and returns how many it has moved. blocks lay on
	// those pages a moment ago, and are not protected.
	Evacuate(g *offptr.Guard, from *heap.Evacuation, blocks []offptr.Ptr[offptr.Block]) (moved int)
}

// Tidier is a Mover whose blocks can hold room that deletions have left.
type Tidier interface {
	// IsUntidy is a hint that Tidy has work. The object may be gone.
	IsUntidy() bool
	// Tidy gets back the room in one slice of the object, as far as there is memory for copies. It reports whether
	// another slice follows. One goroutine calls it at a time.
	Tidy(g *offptr.Guard) (more bool)
}

// Evicter is a Mover that may delete the blocks that it has no room to move, when its own object needs an allocation.
type Evicter interface {
	// Evict deletes the entries in some blocks, which are not protected.
	Evict(g *offptr.Guard, blocks []offptr.Ptr[offptr.Block]) (evicted int)
}

// movable is an open object whose kind has a Mover.
type movable struct {
	name  string
	kind  Kind
	mover Mover
}

// candidate is a movable object as one compaction has found it.
type candidate struct {
	*movable
	attachment *Attachment
	object     *openObject
	awake      []openHandle
	guards     guardSet
	protected  map[blockPtr]bool // these blocks could be copied, but could not be freed
}

// candidateFor returns nil unless the object is open and its blocks can move. The caller holds Maintenance.mu.
func candidateFor(a *Attachment, o *openObject) *candidate {
	if o == nil || len(o.maintained) == 0 {
		return nil
	}
	if o.movable == nil {
		kind := o.entry.Kind()
		if kind == nil {
			fault.Corrupt("the open object at %#x has changed its kind", o.entry.At)
		}
		o.movable = &movable{o.entry.Name(), kind, kind.Mover(o.entry)}
	}
	if o.movable.mover == nil {
		return nil
	}
	return &candidate{movable: o.movable, attachment: a, object: o, awake: slices.Clone(o.awake)}
}

// readGuards fills in what canMove needs. The caller holds Maintenance.mu.
func (o *candidate) readGuards() {
	domain := o.object.maintained[0].domain()
	o.guards, o.protected = domain.GuardSet(), map[blockPtr]bool{}
	for block := range domain.Hazards() {
		o.protected[block] = true
	}
}

// canMove reports whether a block seems able to move. A retired block counts as movable, since it is about to be freed.
func (o *candidate) canMove(b heap.Block) bool {
	return b.State.Status() != heap.Orphaned && !o.protected[blockPtr(b.At)] && o.mover.CanMove(b)
}

// withGuard runs work with the guard of an idle context, or failing that with a new guard. It prefers to borrow,
// since a new guard for each of many objects would use up the reserve. Whatever goes wrong, damage included, is not
// the allocating call's error.
func (o *candidate) withGuard(work func(Mover, *offptr.Guard)) {
	o.object.whileOpen(func() {
		move := func(g *offptr.Guard) { work(o.mover, g) }
		for _, h := range o.awake {
			if h.lendGuard(move) {
				return
			}
		}
		o.withNewGuard(work)
	})
}

// withNewGuard opens an object once more, for another guard. It does not wait for a guard of the directory, since the
// calls that have those guards may be waiting for this compaction.
func (o *candidate) withNewGuard(work func(Mover, *offptr.Guard)) {
	d := o.attachment.Directory
	_ = d.guards.TryWith(func(directoryGuard *offptr.Guard) error {
		e, err := d.findOrCreate(directoryGuard, &Spec{Name: o.name, Kind: o.kind, MustExist: true})
		if err != nil || e.At != o.object.entry.At {
			return err
		}
		domain := e.Domain()
		if kind, ok := o.kind.(Adoptable); ok { // the guard's scans must see the blocks that the object pins
			domain.Hooks = kind.Hooks(e)
		}
		g := domain.Take()
		if g == nil {
			g, err = e.takeGuard(domain, directoryGuard, heap.PreferLow, o.effortForGuard())
		}
		if err != nil {
			return err
		}
		defer g.Release()
		if e.register() {
			work(o.mover, g)
		}
		return nil
	})
}

// effortForGuard spares the reserve, since a guard lasts as long as its object.
func (o *candidate) effortForGuard() offptr.Effort {
	if o.attachment.Segment.Heap.ReserveIsAmple() {
		return offptr.Reserve
	}
	return offptr.Try
}
