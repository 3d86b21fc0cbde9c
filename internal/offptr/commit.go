package offptr

// A commit changes several words in one step: a multi-word CAS (Harris, Fraser and Pratt) in which
// only the owner stages, so that nobody else needs the right to finish its work.
//
// The owner lists in a record the words, the blocks that the commit links (fresh), and those that it
// unlinks (stale). It stages each word by a CAS, from its old value to one that names the record.
// The commit takes effect at the CAS of the record's status from undecided to committed. Then the
// owner resolves each word: to its new value, or after an abort to its old.
//
//	          stage                 committed
//	old -----------------> staged --------------> new
//	 ^                       |
//	 '-----------------------' aborted
//
// Invariant: a staged word stands for its new value if the status is committed, and for its old
// value otherwise. Whoever meets one, a reader too, waits a moment for the decision, aborts the commit
// if there is none, and resolves that word (settle.go). So a commit is obstruction-free, and a stopped
// owner holds others up for longestPatience at most.
//
// A record is a block, so a hazard keeps its staged values from being used again. It is retired only
// when every word has been resolved. The owner's hazards keep the blocks in which the words lie.
//
// Only the owner, or its adopter, frees the fresh blocks and retires the stale. What the adopter
// finds if the owner dies after:
//
//	listing the record or a block   It aborts, and frees the fresh blocks. Nobody has seen those.
//	staging a word                  The same, once it has resolved each word.
//	the CAS of the status           It resolves the words, sets the tally, and retires the stale blocks.
//	any later write                 The same, since each can be repeated.

import (
	"errors"
	"time"
	"unsafe"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/segment/heap"
	"github.com/casement/casement/internal/shm"
)

// commitRecord precedes a commit's places, and then its changes of blocks. Its owner writes all
// but the status, and a place's old value before it stages that word.
type commitRecord struct {
	_        Block
	_        uint64           // zero, where a structure's own blocks may have their kind
	status   shm.Word[status] // the owner and anyone who meets a staged word decide it, by CAS
	patience shm.Word[nanoseconds]
	counts   shm.Word[commitCounts]
	// The guard's totals once the commit has taken effect.
	bytes, elements shm.Counter
}

type nanoseconds uint64

type status uint64

const (
	undecided status = iota
	committed
	aborted
)

// commitCounts is the room for places in the high half, and for changes of blocks in the low.
type commitCounts uint64

// place is one word of a commit. It is unused while at is zero.
type place struct {
	at       shm.Word[shm.Offset]
	old, new shm.Counter
}

// blockChange is a block's offset, with the flag fresh if the commit links it. It is zero if it is
// unused or has been carried out.
type blockChange uint64

const fresh blockChange = 1

func (c blockChange) block() Ptr[Block] { return Ptr[Block](c &^ fresh) }

// commitView is a record that the caller protects or owns.
type commitView struct {
	at      Ptr[commitRecord]
	record  *commitRecord
	places  []place
	changes []shm.Word[blockChange]
}

func commitSize(places, changes int) shm.Size {
	return shm.SizeOf[commitRecord]() + shm.Size(places)*shm.SizeOf[place]() + shm.Size(changes)*shm.WordSize
}

func (e *Env) viewCommit(at Ptr[commitRecord]) commitView {
	record := at.Deref(e.Mem)
	counts := record.counts.Load()
	places, changes := int(counts>>32), int(uint32(counts))
	e.Heap.RequireSize(at.Offset(), commitSize(places, changes))
	return commitView{
		at: at, record: record,
		places:  shm.Array[place](e.Mem, at.Offset().Plus(commitSize(0, 0)), places),
		changes: shm.Array[shm.Word[blockChange]](e.Mem, at.Offset().Plus(commitSize(places, 0)), changes),
	}
}

// Commit is the commit that a guard is making. It ends with End, or with the guard's Finish.
type Commit struct {
	commitView
	guard         *Guard
	staged, named int // how many places and changes are in use
}

// Others wait this long for a commit's decision, and twice as long for each attempt that has failed before it.
const (
	firstPatience   = 20 * time.Microsecond
	longestPatience = 5 * time.Millisecond
)

// BeginCommit begins a commit of up to so many words and blocks, after so many failed attempts.
func (g *Guard) BeginCommit(source Source, words, blocks, failures int) (*Commit, error) {
	size := commitSize(words, blocks)
	block, err := g.allocRecord(source, size)
	if err != nil {
		return nil, err
	}
	at := Ptr[commitRecord](block)
	shm.Clear(g.domain.Mem.Bytes(at.Offset(), size))
	record := at.Deref(g.domain.Mem)
	record.patience.StoreRelease(nanoseconds(min(firstPatience<<min(failures, 16), longestPatience)))
	record.counts.StoreRelease(commitCounts(words)<<32 | commitCounts(blocks))
	g.ofObject.commit.StoreRelease(at)
	g.forgetAllocated(g.indexOf(block))
	g.commit = Commit{commitView: g.domain.viewCommit(at), guard: g}
	return &g.commit, nil
}

