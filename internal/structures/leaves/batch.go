package leaves

// A Batch is a set of reads and changes of one table that take effect together, in an
// offptr.Commit. Until the commit the batch keeps them in its own process, and it protects no block
// between its calls.
//
// Invariant: when the commit is decided, it has staged the cell of each key that the batch has read
// or changes, and each cell of each range that the batch has read. After staging a cell, the batch
// has compared what it read with what the cell holds. So all its reads are true, and all its
// changes are made, at the CAS of the commit's status.
//
// A staged cell is like a lock, in that writers wait for it. So before the commit a batch may read
// without staging. It then notes the version of each cell that it reads: the cell's word, and its
// leaf's stamp. No cell has a version twice, so if a later search finds the same version, the keys
// of that cell have not changed in between.
//
// A leaf cannot be split while its cell is staged. So a batch first splits the leaves that its new
// keys would overfill, each in a commit of its own. A death or a failure after those splits leaves
// sparse cells, and Tidy merges them.

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/shm"
)

// Batch is for one goroutine, and can be used again after Reset.
type Batch struct {
	// Observer, unless it is nil, is told of each read.
	Observer Observer

	cursor *Cursor
	guard  *offptr.Guard
	at     Bound // the argument of a seek; its key's bytes belong to an access

	accesses []access
	inOrder  []ranked         // the accesses that have been sorted so far, by key
	byHash   map[uint64]int32 // for each hash, 1 + the index of its last access; nil while the accesses are few
	ranges   []rangeRead
	inRanges []seenEntry
	arena    []byte // the newest piece of the memory that holds copied keys and values

	changes, largeStores int
	staging
}

// Observer keeps a batch's reads consistent with the reads of other batches.
type Observer interface {
	// CountKey precedes the first use of each key.
	CountKey() error
	// BeforeRead returns nil, or a commit in which the read is to stage its cell. Such a commit has
	// room for one more word, and has staged the cells of all earlier reads.
	BeforeRead() (*offptr.Commit, error)
	// AfterRead may use the batch's Verify or Hold.
	AfterRead() error
}

// access is all that a batch does with one key.
type access struct {
	seenEntry // only the key is set, until isRead
	hash      uint64
	sameHash  int32 // 1 + the index of the previous access with this hash, or zero

	isRead, wasFound bool
	change           change
	version          version
	stored           []byte

	// These fields are set while the commit is staged.
	large             offptr.Ptr[offptr.Block]
	before            Mask // the entries that precede it in its leaf
	isInserted        bool
	deleted, leftOver int8 // in the first access of each cell: how many keys the cell loses, and how many it keeps
}

// ranked is an access, with as much of its key as most comparisons need.
type ranked struct {
	head  uint64 // the key's order, or its first bytes
	index int
}

type change uint8

const (
	unchanged change = iota
	storing
	deleting
)

// seenEntry is a copy of an entry that was read. A large value is not copied, but is identified by
// the stamp of its block.
type seenEntry struct {
	key        []byte
	value      []byte
	largeStamp offptr.Stamp
}

// version is the state of a cell.
type version struct {
	word  Word
	stamp offptr.Stamp
}

// NewBatch returns an empty batch that makes its searches and its commits with a guard.
func (t *Table) NewBatch(g *offptr.Guard) *Batch { return &Batch{cursor: t.NewCursor(), guard: g} }

// Guard returns the batch's guard.
func (b *Batch) Guard() *offptr.Guard { return b.guard }

// Reset empties the batch, whose commit must have ended.
func (b *Batch) Reset() {
	const kept = 1024 // the most accesses whose memory is worth keeping
	b.endStaging()
	if max(cap(b.accesses), cap(b.inRanges), cap(b.ranges)) > kept {
		b.accesses, b.inOrder, b.ranges, b.inRanges = nil, nil, nil, nil
	}
	if cap(b.arena) >= largestPiece { // the accesses may point to other pieces too
		clear(b.accesses)
		clear(b.inRanges)
		clear(b.ranges)
		b.arena = nil
	}
	b.accesses, b.inOrder, b.ranges, b.inRanges, b.arena = b.accesses[:0], b.inOrder[:0], b.ranges[:0], b.inRanges[:0], b.arena[:0]
	b.byHash, b.changes, b.largeStores = nil, 0, 0
}

const largestPiece = 64 << 10

// keep returns a copy that lasts until Reset, and is aligned to a word.
func (b *Batch) keep(data []byte) []byte {
	start := shm.Align(shm.Size(len(b.arena)), shm.WordSize)
	if int(start)+len(data) > cap(b.arena) {
		piece := min(max(4*cap(b.arena), 256), largestPiece)
		b.arena, start = make([]byte, 0, max(piece, len(data))), 0
	}
	b.arena = b.arena[:int(start)+len(data)]
	kept := b.arena[start:len(b.arena):len(b.arena)]
	shm.Copy(kept, data)
	return kept
}

