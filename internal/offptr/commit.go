package offptr

// A commit changes several words in one step. It is a multi-word CAS (Harris, Fraser and Pratt) in which only the owner
// stages words, so that no other peer needs the right to finish the owner's work.
//
// The owner lists in a record the words, the blocks that the commit links (fresh), and the blocks that it unlinks
// (stale). It stages each word by a CAS, from its old value to a value that names the record. It also stages, with no
// change, the words that it only depends on. The commit takes effect at the CAS of the status from undecided to
// committed. Then the owner resolves each word: to its new value, or after an abort to its old value.
//
//	          stage                 committed
//	old -----------------> staged --------------> new
//	 ^                       |
//	 '-----------------------' aborted
//
// Invariant: a staged word stands for its new value if the status is committed, and for its old value otherwise. So a
// reader takes that value, and never waits. A writer waits a moment for the decision, aborts the commit if no decision
// comes, and resolves the word (settle.go). A stage is thus a lock that anybody can break: a commit is
// obstruction-free, and a stopped owner holds writers up for longestPatience at most.
//
// A record is a block, so a hazard on it keeps its staged values from recurring. The record is retired only when every
// word has been resolved. Until its next scan the owner uses a retired record again, where it lies, unless another call
// has marked the record as met. The owner's hazards, or the record's pins, protect the blocks in which the words lie. A
// commit of several objects has a record in each object, and one status: see joint.go.
//
// Only the owner, or its adopter, frees the fresh blocks and retires the stale blocks. What the adopter
// does if the owner dies after:
//
//	listing the record or a block   It aborts, and frees the fresh blocks, which nobody has seen.
//	staging a word                  The same, once it has resolved each word.
//	the CAS of the status           It resolves the words, sets the tally, and retires the stale blocks.
//	any later write                 The same, since each write can be repeated.

import (
	"errors"
	"time"
	"unsafe"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/segment/heap"
	"github.com/casement/casement/internal/shm"
)

// Why a structure may fail to stage its changes. These never reach a user.
var (
	ErrAborted  = errors.New("the commit must begin again")
	ErrOutgrown = errors.New("the commit must begin again, with a larger record")
	ErrChanged  = errors.New("what was read for the commit has changed")
)

// MustBeginAgain reports whether an error only asks for another attempt at the commit.
func MustBeginAgain(err error) bool { return errors.Is(err, ErrAborted) || errors.Is(err, ErrOutgrown) }

// Room is how many words and blocks a commit's record can list. The record can also pin a block for each word.
type Room struct{ Words, Blocks int }

// Plus returns the sum.
func (r Room) Plus(s Room) Room { return Room{r.Words + s.Words, r.Blocks + s.Blocks} }

// RecordSize returns the size of a record with this room.
func (r Room) RecordSize() shm.Size {
	return shm.SizeOf[commitRecord]() + shm.Size(r.Words)*(shm.SizeOf[place]()+shm.WordSize) + shm.Size(r.Blocks)*shm.WordSize
}

// Commit is the commit that a guard is making. It ends with End, or with the guard's Finish.
type Commit struct {
	commitView
	guard                 *Guard
	staged, pinned, named int    // how many places, pins and changes are in use
	effect                Totals // on the tally, except for the fresh blocks' elements
	keys                  int64  // the effect on the tally's count of keys
	isPinned              map[Ptr[Block]]bool
	size                  shm.Size // of the record's block
	isRetired             bool     // the record is on the guard's retired list, and no scan has given it away
}

// BeginCommit begins a commit. failures is the number of earlier attempts that have failed.
func (g *Guard) BeginCommit(source Source, room Room, failures int) (*Commit, error) {
	c := &g.commit
	c.guard = g
	if !c.reuseRecord(room) {
		if err := c.allocRecord(source, room); err != nil {
			return nil, err
		}
	}
	c.record.patience.StoreRelease(nanoseconds(patienceFor(room, failures)))
	c.record.room.StoreRelease(packRoom(room))
	g.ofObject.commit.StoreRelease(c.at)
	if !c.isRetired {
		g.forgetAllocated(g.indexOf(c.at.Block()))
	}
	g.RenewPatience()
	return c, nil
}

