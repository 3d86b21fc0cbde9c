package delayed

import (
	"cmp"
	"encoding/binary"
	"math/rand/v2"

	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/leaves"
	"github.com/casement/casement/internal/structures/skiplist"
)

// Batch is entries that are to enter a map in one commit. The zero value is empty. The methods from Room to Ended are steps
// of a txn.Part, for a batch that has entries.
type Batch struct {
	Len   int
	Bytes shm.Size // about as many as the entries will take

	root     *Root
	guard    *offptr.Guard
	entries  *leaves.Batch
	earliest shm.Instant
}

// StoredSize returns how many bytes of the map a value of this size takes.
func StoredSize(value int) shm.Size { return leaves.StoredSize(keySize, value) }

// Add copies a value. A batch keeps to one map and one guard.
func (b *Batch) Add(m *Map, g *offptr.Guard, due shm.Instant, value []byte) error {
	if b.entries == nil {
		b.root, b.guard, b.entries, b.earliest = m.Root, g, m.Table().NewBatch(g), Never
	}
	var key [keySize]byte
	binary.BigEndian.PutUint64(key[:], uint64(due))
	binary.BigEndian.PutUint64(key[shm.WordSize:], b.root.serial.Add(1))
	err := b.entries.Store(key[:], value)
	if err == nil {
		b.Len++
		b.Bytes += StoredSize(len(value))
		b.earliest = min(b.earliest, due)
	}
	return err
}

// Reset empties the batch.
func (b *Batch) Reset() {
	if b.Len > 0 {
		b.entries.Reset()
	}
	b.Len, b.Bytes, b.earliest = 0, 0, Never
}

// Room returns what the batch needs of a commit's record.
func (b *Batch) Room() offptr.Room { return b.entries.Room().Plus(offptr.Room{Words: 2}) }

// Prepare splits the leaves that are too full.
func (b *Batch) Prepare() error {
	defer clearHazards(b.guard, offptr.Slots)
	return b.entries.Prepare()
}

// Build makes the large entries.
func (b *Batch) Build(commit *offptr.Commit) error {
	defer clearHazards(b.guard, offptr.Slots)
	return b.entries.Build(commit)
}

// Stage also compares the batch's earliest time with the map's: the order is negative if the commit lowers the map's.
func (b *Batch) Stage(commit *offptr.Commit) (order int, err error) {
	defer clearHazards(b.guard, offptr.Slots)
	entered := offptr.Settle(b.guard, &b.root.entered)
	if offptr.IsStaged(entered) || !offptr.Stage(commit, &b.root.entered, entered, entered+uint64(b.Len)) {
		return 0, offptr.ErrAborted
	}
	earliest := offptr.Settle(b.guard, &b.root.Earliest)
	if offptr.IsStaged(earliest) || b.earliest < earliest && !offptr.Stage(commit, &b.root.Earliest, earliest, b.earliest) {
		return 0, offptr.ErrAborted
	}
	return cmp.Compare(b.earliest, earliest), b.entries.Stage(commit)
}

// Ended follows a commit that has taken effect. A batch only inserts, so this needs no search.
func (b *Batch) Ended() { b.entries.Ended(true) }

// EntrySlot is the hazard slot in which Take leaves an entry protected.
const EntrySlot = leaves.EntrySlot

// Taker is what a caller keeps from one Take to the next. The zero value is ready.
type Taker struct{ cursor *leaves.Cursor }

// Due returns the time of the entry that Take is showing to prepare.
func (t *Taker) Due() shm.Instant { return dueOf(t.cursor.Key().Bytes) }

// Decide makes a commit take effect, unless the commit has been aborted. number belongs to the entry that is taken, and to
// no other entry.
type Decide func(commit *offptr.Commit, number uint64) (isCommitted bool)

// Take takes the first entry if that is due, and reports whether it has taken one. It repeats only when another call has got
// in its way.
//
// Before each attempt it shows prepare the value, in place in a block, and afterwards calls decide, which may stage one
// more word. It needs only a commit's record, which is small enough to come from the heap's reserve.
func (t *Taker) Take(m *Map, g *offptr.Guard, now shm.Instant, prepare func([]byte, offptr.Ptr[offptr.Block]) error, decide Decide) (found bool, err error) {
	if t.cursor == nil {
		t.cursor = m.Table().NewCursor()
		t.cursor.IsDraining = true
	}
	for losses := 0; ; losses++ {
		a := attempt{root: m.Root, entered: offptr.Settle(g, &m.Root.entered), left: offptr.Settle(g, &m.Root.left), due: Never}
		value, hasFirst := skiplist.First(t.cursor, g)
		if hasFirst {
			a.due = dueOf(t.cursor.Key().Bytes)
		}
		found, err = hasFirst && a.due <= now, nil
		if found {
			a.cursor, err = t.cursor, prepare(value, t.cursor.Block())
		}
		if err == nil {
			err = a.commit(g, losses, decide)
		}
		if err == nil && found {
			g.CopyHazard(EntrySlot, t.cursor.Block())
			clearHazards(g, EntrySlot)
			return true, nil
		}
		clearHazards(g, offptr.Slots)
		if !offptr.MustBeginAgain(err) {
			return false, err
		}
		if losses > 0 && !shm.Simulated { // so that of two commits which abort each other, one gets through
			shm.Spin(rand.N(8 << min(losses, 7)))
		}
	}
}

// attempt has the counts that a map had before its first entry was found, and the time at which that entry is due.
type attempt struct {
	root          *Root
	entered, left uint64
	due           shm.Instant
	cursor        *leaves.Cursor // at that entry; nil if the commit only corrects the root's earliest time
}

func (a attempt) commit(g *offptr.Guard, losses int, decide Decide) error {
	commit, err := g.BeginCommit(offptr.Source{Effort: offptr.Reserve}, offptr.Room{Words: 5, Blocks: 2}, losses)
	if err != nil {
		return err
	}
	defer commit.End()
	left, due := a.left, a.due
	if a.cursor != nil {
		left++
		if next := a.cursor.NextKeyInLeaf(); next != nil {
			due = dueOf(next)
		} else if left == a.entered {
			due = Never
		}
	}
	ok := offptr.Stage(commit, &a.root.entered, a.entered, a.entered) && offptr.Stage(commit, &a.root.left, a.left, left)
	if earliest := offptr.Settle(g, &a.root.Earliest); ok && earliest != due {
		ok = !offptr.IsStaged(earliest) && offptr.Stage(commit, &a.root.Earliest, earliest, due)
	}
	if a.cursor == nil {
		ok = ok && commit.Decide()
	} else {
		ok = ok && a.cursor.StageDeletion(commit) && decide(commit, a.left)
	}
	if !ok {
		return offptr.ErrAborted
	}
	return nil
}