// accessOf returns the access to a key, and adds an access if there is none. The pointer is valid
// until the next access is added.
func (b *Batch) accessOf(key []byte) (*access, error) {
	const few = 8 // so many accesses are searched one by one
	hash := b.cursor.Hash(key)
	if a := b.findAccess(hash, key); a != nil {
		return a, nil
	}
	if err := b.cursor.requireKeyFits(key); err != nil {
		return nil, err
	}
	if b.Observer != nil {
		if err := b.Observer.CountKey(); err != nil {
			return nil, err
		}
	}
	last := len(b.accesses)
	if last == cap(b.accesses) {
		b.accesses = slices.Grow(b.accesses, last) // append alone would copy a large slice five times over
	}
	b.accesses = append(b.accesses, access{})
	a := &b.accesses[last]
	a.key, a.hash = b.keep(key), hash
	switch {
	case last > few:
		b.index(last)
	case last == few:
		b.byHash = map[uint64]int32{}
		for i := range b.accesses {
			b.index(i)
		}
	}
	return a, nil
}

func (b *Batch) index(i int) {
	a := &b.accesses[i]
	a.sameHash, b.byHash[a.hash] = b.byHash[a.hash], int32(i+1)
}

func (b *Batch) findAccess(hash uint64, key []byte) *access {
	if b.byHash == nil {
		for i := range b.accesses {
			if a := &b.accesses[i]; a.hash == hash && bytes.Equal(a.key, key) {
				return a
			}
		}
		return nil
	}
	for next := b.byHash[hash]; next != 0; next = b.accesses[next-1].sameHash {
		if a := &b.accesses[next-1]; bytes.Equal(a.key, key) {
			return a
		}
	}
	return nil
}

// keyOf returns the key of an access, with its order.
func (b *Batch) keyOf(a *access) Key {
	if b.cursor.IsOrdered {
		return Key{Bytes: a.key}
	}
	return Key{Order: a.hash, Bytes: a.key}
}

func (b *Batch) compareAccesses(x, y ranked) int {
	if x.head != y.head {
		return cmp.Compare(x.head, y.head)
	}
	return bytes.Compare(b.accesses[x.index].key, b.accesses[y.index].key)
}

// sorted returns all accesses, by their keys.
func (b *Batch) sorted() []ranked {
	added := len(b.accesses) - len(b.inOrder)
	sortsAll := added > 8 && added > len(b.inOrder)/64
	for i := len(b.inOrder); i < len(b.accesses); i++ {
		next := ranked{b.accesses[i].hash, i}
		if b.cursor.IsOrdered {
			next.head = HeadOf(b.accesses[i].key)
		}
		b.inOrder = append(b.inOrder, next)
		if !sortsAll && i > 0 && b.compareAccesses(b.inOrder[i-1], next) > 0 {
			at, _ := slices.BinarySearchFunc(b.inOrder[:i-1], next, b.compareAccesses)
			copy(b.inOrder[at+1:], b.inOrder[at:i])
			b.inOrder[at] = next
		}
	}
	if sortsAll {
		slices.SortFunc(b.inOrder, b.compareAccesses)
	}
	return b.inOrder
}

// HasChanges reports whether the batch stores or deletes any key.
func (b *Batch) HasChanges() bool { return b.changes > 0 }

// Store sets the value of a key. It copies both.
func (b *Batch) Store(key, value []byte) error {
	if largest := b.cursor.Heap.Largest(); largeSize(shm.Size(len(key)), shm.Size(len(value))) > largest {
		return fault.TooLarge(uint64(len(key)+len(value)), uint64(largest))
	}
	a, err := b.accessOf(key)
	if err != nil {
		return err
	}
	b.noteChange(a, storing)
	if len(value) <= cap(a.stored) {
		a.stored = append(a.stored[:0], value...)
	} else {
		a.stored = b.keep(value)
	}
	if a.storesLarge() {
		b.largeStores++
	}
	return nil
}

// Delete deletes a key, if it is there.
func (b *Batch) Delete(key []byte) error {
	a, err := b.accessOf(key)
	if err == nil {
		b.noteChange(a, deleting)
	}
	return err
}

func (b *Batch) noteChange(a *access, c change) {
	if a.change == unchanged {
		b.changes++
	}
	if a.storesLarge() {
		b.largeStores--
	}
	a.change = c
}

func (a *access) storesLarge() bool {
	return a.change == storing && len(a.key)+len(a.stored) > maxSmall
}

