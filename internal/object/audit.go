package object

import (
	"cmp"
	"fmt"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/offptr/chain"
	"github.com/casement/casement/internal/segment/heap"
	"github.com/casement/casement/internal/shm"
)

type (
	blockPtr = offptr.Ptr[offptr.Block]
	entryPtr = offptr.Ptr[chain.Header]
	guardSet = map[offptr.Ptr[offptr.Record]]bool
)

// Audit is one attempt to account for every block.
type Audit struct {
	attachment *Attachment
	heap       *heap.Heap

	inFlight  map[blockPtr]bool // named by an intent: in the middle of a step, and so excused
	accounted map[heap.Page]*pageBits
	objects   map[entryPtr]*auditedObject

	directoryGuards guardSet
	guards          guardSet       // the guards of the domain being audited
	tallied         *offptr.Domain // that domain, if it is an object's
	linked          offptr.Totals  // the weight of its linked blocks so far
	hasUnweighed    bool           // a linked block is in flight, if only by another object's intent that is yet to be cleared
	wrongTally      error          // the first object whose tallies are not its blocks' weight
	failure         error          // why a structure could not be audited, other than damage

	isListing bool // the audit verifies nothing of the heap, and only lists the linked blocks
	listed    []blockPtr
}

// pageBits has a bit for each place in a page at which a block can begin.
type pageBits [heap.PageSize / 16 / 64]uint64

type auditedObject struct {
	label    string
	complete bool // the audit has seen all the blocks that it links
}

func newAudit(a *Attachment) *Audit {
	return &Audit{
		attachment: a, heap: a.Segment.Heap,
		inFlight: map[blockPtr]bool{}, accounted: map[heap.Page]*pageBits{}, objects: map[entryPtr]*auditedObject{},
	}
}

// account notes a block, and reports whether the block had been noted already.
func (a *Audit) account(block blockPtr) (twice bool) {
	page := a.heap.PageOf(block.Offset())
	if a.accounted[page] == nil {
		a.accounted[page] = new(pageBits)
	}
	i := block % heap.PageSize / 16
	word, bit := &a.accounted[page][i/64], uint64(1)<<(i%64)
	twice = *word&bit != 0
	*word |= bit
	return twice
}

// NoteLinked says that the object being audited links a block of at least this size.
func (a *Audit) NoteLinked(block offptr.Ptr[offptr.Block], size shm.Size) {
	if a.isListing {
		a.listed = append(a.listed, block)
		return
	}
	state, room := a.heap.Lookup(block.Offset())
	twice := a.account(block)
	switch {
	case a.inFlight[block]:
		a.hasUnweighed = true
	case state.Status() != heap.Live || !a.guards[offptr.GuardOf(state)]:
		fault.Corrupt("it links %#x, which is not one of its live blocks (state %#x)", block, state)
	case size > room:
		fault.Corrupt("the block at %#x has %d bytes and claims %d", block, room, size)
	case twice:
		fault.Corrupt("it links the block at %#x twice", block)
	case a.tallied != nil:
		a.linked = a.linked.Plus(a.tallied.Weigh(block))
	}
}

// InUse reports whether a block, linked or retired, is the object's.
func (a *Audit) InUse(block offptr.Ptr[offptr.Block]) bool {
	state, _ := a.heap.Lookup(block.Offset())
	return a.guards[offptr.GuardOf(state)]
}

// Fail makes the audit end with an error, once the other objects have been audited.
func (a *Audit) Fail(err error) { a.failure = cmp.Or(a.failure, err) }

func (a *Audit) run() error {
	directory := a.attachment.Directory
	a.heap.Check()
	a.beginDomain(&directory.guards.Domain)
	a.directoryGuards = a.guards

	auditors := a.attachment.Maintenance.auditors()
	var finding error
	err := directory.each(func(e Entry, reader *offptr.Guard) {
		o := a.noteEntry(e)
		damage := fault.Try(func() { o.complete = a.auditContents(e, reader, auditors[e.At]) })
		if damage != nil && finding == nil {
			finding = fmt.Errorf("%s: %w", o.label, damage)
		}
	}, func(e Entry) { a.noteEntry(e) })
	if err := cmp.Or(err, finding, a.failure); err != nil {
		return err
	}

	for b := range a.heap.AllBlocks() {
		block := blockPtr(b.At)
		if b.State != heap.LooseState && !a.account(block) && !a.inFlight[block] {
			a.explainUnlinked(b)
		}
	}
	return a.wrongTally
}