func (c *Commit) allocRecord(source Source, room Room) error {
	g, size := c.guard, room.RecordSize()
	c.isRetired = false
	source.isBrief = true
	block, err := g.AllocAtLeast(source, size, heap.PageSize/2) // a record is soon freed, and a full segment seldom has a free page for a new slab
	if err != nil {
		return err
	}
	shm.Clear(g.domain.Mem.Bytes(block.Offset(), size))
	c.size = g.allocated[g.indexOf(block)].size
	c.lay(g.domain.Env, Ptr[commitRecord](block), room)
	return nil
}

// reuseRecord takes the last commit's record, unless another call has met it. A call that marks the record from now on
// then finds that no word names the record, or that a word of this commit does.
func (c *Commit) reuseRecord(room Room) (ok bool) {
	const kept = shm.Size(unsafe.Offsetof(commitRecord{}.status))
	size := room.RecordSize()
	if !c.isRetired || size > c.size {
		return false
	}
	record := c.at.Deref(c.env.Mem)
	if record.isMet.Load() != 0 {
		return false
	}
	shm.Clear(c.env.Mem.Bytes(c.at.Offset().Plus(kept), size-kept))
	c.record = record
	if room != c.Room() {
		c.lay(c.env, c.at, room)
	}
	return true
}

// patienceFor returns how long other writers are to wait for a commit. The time doubles with each failed attempt.
func patienceFor(room Room, failures int) time.Duration {
	const perWord = time.Microsecond
	return min((firstPatience+time.Duration(room.Words)*perWord)<<min(failures, 16), longestPatience)
}

// Guard returns the guard that is making the commit.
func (c *Commit) Guard() *Guard { return c.guard }

// HasRoom reports whether the record can list so much more.
func (c *Commit) HasRoom(more Room) bool {
	return max(c.staged, c.pinned)+more.Words <= len(c.places) && c.named+more.Blocks <= len(c.changes)
}

// Room returns how much the record can list in all.
func (c *Commit) Room() Room { return Room{len(c.places), len(c.changes)} }

// Alloc allocates a block, not zeroed, that the commit links.
func (c *Commit) Alloc(source Source, size shm.Size) (Ptr[Block], error) {
	block, err := c.guard.AllocFrom(source, size)
	if err == nil {
		c.Link(block)
	}
	return block, err
}

// Link says that the commit links a block which the guard has allocated, and takes that block over.
func (c *Commit) Link(block Ptr[Block]) {
	i := c.guard.indexOf(block)
	c.effect.Bytes += int64(c.guard.allocated[i].size)
	c.name(blockChange(block) | fresh)
	c.guard.forgetAllocated(i)
}

// Unlink says that the commit unlinks a block, which the caller protects.
func (c *Commit) Unlink(block Ptr[Block]) {
	c.effect = c.effect.minus(c.guard.domain.Weigh(block))
	c.name(blockChange(block))
}

func (c *Commit) name(change blockChange) {
	c.changes[c.named].StoreRelease(change)
	c.named++
}

// AddKeys changes the tally's count of keys, should the commit take effect.
func (c *Commit) AddKeys(delta int) { c.keys += int64(delta) }

// Pin keeps a block that the caller protects from being freed, until the commit ends.
func (c *Commit) Pin(block Ptr[Block]) {
	const few = 8 // pins, which a scan may as well read twice
	if block == 0 || c.pinned > 0 && c.pins[c.pinned-1].Load() == block || c.isPinned[block] {
		return
	}
	if c.pinned == few {
		c.isPinned = map[Ptr[Block]]bool{}
	}
	if c.pinned >= few {
		c.isPinned[block] = true
	}
	c.pins[c.pinned].StoreRelease(block)
	c.pinned++
}