// Load returns the value of a key, with the batch's changes on top. The value is valid until the
// batch's next call.
func (b *Batch) Load(key []byte) (value []byte, found bool, err error) {
	a, err := b.accessOf(key)
	switch {
	case err != nil || a.change == deleting:
		return nil, false, err
	case a.change == storing:
		return a.stored, true, nil
	case !a.isRead:
		err = b.read(a)
	}
	if err != nil || !a.wasFound {
		return nil, false, err
	}
	value, err = b.valueOf(&a.seenEntry)
	return value, err == nil, err
}

// read reads the key of an access. It repeats only when another call has changed the key's cell.
func (b *Batch) read(a *access) error {
	c := b.cursor
	for isSeen := false; !isSeen; {
		commit, err := b.beforeRead()
		if err != nil {
			return err
		}
		b.aimAt(a)
		c.search(b.guard)
		a.version, isSeen = b.holdIfAsked(commit)
		a.wasFound = c.found
		if isSeen && c.found {
			isSeen = b.copyValue(&a.seenEntry)
		}
	}
	b.latest = &a.version
	a.isRead = true
	return b.afterRead()
}

func (b *Batch) beforeRead() (*offptr.Commit, error) {
	if b.Observer == nil {
		return nil, nil
	}
	commit, err := b.Observer.BeforeRead()
	b.heldIn = commit
	return commit, err
}

// requireMayChange is called before returning offptr.ErrChanged. If a live commit has had all the
// reads staged, only damage can make them seem to change. The caller would then repeat them for
// ever, so this reports the damage instead.
func (b *Batch) requireMayChange() {
	if b.heldIn != nil && !b.heldIn.IsAborted() {
		fault.Corrupt("two searches disagree about a key that cannot have changed")
	}
}

func (b *Batch) afterRead() (err error) {
	if b.Observer != nil {
		err = b.Observer.AfterRead()
	}
	b.latest = nil
	return err
}

// aimAt gives the cursor the key of an access to search for.
func (b *Batch) aimAt(a *access) { b.cursor.key, b.cursor.tag = b.keyOf(a), byte(a.hash) }

// version returns the version of the cell at the cursor's place. It reports false if the cell has
// changed.
func (b *Batch) version() (v version, ok bool) {
	c := b.cursor
	v.word, ok = c.Word, true
	if c.Entries != 0 {
		v.stamp, ok = offptr.StampOf(c.Mem, c.Word.Block())
	}
	if !ok && !c.hasChanged(b.guard) {
		fault.Corrupt("the leaf at %#x has no stamp", c.Word.Block())
	}
	return v, ok
}

// holdIfAsked is version, and also stages the cell unless the commit is nil or has been aborted.
func (b *Batch) holdIfAsked(commit *offptr.Commit) (v version, ok bool) {
	v, ok = b.version()
	return v, ok && (commit == nil || b.stageCell(commit) || commit.IsAborted())
}

// copyValue notes the value that the cursor is at. It fails if the cell has changed.
func (b *Batch) copyValue(e *seenEntry) (ok bool) {
	c := b.cursor
	if c.large == 0 {
		e.value, e.largeStamp = b.keep(c.value), 0
		return true
	}
	e.largeStamp, ok = offptr.StampOf(c.Mem, c.large)
	if !ok && !c.hasChanged(b.guard) {
		fault.Corrupt("the entry at %#x has no stamp", c.large)
	}
	return ok
}

// isAtValue reports whether the entry that the cursor is at has the value that was seen.
func (b *Batch) isAtValue(e *seenEntry) bool {
	c := b.cursor
	if c.large == 0 {
		shm.Step(shm.Plain)
		return e.largeStamp == 0 && bytes.Equal(c.value, e.value)
	}
	stamp, ok := offptr.StampOf(c.Mem, c.large)
	return ok && stamp == e.largeStamp
}

// valueOf returns a value that was seen. It searches for a large value again, and returns it in
// place.
func (b *Batch) valueOf(e *seenEntry) ([]byte, error) {
	if e.largeStamp == 0 {
		return e.value, nil
	}
	value, found := b.cursor.Find(b.guard, Key{Bytes: e.key})
	if !found || !b.isAtValue(e) {
		b.requireMayChange()
		return nil, offptr.ErrChanged
	}
	return value, nil
}

// Verify reports whether each cell that the batch has read has stayed the same. With skipLatest it
// skips the read that the observer is being told of.
func (b *Batch) Verify(skipLatest bool) bool {
	isSame := func(k Key, seen *version) bool {
		if skipLatest && seen == b.latest {
			return true
		}
		b.cursor.Index.Locate(b.guard, k, &b.cursor.Place)
		now, ok := b.version()
		return ok && now == *seen
	}
	for i := range b.accesses {
		if a := &b.accesses[i]; a.isRead && !isSame(b.keyOf(a), &a.version) {
			return false
		}
	}
	for i := range b.ranges {
		if r := &b.ranges[i]; !isSame(Key{Bytes: r.low}, &r.version) {
			return false
		}
	}
	return true
}
