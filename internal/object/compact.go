package object

// Compaction makes room for an allocation by moving blocks off some pages: heap.Survey plans
// which, and each kind moves its own. It takes no lock that another process could need, and
// each move is one of the structure's ordinary atomic steps, made through a guard that no call
// is using. So a compactor that dies or stops is, to the others, like any writer.
//
// It moves only the objects that are open in this attachment. To move another it would have
// to open it, and then that object could not be removed.

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/segment/heap"
	"github.com/casement/casement/internal/shm"
)

// Mover moves the blocks of one object.
type Mover interface {
	// CanMove reports whether a live block is of a sort that Evacuate moves. The block is not
	// protected, and the object may be gone, so the answer is a guess.
	CanMove(b heap.Block) bool
	// Evacuate moves the object's blocks off the evacuation's pages, and returns their number. It is
	// told which lay there a moment ago. Those are not protected.
	Evacuate(g *offptr.Guard, from *heap.Evacuation, blocks []offptr.Ptr[offptr.Block]) (moved int)
}

// Tidier is a Mover whose blocks can hold room that deletions have left.
type Tidier interface {
	// IsUntidy is a hint that Tidy has work. The object may be gone.
	IsUntidy() bool
	// Tidy gets that room back, as far as there is memory for copies.
	Tidy(g *offptr.Guard)
}

// OccasionalMover is a Mover that often has nothing to move. A compaction then need not survey the heap for it.
type OccasionalMover interface {
	// HasBlocks is a hint.
	HasBlocks() bool
}

// Compactor is an attachment's compaction.
type Compactor struct {
	attachment *Attachment
	sinceCheck atomic.Uint64 // the pages allocated in runs since keepSpareRow last looked

	mu                   sync.Mutex // held while it runs, and guards the rest
	forRoom, forSpareRow rateLimit
}

// rateLimit keeps compactions that gain little to about a tenth of the time.
type rateLimit struct {
	paidUntil time.Time     // when the time that they have taken will have been made up
	burst     time.Duration // how far ahead that may be
	slack     heap.Page     // the heap's, at its least since the last one
}

// allows forgives the earlier compactions once much has been freed. The next may gain little too, if it ends when it has tidied.
func (l *rateLimit) allows(h *heap.Heap) bool {
	if shm.Simulated {
		return true
	}
	slack := h.Slack()
	l.slack = min(l.slack, slack)
	if slack > l.slack+h.PageCount/128 {
		l.paidUntil = time.Time{}
	}
	return time.Until(l.paidUntil) <= l.burst
}

func (l *rateLimit) charge(h *heap.Heap, start time.Time, gain heap.Page) {
	const share, inBurst = 10, 4
	l.slack = h.Slack()
	if gain > h.PageCount/128 { // the allocations that this makes room for pay for it
		l.paidUntil = time.Time{}
		return
	}
	cost := share * time.Since(start)
	l.burst = inBurst * cost
	l.paidUntil = time.Now().Add(min(max(time.Until(l.paidUntil), 0)+cost, l.burst+cost))
}

// planner chooses the pages to empty: up to most, unless one row is longer.
type planner func(s *heap.Survey, most heap.Page) *heap.Evacuation

// makeRoom compacts until done, which wants a row of n pages, reports true. If the caller has
// paid for that, it is not held to the rate limit.
func (c *Compactor) makeRoom(n heap.Page, isPaid bool, done func() bool) {
	limit := &c.forRoom
	if isPaid {
		limit = new(rateLimit)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.compact(limit, done, func(s *heap.Survey, most heap.Page) *heap.Evacuation {
		slabs := s.SparseSlabs(most)
		if n == 1 || slabs.Gain > most/8 { // which moves less for its gain
			return slabs
		}
		if rows := s.Rows(n, most); rows.Gain > 0 {
			return rows
		}
		return slabs
	})
}

// emptySparseSlabs makes one round for a caller that has paid for it. If that ended with the first block
// that it could find, the caller would have to free as much again before the next.
func (c *Compactor) emptySparseSlabs() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.round((*heap.Survey).SparseSlabs, c.attachment.Segment.Heap.PageCount/8)
}

// compact makes rounds until done reports true, or nothing more can be gained. The caller holds the lock.
func (c *Compactor) compact(limit *rateLimit, done func() bool, plan planner) {
	h := c.attachment.Segment.Heap
	if done() || !limit.allows(h) { // another goroutine may have made room while we waited
		return
	}
	start, gain := time.Now(), heap.Page(0)
	defer func() { limit.charge(h, start, gain) }()
	c.attachment.Maintenance.shrinkAll()
	c.tidy()
	// A round moves about an eighth of the heap at most, so that no one call does it all.
	const rounds = 16
	for i := 0; !done() && i < rounds; i++ {
		gained := c.round(plan, h.PageCount/8)
		if gained == 0 {
			return
		}
		gain += gained
		c.tidy() // whose copies may have been waiting for a page
	}
}

// tidy also reaches an object whose only context is that of the allocating call, which shrinkAll does not.
func (c *Compactor) tidy() {
	for _, o := range c.attachment.Maintenance.movables().inOrder {
		if t, ok := o.mover.(Tidier); ok && t.IsUntidy() {
			c.withGuard(o, func(m Mover, g *offptr.Guard) { m.(Tidier).Tidy(g) })
		}
	}
}