// Stage stages a word that is to change from old to new. It fails if the word has another value, or if this commit is
// aborted while it waits for another commit. The block that holds the word must stay protected or pinned until the
// commit ends. A word whose value is to stay may be staged twice.
func Stage[T ~uint64](c *Commit, word *shm.Word[T], old, new T) bool {
	return c.stage(asCounter(word), uint64(old), uint64(old), uint64(new))
}

// StageForGood is Stage for a word that cannot go back to its old value: an abort gives it the value ifAborted.
func StageForGood[T ~uint64](c *Commit, word *shm.Word[T], old, ifAborted, new T) bool {
	return c.stage(asCounter(word), uint64(old), uint64(ifAborted), uint64(new))
}

func (c *Commit) stage(word *shm.Counter, old, ifAborted, new uint64) bool {
	for {
		switch seen := word.Load(); {
		case seen == old:
			p := &c.places[c.staged]
			p.old.StoreRelease(ifAborted)
			p.new.StoreRelease(new)
			p.at.StoreRelease(c.env.Mem.OffsetOf(unsafe.Pointer(word)))
			if word.CompareAndSwap(old, stagedValue(c.at, c.staged)) {
				c.staged++
				return true
			}
		case !IsStaged(seen):
			return false
		case c.names(seen):
			return c.placeOf(seen).old.Load() == old && old == new
		case !c.guard.settleOnce(word, seen):
			return false
		}
	}
}

// Restage changes what a word that the commit has staged is to become. It fails if the commit has been aborted.
func Restage[T ~uint64](c *Commit, word *shm.Word[T], new T) bool {
	seen := uint64(word.Load())
	if !IsStaged(seen) || !c.names(seen) {
		return false
	}
	c.placeOf(seen).new.StoreRelease(uint64(new))
	return true
}

// names reports whether a staged value is the commit's own.
func (c *Commit) names(staged uint64) bool { return c.record != nil && recordOf(staged) == c.at }

// IsAborted reports whether another call has aborted the commit. If not, each word that the commit has staged still
// stands for its old value.
func (c *Commit) IsAborted() bool { return c.outcome() == aborted }

// Decide makes the commit take effect, unless another call has aborted it, and ends it. The fresh
// blocks must be filled in.
func (c *Commit) Decide() (isCommitted bool) {
	isCommitted = c.takeEffect()
	c.End()
	return isCommitted
}

func (c *Commit) takeEffect() (isCommitted bool) {
	c.recordTotals()
	return c.record.status.CompareAndSwap(undecided, committed)
}

func (c *Commit) recordTotals() {
	totals := c.guard.Tally.Totals().Plus(c.effect)
	if counter := c.guard.domain.Counter; counter != nil {
		for i := range c.named {
			if change := c.changes[i].Load(); change&fresh != 0 {
				totals.Elements += counter.Elements(c.env, change.block())
			}
		}
	}
	c.record.bytes.StoreRelease(uint64(totals.Bytes))
	c.record.elements.StoreRelease(uint64(totals.Elements))
	c.record.keys.StoreRelease(c.guard.Tally.keys.Load() + uint64(c.keys))
}

// End aborts the commit unless it is decided, and carries the decision out. It may be called again.
func (c *Commit) End() {
	if c.record == nil {
		return
	}
	defer c.forget() // also after damage, which a second attempt would meet too
	g, outcome := c.guard, c.abortIfUndecided()
	for i := range c.staged {
		c.resolve(i, outcome)
	}
	if outcome == committed {
		g.Tally.set(Totals{int64(c.record.bytes.Load()), int64(c.record.elements.Load())})
		g.Tally.keys.StoreRelease(c.record.keys.Load())
	}
	for i := range c.named {
		g.carryOut(&c.changes[i], outcome)
	}
	if !c.isRetired {
		g.retireAlone(c.at.Block())
		c.isRetired = true
	}
	g.noteActivity()
	g.ofObject.commit.Store(0) // before any scan reads the hazards, since adopters find the record here
}

