package leaves

// How a batch joins a commit. batch.go argues that this is correct.

import (
	"slices"
	"time"

	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/shm"
)

// staging is what a batch remembers from one attempt to commit to the next.
type staging struct {
	latest      *version       // the version of the read that the observer is being told of
	heldIn      *offptr.Commit // nil, or an open commit that has staged all the batch's reads
	extraWords  int            // for ranges that have been split, and searches that have had to start again
	needsSplits bool
	prepares    int         // how often the batch has looked for leaves to split
	noMergeTill shm.Instant // what the batch has stored in Root.noMergeBefore, or zero
}

// keepSplitsFor is how long a batch's hint keeps other calls from merging cells.
const keepSplitsFor = 100 * time.Millisecond

func (b *Batch) endStaging() {
	if b.noMergeTill != 0 {
		b.cursor.root.noMergeBefore.CompareAndSwap(b.noMergeTill, 0)
	}
	b.staging = staging{}
}

// Room returns what the batch needs of a commit's record.
func (b *Batch) Room() offptr.Room {
	const perChange = 3 // a new leaf, the old leaf, and an old large entry
	return offptr.Room{Words: len(b.accesses) + len(b.ranges) + b.extraWords, Blocks: perChange*b.changes + b.largeStores}
}

// overfill adds up the insertions into one cell, to find the first key that does not fit in the
// cell's leaf.
type overfill struct {
	entries int
	bytes   shm.Size
	last    *access // the last insertion that fits
}

// fits counts one more insertion into the leaf at the cursor's place, unless the leaf would be too
// full. Like Put, it ignores the batch's deletions and replacements.
func (o *overfill) fits(c *Cursor, a *access) bool {
	if o.last == nil {
		o.entries, o.bytes = c.Entries.Count(), c.Bytes()
	}
	if c.Index.IsFull(o.entries, o.bytes) {
		return false
	}
	o.entries, o.bytes, o.last = o.entries+1, o.bytes+a.shape().size(), a
	return true
}

// shape returns the extent of the entry that an access stores, without its start.
func (a *access) shape() extent {
	if a.storesLarge() {
		return largeShape(a.key)
	}
	return smallShape(a.key, shm.Size(len(a.stored)))
}

// Prepare splits the leaves that the batch's keys would overfill. The guard must not be making a
// commit. A batch of few keys seldom needs a split, so for such a batch Prepare does nothing until
// Stage has met a full leaf.
func (b *Batch) Prepare() error {
	const few = Capacity / 2
	if !b.needsSplits && (b.changes <= few || !slices.ContainsFunc(b.sorted(), b.mayInsert)) {
		return nil
	}
	b.needsSplits = false
	b.prepares++
	failures := 0
	for rest := b.sorted(); len(rest) > 0; {
		done, err := b.splitIfOverfilled(rest, failures)
		if err != nil {
			return err
		}
		rest = rest[done:]
		failures++
		if done > 0 {
			failures = 0
		}
	}
	return nil
}

func (b *Batch) mayInsert(r ranked) bool {
	a := &b.accesses[r.index]
	return a.change == storing && !a.wasFound
}

// splitIfOverfilled looks at the cell of the first access in rest. It returns how many accesses
// fall in that cell, or zero after an attempt to split the cell.
func (b *Batch) splitIfOverfilled(rest []ranked, failures int) (done int, err error) {
	c, g := b.cursor, b.guard
	b.at = Bound{Key: b.keyOf(&b.accesses[rest[0].index])}
	more := c.Index.Seek(g, &b.at, &c.Place, &c.beyond)
	var fill overfill
	for ; done < len(rest) && b.isInCell(rest[done], more); done++ {
		a := &b.accesses[rest[done].index]
		if a.change != storing {
			continue
		}
		b.aimAt(a)
		if !c.searchLeaf(g) {
			return 0, nil
		}
		if !c.found && !fill.fits(c, a) {
			return 0, b.split(a, fill.last, failures)
		}
	}
	return done, nil
}

// isInCell reports whether an access lies in the cell that a seek has just found. The access must
// not come before that cell.
func (b *Batch) isInCell(r ranked, more bool) bool {
	return !more || b.keyOf(&b.accesses[r.index]).Compare(b.cursor.beyond.Key) < 0
}