// keepSpareRow precedes the allocation of a run. Now and then it looks whether the heap's
// last long row is being used up while much else is free, and if so makes another.
func (c *Compactor) keepSpareRow(size shm.Size) {
	h := c.attachment.Segment.Heap
	if c.sinceCheck.Add(uint64(heap.PagesFor(size))) <= uint64(h.PageCount/128) {
		return
	}
	c.sinceCheck.Store(0)
	if h.LacksSpareRow() && c.mu.TryLock() { // the caller may be a compaction itself
		defer c.mu.Unlock()
		c.compact(&c.forSpareRow, func() bool { return !h.LacksSpareRow() }, (*heap.Survey).SpareRows)
	}
}

// round makes a plan and carries it out. It returns the plan's gain, or zero if nothing has moved.
func (c *Compactor) round(plan planner, most heap.Page) heap.Page {
	objects := c.attachment.Maintenance.movables()
	if len(objects.byGuard) == 0 {
		return 0
	}
	evacuation := plan(c.attachment.Segment.Heap.Survey(objects.canMove), most)
	defer evacuation.End()
	moved := 0
	for _, o := range objects.in(evacuation) {
		c.withGuard(o, func(m Mover, g *offptr.Guard) { moved += m.Evacuate(g, evacuation, o.blocks) })
	}
	if moved == 0 {
		return 0
	}
	return evacuation.Gain
}

// withGuard borrows the guard of an idle context, if there is one: a new guard for each of many
// objects would use up the reserve. Whatever goes wrong, damage included, is not the allocating
// call's error.
func (c *Compactor) withGuard(o *candidate, work func(Mover, *offptr.Guard)) {
	o.object.whileOpen(func() {
		move := func(g *offptr.Guard) { work(o.mover, g) }
		for _, h := range o.awake {
			if h.lendGuard(move) {
				return
			}
		}
		c.withNewGuard(o, work)
	})
}

// withNewGuard opens an object once more, for another guard. It does not wait for one of
// the directory's, since the calls that have those may be waiting for this compaction.
func (c *Compactor) withNewGuard(o *candidate, work func(Mover, *offptr.Guard)) {
	d, effort := c.attachment.Directory, offptr.Try
	if c.attachment.Segment.Heap.ReserveIsAmple() { // a guard lasts as long as its object
		effort = offptr.Reserve
	}
	_ = d.guards.TryWith(func(directoryGuard *offptr.Guard) error {
		e, err := d.findOrCreate(directoryGuard, &Spec{Name: o.name, Kind: o.kind, MustExist: true})
		if err != nil {
			return err
		}
		domain := e.Domain()
		if kind, ok := o.kind.(Adoptable); ok { // the guard's scans must see the blocks that the object pins
			domain.Hooks = kind.Hooks(e)
		}
		g, err := e.takeGuard(domain, directoryGuard, effort)
		if err != nil {
			return err
		}
		defer g.Release()
		if e.register() {
			work(o.kind.Mover(e), g)
		}
		return nil
	})
}

// movable is an open object whose kind has a Mover.
type movable struct {
	name  string
	kind  Kind
	mover Mover
}

// candidate is a movable object as one round has found it.
type candidate struct {
	*movable
	object *openObject
	awake  []openHandle
	blocks []blockPtr // that are to move
}

// movables is what a survey must know of the open objects.
type movables struct {
	inOrder   []*candidate
	byGuard   map[offptr.Ptr[offptr.Record]]*candidate
	protected map[blockPtr]bool // these would move, but could not be freed
}

func (m *movables) add(o *openObject) {
	e := o.entry
	if o.movable == nil {
		kind := e.Kind()
		if kind == nil {
			fault.Corrupt("the open object at %#x has changed its kind", e.At)
		}
		o.movable = &movable{e.Name(), kind, kind.Mover(e)}
	}
	if m, ok := o.movable.mover.(OccasionalMover); o.movable.mover == nil || ok && !m.HasBlocks() {
		return
	}
	found := &candidate{movable: o.movable, object: o, awake: slices.Clone(o.awake)}
	m.inOrder = append(m.inOrder, found)
	for guard := range e.Domain().GuardSet() {
		m.byGuard[guard] = found
	}
	for block := range e.Domain().Hazards() {
		m.protected[block] = true
	}
}

// canMove takes a retired block for movable, since it is about to go.
func (m *movables) canMove(b heap.Block) bool {
	o := m.byGuard[offptr.GuardOf(b.State)]
	return o != nil && !m.protected[blockPtr(b.At)] && o.mover.CanMove(b)
}

// in returns the objects that have blocks to move, and lists those.
func (m *movables) in(e *heap.Evacuation) (objects []*candidate) {
	for b := range e.Blocks() {
		o := m.byGuard[offptr.GuardOf(b.State)]
		if o == nil {
			continue
		}
		if len(o.blocks) == 0 {
			objects = append(objects, o)
		}
		o.blocks = append(o.blocks, blockPtr(b.At))
	}
	return objects
}

// Trim compacts the sparse slabs, and gives the free pages back to the system.
func (a *Attachment) Trim() error {
	if err := a.Maintenance.run(lowMemory); errors.Is(err, fault.ErrClosed) {
		return err
	}
	return a.Segment.Do(func() error {
		c, h := &a.Compactor, a.Segment.Heap
		c.mu.Lock()
		defer c.mu.Unlock()
		a.Maintenance.shrinkAll()
		const rounds = 4 // a move may need two blocks, and so fail until others have freed a page
		for range rounds {
			if c.round((*heap.Survey).SparseSlabs, h.PageCount) == 0 {
				break
			}
		}
		return h.Trim()
	})
}
