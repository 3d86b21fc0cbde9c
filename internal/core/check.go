package core

import (
	"cmp"
	"errors"
	"fmt"
	"iter"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/hazard"
	"github.com/casement/casement/internal/heap"
	"github.com/casement/casement/internal/names"
	"github.com/casement/casement/internal/shm"
)

// Auditor claims the blocks of an object, and reports whether it knew the kind.
type Auditor func(a *Audit, e names.Entry, eye *hazard.Guard) bool

// Check verifies that every block is accounted for once.
//
// It reads a moving segment, so it believes a finding only if no block changed
// hands and no page changed shape meanwhile, twice in a row. A block that an
// intent names is in the middle of a step, and is excused.
func (s *Segment) Check(auditor Auditor) error {
	const attempts = 6 // the ticks of other peers can spoil a few
	if err := s.Recover(); errors.Is(err, fault.ErrClosed) {
		return err
	}
	return s.Do(func() error {
		last := ""
		for range attempts {
			a := &Audit{s: s, inFlight: map[shm.Offset]bool{}, seen: map[heap.Page]*pageBits{}, objects: map[shm.Offset]*audited{}}
			before := s.activity(func(block shm.Offset) { a.inFlight[block] = true })
			finding := s.Do(func() error { return a.run(auditor) })
			switch {
			case s.activity(func(shm.Offset) {}) != before:
				last = ""
			case finding == nil || finding.Error() == last:
				return finding
			default:
				last = finding.Error()
			}
		}
		return fmt.Errorf("%w: it kept changing during the check", fault.ErrBusy)
	})
}

func (s *Segment) activity(inFlight func(shm.Offset)) (sum uint64) {
	account := func(e names.Entry) { sum += e.Domain().Account(inFlight, nil) }
	_ = s.Do(func() error { // damage stops the count at the same place each time
		sum = s.env.Heap.Generation() + s.Deaths() + s.dir.Account(inFlight, nil)
		return s.each(func(e names.Entry, _ *hazard.Guard) { account(e) }, account)
	})
	return sum
}

// Audit is one attempt to account for every block.
type Audit struct {
	s        *Segment
	failure  error // why it is incomplete
	inFlight map[shm.Offset]bool
	seen     map[heap.Page]*pageBits
	objects  map[shm.Offset]*audited
	guards   map[shm.Offset]bool // of the object being audited
}

type pageBits [heap.PageSize / 16 / 64]uint64

type audited struct {
	label    string
	complete bool // all its blocks have been claimed
}

// mark notes a block, and reports whether that had been done already.
func (a *Audit) mark(block shm.Offset) bool {
	page := a.s.env.Heap.PageOf(block)
	if a.seen[page] == nil {
		a.seen[page] = new(pageBits)
	}
	i := block % heap.PageSize / 16
	word, bit := &a.seen[page][i/64], uint64(1)<<(i%64)
	was := *word&bit != 0
	*word |= bit
	return was
}

// Claim says that the object being audited links a block of at least this size.
func (a *Audit) Claim(block, size shm.Offset) {
	state, room := a.s.env.Heap.Lookup(block)
	switch {
	case a.inFlight[block]:
		a.mark(block)
	case state.Kind() != heap.Live || !a.guards[state.Guard()]:
		fault.Corrupt("it links %#x, which is not one of its live blocks (state %#x)", block, state)
	case size > room:
		fault.Corrupt("the block at %#x has %d bytes and claims %d", block, room, size)
	case a.mark(block):
		fault.Corrupt("it links the block at %#x twice", block)
	}
}

// InUse reports whether a block, linked or retired, is the object's.
func (a *Audit) InUse(block shm.Offset) bool {
	state, _ := a.s.env.Heap.Lookup(block)
	return a.guards[state.Guard()]
}