// split makes an attempt to split a leaf for the access a. Unless lesser is nil, the split is to
// fall between lesser and a.
func (b *Batch) split(a, lesser *access, failures int) error {
	c := b.cursor
	c.requireSplitsEnd(failures)
	defer b.guard.ScanIfDue()
	c.MarkUntidy()      // the batch may never commit the keys that the split is for
	if b.prepares > 1 { // other calls may have merged the empty cells that the batch made before
		b.noMergeTill = shm.Now().Add(keepSplitsFor)
		c.root.noMergeBefore.Store(b.noMergeTill)
	}
	if lesser == nil {
		return c.Index.Split(b.guard, b.keyOf(a), c.Effort, failures)
	}
	return c.Index.SplitBefore(b.guard, b.keyOf(a), lesser.key, c.Effort, failures)
}

// Build makes the large entries. Copying them takes long, so it is done before anything is staged.
func (b *Batch) Build(commit *offptr.Commit) error {
	if !commit.HasRoom(offptr.Room{Blocks: b.Room().Blocks}) {
		return offptr.ErrOutgrown
	}
	c := b.cursor
	for i := 0; i < len(b.accesses) && b.largeStores > 0; i++ {
		a := &b.accesses[i]
		if !a.storesLarge() {
			continue
		}
		size := shm.Size(len(a.stored))
		block, room, err := c.newLarge(b.guard, c.sourceOfLarge(size), a.key, size)
		if err != nil {
			return err
		}
		shm.Copy(room, a.stored)
		commit.Link(block)
		a.large = block
	}
	return nil
}

// Hold stages the cells that the batch has read, without changing them. It fails with
// offptr.ErrChanged unless all the reads are still true.
func (b *Batch) Hold(commit *offptr.Commit) error { return b.stageAll(commit, false) }

// Stage follows Build. It is Hold, and also stages the changes.
func (b *Batch) Stage(commit *offptr.Commit) error { return b.stageAll(commit, true) }

func (b *Batch) stageAll(commit *offptr.Commit, withChanges bool) error {
	for i := range b.ranges {
		if err := b.holdRange(commit, &b.ranges[i]); err != nil {
			return err
		}
	}
	for rest := b.sorted(); len(rest) > 0; {
		first := &b.accesses[rest[0].index]
		if !first.isRead && (!withChanges || first.change == unchanged) {
			rest = rest[1:]
			continue
		}
		b.at = Bound{Key: b.keyOf(first)}
		more, err := b.seekAndStage(commit, &b.at, len(rest) > 1)
		if err != nil {
			return err
		}
		n := 1
		for n < len(rest) && b.isInCell(rest[n], more) {
			n++
		}
		if err := b.compareAndChange(commit, rest[:n], withChanges); err != nil {
			return err
		}
		rest = rest[n:]
	}
	return nil
}

// seekAndStage moves the cursor to the cell of a bound's key, and stages that cell without changing
// it. With looksBeyond, it sets its result and the cursor's beyond as Index.Seek does.
func (b *Batch) seekAndStage(commit *offptr.Commit, from *Bound, looksBeyond bool) (more bool, err error) {
	c := b.cursor
	for {
		if !commit.HasRoom(offptr.Room{Words: 1}) {
			b.extraWords += 1 + b.Room().Words/2
			return false, offptr.ErrOutgrown
		}
		if looksBeyond {
			more = c.Index.Seek(b.guard, from, &c.Place, &c.beyond)
		} else {
			c.Index.Locate(b.guard, from.Key, &c.Place)
		}
		if b.stageCell(commit) {
			return more, nil
		}
		if commit.IsAborted() {
			return false, offptr.ErrAborted
		}
	}
}

// stageCell stages the cell at the cursor's place, with no change.
func (b *Batch) stageCell(commit *offptr.Commit) (ok bool) {
	c := b.cursor
	commit.Pin(c.holder(b.guard))
	return offptr.Stage(commit, c.Cell, c.Word, c.Word)
}

// cellChange is what a batch does to the entries of one leaf.
type cellChange struct {
	kept              Mask
	stores            int
	storedBytes       shm.Size
	inserted, deleted int
	fill              overfill
}