// beginDomain makes d the domain being audited, and accounts for its retired blocks.
func (a *Audit) beginDomain(d *offptr.Domain) {
	a.guards = d.GuardSet()
	for block, guard := range d.Retired() {
		state, _ := a.heap.Lookup(block.Offset())
		twice := a.account(block)
		if !a.inFlight[block] && (twice || state != heap.GuardedState(heap.Retired, guard.Offset())) {
			fault.Corrupt("the retired list of the guard at %#x holds %#x, whose state is %#x", guard, block, state)
		}
	}
}

// noteEntry notes an object's entry and guards as linked by the directory.
func (a *Audit) noteEntry(e Entry) *auditedObject {
	o := &auditedObject{label: fmt.Sprintf("%s %q", e.KindName(), e.Name())}
	a.objects[e.At] = o
	a.guards = a.directoryGuards
	a.NoteLinked(e.At.Block(), e.size())
	for guard := range e.header.guards.All(e.Env().Mem) {
		a.NoteLinked(guard.Block(), offptr.ObjectGuardSize)
	}
	return o
}

// auditContents has an object's linked blocks noted: by its kind, and by the hook of any handle that
// has the object open here.
func (a *Audit) auditContents(e Entry, reader *offptr.Guard, hook func(*Audit, *offptr.Guard)) (complete bool) {
	d := e.Domain()
	a.beginDomain(d)
	a.tallied, a.linked, a.hasUnweighed = d, offptr.Totals{}, false
	defer func() { a.tallied = nil }()
	if kind := e.Kind(); kind != nil {
		complete = kind.Audit(a, e, reader)
	}
	if hook != nil {
		hook(a, reader)
		complete = true
	}
	if complete {
		a.compareTally(e)
	}
	return complete
}

// compareTally compares the tallies with the linked blocks, unless some guard is in the middle of a step. A difference
// is reported last, since a lost block would explain it.
func (a *Audit) compareTally(e Entry) {
	atRest := !a.hasUnweighed
	a.tallied.Activity(func(blockPtr) { atRest = false })
	sum, _ := a.tallied.Sum()
	if atRest && sum != a.linked && a.wrongTally == nil {
		a.wrongTally = fmt.Errorf("%s: %w", a.objects[e.At].label, fault.Damage(fmt.Sprintf(
			"it links %d bytes with %d elements, and its guards have tallied %d with %d",
			a.linked.Bytes, a.linked.Elements, sum.Bytes, sum.Elements)))
	}
}

// explainUnlinked accepts a block that nothing links only if the block is an orphan, or its object could not be audited
// in full, or its object has been removed and is yet to be torn down.
func (a *Audit) explainUnlinked(b heap.Block) {
	// Of the directory's blocks, only a removed object's guard can rightly be unlinked.
	isGuard := a.directoryGuards[offptr.GuardOf(b.State)]
	isOrphan := b.State.Status() == heap.Orphaned
	if isGuard && isOrphan {
		return
	}
	guard := offptr.GuardOf(b.State).Block()
	if isGuard {
		guard = blockPtr(b.At)
	}
	var entry entryPtr
	guardState, _ := a.heap.Lookup(guard.Offset())
	if a.directoryGuards[offptr.GuardOf(guardState)] && b.State.Status() != heap.Loose {
		entry = a.attachment.Directory.objectOfGuard(guard)
	}
	entryState, _ := a.heap.Lookup(entry.Offset())
	switch o := a.objects[entry]; {
	case o != nil && !isOrphan && (o.complete || isGuard):
		fault.Corrupt("%s has lost the %d bytes at %#x", o.label, b.Size, b.At)
	case o == nil && entryState.Status() < heap.Retired && !a.inFlight[entry.Block()]:
		fault.Corrupt("the %d bytes at %#x belong to nothing (state %#x)", b.Size, b.At, b.State)
	}
}