// Live yields the live blocks of the object being audited, each protected, and
// none that its maker is still filling in.
func (a *Audit) Live() iter.Seq[shm.Offset] {
	return func(yield func(shm.Offset) bool) {
		env := &a.s.env
		err := a.s.Look(func(eye *hazard.Guard) error {
			for b := range env.Heap.Blocks(0, heap.AllPages) {
				if b.State.Kind() != heap.Live || !a.guards[b.State.Guard()] {
					continue
				}
				eye.Set(0, b.At)
				state, _ := env.Heap.Lookup(b.At)
				if state == b.State && shm.At[hazard.Record](env.Mem, state.Guard()).Fresh() != b.At && !yield(b.At) {
					break
				}
			}
			return nil
		})
		a.failure = cmp.Or(a.failure, err)
	}
}

func (a *Audit) begin(d *hazard.Domain) {
	a.guards = map[shm.Offset]bool{}
	for at := range d.Shared.Records(d.Mem) {
		a.guards[at] = true
	}
	d.Account(func(shm.Offset) {}, func(block, guard shm.Offset) {
		state, _ := d.Heap.Lookup(block)
		if twice := a.mark(block); !a.inFlight[block] && (twice || state != heap.Owned(heap.Retired, guard)) {
			fault.Corrupt("the retired list of the guard at %#x holds %#x, whose state is %#x", guard, block, state)
		}
	})
}

func (a *Audit) run(auditor Auditor) error {
	s := a.s
	s.env.Heap.Check()
	a.begin(&s.dir.Domain)
	writers := a.guards
	open := s.auditors()
	list := func(e names.Entry) *audited {
		o := &audited{label: fmt.Sprintf("%s %q", e.Kind(), e.Name())}
		a.guards, a.objects[e.At] = writers, o
		a.Claim(e.At, e.Body(e.BodySize())-e.At+e.BodySize())
		for at := range e.Domain().Shared.Records(s.env.Mem) {
			a.Claim(at, hazard.RecordSize)
		}
		return o
	}
	var finding error
	err := s.each(func(e names.Entry, eye *hazard.Guard) {
		o := list(e)
		if err := fault.Try(func() {
			a.begin(e.Domain())
			if o.complete = auditor(a, e, eye); open[e.At] != nil {
				open[e.At](a, eye)
				o.complete = true
			}
		}); err != nil && finding == nil {
			finding = fmt.Errorf("%s: %w", o.label, err)
		}
	}, func(e names.Entry) { list(e) })
	if err = cmp.Or(err, finding, a.failure); err != nil {
		return err
	}
	for b := range s.env.Heap.Blocks(0, heap.AllPages) {
		if b.State != heap.User && !a.mark(b.At) && !a.inFlight[b.At] {
			a.explain(b, writers)
		}
	}
	return nil
}

func (s *Segment) auditors() map[shm.Offset]func(*Audit, *hazard.Guard) {
	s.upkeep.Lock()
	defer s.upkeep.Unlock()
	open := map[shm.Offset]func(*Audit, *hazard.Guard){}
	for _, o := range s.objects {
		open[o.entry.At] = o.audit
	}
	return open
}

// explain accepts an unclaimed block only if its object was not audited in full.
func (a *Audit) explain(b heap.Block, writers map[shm.Offset]bool) {
	guard := b.At // a block of the directory's can only be a guard of a removed object
	if !writers[b.State.Guard()] {
		guard = b.State.Guard()
	}
	var entry shm.Offset
	if state, _ := a.s.env.Heap.Lookup(guard); writers[state.Guard()] && b.State.Kind() != heap.Loose {
		entry = a.s.dir.GuardOf(guard)
	}
	state, _ := a.s.env.Heap.Lookup(entry)
	switch o := a.objects[entry]; {
	case o != nil && (o.complete || guard == b.At):
		fault.Corrupt("%s has lost the %d bytes at %#x", o.label, b.Size, b.At)
	case o == nil && state.Kind() != heap.Retired && !a.inFlight[entry]:
		fault.Corrupt("the %d bytes at %#x belong to nothing (state %#x)", b.Size, b.At, b.State)
	}
}