// compareAndChange checks the batch's reads of a cell that is staged. With withChanges, it then
// restages the cell with the batch's changes.
func (b *Batch) compareAndChange(commit *offptr.Commit, inCell []ranked, withChanges bool) error {
	c := b.cursor
	change := cellChange{kept: c.Entries}
	for _, r := range inCell {
		a := &b.accesses[r.index]
		a.isInserted, a.deleted = false, 0
		b.aimAt(a)
		if !c.searchLeaf(b.guard) {
			return offptr.ErrAborted
		}
		if a.isRead && (c.found != a.wasFound || c.found && !b.isAtValue(&a.seenEntry)) {
			b.requireMayChange()
			return offptr.ErrChanged
		}
		if withChanges && a.change != unchanged && !b.addChange(commit, &change, a) {
			return offptr.ErrAborted
		}
	}
	if change.stores == 0 && change.deleted == 0 {
		return nil
	}
	to, err := b.changedLeaf(inCell, &change)
	if err != nil {
		return err
	}
	linked, unlinked := c.leafChange(to)
	if linked != 0 {
		commit.Link(linked)
	}
	if unlinked != 0 {
		commit.Unlink(unlinked)
	}
	commit.AddKeys(change.inserted - change.deleted)
	first := &b.accesses[inCell[0].index]
	first.deleted, first.leftOver = int8(change.deleted), int8(to.Live().Count())
	if !offptr.Restage(commit, c.Cell, to) {
		return offptr.ErrAborted
	}
	return nil
}

// addChange adds to change what the batch does to the key that the cursor is at. It fails if the
// cell has changed, or must be split.
func (b *Batch) addChange(commit *offptr.Commit, change *cellChange, a *access) (ok bool) {
	c := b.cursor
	if c.found {
		change.kept &^= 1 << c.entry
	}
	if c.large != 0 {
		commit.Unlink(c.large)
	}
	if a.change == deleting {
		if c.found {
			change.deleted++
		}
		return true
	}
	if !c.found {
		if !change.fill.fits(c, a) {
			b.needsSplits = true
			return false
		}
		a.isInserted = true
		change.inserted++
	}
	change.stores++
	change.storedBytes += a.shape().size()
	a.before, ok = c.entriesBefore(b.guard, c.Entries)
	return ok
}

// changedLeaf returns the word for the cell at the cursor's place. If the word links a new leaf,
// the guard has allocated that leaf.
func (b *Batch) changedLeaf(inCell []ranked, change *cellChange) (Word, error) {
	c, g := b.cursor, b.guard
	if change.stores == 0 {
		return c.wordFor(g, change.kept), nil
	}
	if len(inCell) == 1 {
		b.setNext(&b.accesses[inCell[0].index])
		if c.canOverwrite() {
			return c.overwrittenLeaf(g)
		}
	}
	count := change.kept.Count() + change.stores
	size := headerSize(count) + c.With(change.kept).Bytes() + change.storedBytes
	block, err := c.allocWithNext(g, size, c.Entries == 0 || size > c.Leaf.size())
	if err != nil {
		return 0, err
	}
	w, rest := c.beginLeaf(block, count, size), change.kept
	for _, r := range inCell {
		a := &b.accesses[r.index]
		if a.change != storing {
			continue
		}
		w.copySubset(c.With(rest & a.before))
		rest &^= a.before
		b.setNext(a)
		w.add(byte(a.hash), c.next.extent, c.next.value(), a.key)
	}
	w.copySubset(c.With(rest))
	return w.word(c.Word.Depth(), block), nil
}

// setNext makes the value that an access stores the cursor's next entry.
func (b *Batch) setNext(a *access) {
	c := b.cursor
	if a.storesLarge() {
		c.setNextLarge(a.large, a.key)
		return
	}
	c.next.extent = a.shape()
	copy(c.next.value(), a.stored)
}

// Ended follows each commit that the batch has joined. After a commit that has taken effect, it
// lets the index grow or shrink.
func (b *Batch) Ended(committed bool) {
	b.heldIn = nil
	if !committed {
		return
	}
	b.endStaging()
	c := b.cursor
	for i := range b.accesses {
		a := &b.accesses[i]
		if a.isInserted {
			c.Index.Inserted(c, b.guard)
		}
		if a.deleted > 0 {
			c.Index.Deleted(c, b.guard, b.keyOf(a), int(a.deleted), int(a.leftOver))
		}
		b.guard.ScanIfDue()
	}
}