// allocRecord takes a larger block if there is none of the size: a record is soon freed, and a
// full segment seldom has a page to spare for one.
func (g *Guard) allocRecord(source Source, size shm.Size) (Ptr[Block], error) {
	block, err := g.AllocFrom(source, size)
	source.Effort = Try
	for size = heap.RoundUp(size) + 1; errors.Is(err, fault.ErrNoSpace) && size < heap.PageSize/2; size = heap.RoundUp(size) + 1 {
		if larger, err := g.AllocFrom(source, size); err == nil {
			return larger, nil
		}
	}
	return block, err
}

// Alloc allocates a block, not zeroed, that the commit links.
func (c *Commit) Alloc(source Source, size shm.Size) (Ptr[Block], error) {
	block, err := c.guard.AllocFrom(source, size)
	if err != nil {
		return 0, err
	}
	c.name(blockChange(block) | fresh)
	c.guard.forgetAllocated(c.guard.indexOf(block))
	return block, nil
}

// Unlink says that the commit unlinks a block, which the caller protects until the commit ends.
func (c *Commit) Unlink(block Ptr[Block]) { c.name(blockChange(block)) }

func (c *Commit) name(change blockChange) {
	c.changes[c.named].StoreRelease(change)
	c.named++
}

// Stage stages a word that is to change from old, which is not staged, to new. It fails if the
// word has another value. The caller protects the block that holds the word, until the commit ends.
func Stage[T ~uint64](c *Commit, word *shm.Word[T], old, new T) bool {
	p := &c.places[c.staged]
	p.old.StoreRelease(uint64(old))
	p.new.StoreRelease(uint64(new))
	p.at.StoreRelease(c.guard.domain.Mem.OffsetOf(unsafe.Pointer(word)))
	if !word.CompareAndSwap(old, T(stagedValue(c.at, c.staged))) {
		return false
	}
	c.staged++
	return true
}

// Decide makes the commit take effect, unless another call has aborted it, and ends it. The fresh
// blocks must be filled in.
func (c *Commit) Decide() (isCommitted bool) {
	d, totals := c.guard.domain, c.guard.Tally.Totals()
	for i := range c.named {
		change := c.changes[i].Load()
		if weight := d.Weigh(change.block()); change&fresh != 0 {
			totals = totals.Plus(weight)
		} else {
			totals = totals.minus(weight)
		}
	}
	c.record.bytes.StoreRelease(uint64(totals.Bytes))
	c.record.elements.StoreRelease(uint64(totals.Elements))
	isCommitted = c.record.status.CompareAndSwap(undecided, committed)
	c.End()
	return isCommitted
}

// End aborts the commit unless it is decided, and carries the decision out. It may be called again.
func (c *Commit) End() {
	g, v := c.guard, c.commitView
	if v.record == nil {
		return
	}
	*c = Commit{}
	outcome := v.abortIfUndecided()
	for i := range v.places {
		v.resolve(g.domain.Mem, i, outcome)
	}
	if outcome == committed {
		g.Tally.set(Totals{int64(v.record.bytes.Load()), int64(v.record.elements.Load())})
	}
	for i := range v.changes {
		g.carryOut(&v.changes[i], outcome)
	}
	g.retireAlone(v.at.Block())
	g.noteActivity()
	g.ofObject.commit.Store(0) // before any scan reads the hazards, since adopters find the record here
}

func (v *commitView) abortIfUndecided() status {
	outcome := v.record.status.Load()
	if outcome == undecided {
		v.record.status.CompareAndSwap(undecided, aborted)
		outcome = v.record.status.Load()
	}
	if outcome != committed && outcome != aborted {
		fault.Corrupt("the commit at %#x has the impossible status %d", v.at, outcome)
	}
	return outcome
}

// resolve gives the word of place i its value, if it is still staged.
func (v *commitView) resolve(mem shm.Memory, i int, outcome status) {
	p := &v.places[i]
	at := p.at.Load()
	if at == 0 {
		return
	}
	value := &p.old
	if outcome == committed {
		value = &p.new
	}
	shm.At[shm.Counter](mem, at).CompareAndSwap(stagedValue(v.at, i), value.Load())
}

// carryOut frees a fresh block after an abort, or retires a stale one after a commit.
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

// adoptCommit ends the commit of an adopted guard, if it has one.
func (g *Guard) adoptCommit() {
	if g.ofObject == nil {
		return
	}
	if at := g.ofObject.commit.Load(); at != 0 {
		g.commit = Commit{commitView: g.domain.viewCommit(at), guard: g}
		g.commit.End()
	}
}

func (g *Guard) isCommitRecord(block Ptr[Block]) bool {
	return g.ofObject != nil && g.ofObject.commit.Load().Block() == block
}

// isLeftToCommit reports whether a block that the structure no longer leads to was unlinked by a
// commit, whose owner has yet to retire it. Nobody else may.
func (d *Domain) isLeftToCommit(reader *Guard, block Ptr[Block]) bool {
	if d.isPool {
		return false
	}
	for guard := range d.Guards.All(d.Mem) {
		link := &d.objectRecordAt(guard).commit
		if link.Load() == 0 {
			continue
		}
		at := Protect(reader, 0, link)
		if at == 0 {
			continue
		}
		v := d.viewCommit(at)
		for i := range v.changes {
			if v.changes[i].Load() == blockChange(block) && v.record.status.Load() == committed {
				return true
			}
		}
	}
	return false
}

// peekAtCommit calls visit with each block of a guard's commit, and returns its status. It protects
// nothing, so the answer counts only if the guard's activity stays the same.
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