func (c *Commit) forget() {
	c.record, c.isPinned = nil, nil
	c.staged, c.pinned, c.named, c.effect, c.keys = 0, 0, 0, Totals{}, 0
}

// carryOut frees a fresh block after an abort, or retires a stale block after a commit.
func (g *Guard) carryOut(word *shm.Word[blockChange], outcome status) {
	change := word.Load()
	if change == 0 {
		return
	}
	at := change.block().Offset()
	switch isFresh := change&fresh != 0; {
	case isFresh && outcome == aborted:
		if state, _ := g.domain.Heap.LookupUnprotected(at); state == g.state(heap.Live) { // unless an earlier owner has freed it
			g.domain.Heap.Free(at, state)
		}
	case !isFresh && outcome == committed:
		g.retireAlone(change.block())
	}
	word.StoreRelease(0)
}

// retireAlone retires a block that no other guard may retire. It can be repeated until the next scan.
func (g *Guard) retireAlone(block Ptr[Block]) {
	found := g.findLinked(block)
	if !g.retire(block, found) && found.State.Load() == g.state(heap.Retired) {
		g.relist(block)
	}
}

// adoptCommit ends the commit of an adopted guard, if the guard was making a commit.
func (g *Guard) adoptCommit() {
	if g.ofObject == nil {
		return
	}
	at := g.ofObject.commit.Load()
	if at == 0 {
		return
	}
	v := g.domain.viewCommit(at)
	g.commit = Commit{commitView: v, guard: g, staged: len(v.places), named: len(v.changes)}
	g.commit.End()
}

// beforeScan adds the record of a commit in progress to the protected blocks. With no commit in progress it gives up
// the last record, which the scan may free.
func (c *Commit) beforeScan(hazardous []Ptr[Block]) []Ptr[Block] {
	if c.record == nil {
		c.isRetired = false
		return hazardous
	}
	return append(hazardous, c.at.Block())
}

func (g *Guard) isCommitRecord(block Ptr[Block]) bool {
	return g.ofObject != nil && g.ofObject.commit.Load().Block() == block
}

// commits yields the commits that the guards of an object are making. reader protects each record. A commit that begins
// meanwhile may be left out.
func (d *Domain) commits(reader *Guard, yield func(*commitView)) {
	if d.isPool {
		return
	}
	for guard := range d.Guards.All(d.Mem) {
		link := &d.objectRecordAt(guard).commit
		at := link.Load()
		if at == 0 {
			continue
		}
		if v := reader.meetRecord(at, asCounter(link), uint64(at)); v != nil {
			yield(v)
			reader.commitHazard.StoreRelease(0)
		}
	}
}

// isLeftToCommit reports whether a block that the structure no longer leads to was unlinked by a commit, whose owner
// has yet to retire it. No other guard may retire such a block.
func (d *Domain) isLeftToCommit(reader *Guard, block Ptr[Block]) (isLeft bool) {
	d.commits(reader, func(v *commitView) {
		for i := range v.changes {
			isLeft = isLeft || v.changes[i].Load() == blockChange(block) && v.outcome() == committed
		}
	})
	return isLeft
}

// peekAtCommit calls visit with each block of a guard's commit, and returns the commit's status. It protects nothing,
// so the answer counts only if the guard's activity stays the same.
func (d *Domain) peekAtCommit(guard Ptr[Record], visit func(Ptr[Block])) (found status) {
	at := d.objectRecordAt(guard).commit.Load()
	if at == 0 {
		return undecided
	}
	visit(at.Block())
	shm.Speculate(func() {
		_ = fault.Try(func() {
			v := d.viewCommit(at)
			found = v.record.status.Load()
			for i := range v.changes {
				visit(v.changes[i].Load().block())
			}
		})
	})
	return found
}
