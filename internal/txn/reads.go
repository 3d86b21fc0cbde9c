package txn

// How a transaction keeps its reads true at one instant. doc.go has the argument.

import (
	"errors"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/shm"
)

const (
	// mostVerified is how many reads a transaction verifies, before it begins to hold them.
	mostVerified = 16*shm.Normal + 2*shm.Tiny
	// mostWithoutMemory is how many reads a transaction verifies if it has no memory to hold them.
	mostWithoutMemory = 1024
)

// BeforeRead returns a reader's commit, with room for a word, if the read is to be held.
func (tx *Tx) BeforeRead(r Reader) (*offptr.Commit, error) {
	for {
		isDue := tx.cannotHold == nil && (tx.holdsFirst || tx.reads >= mostVerified)
		if !tx.isHolding && !isDue {
			return nil, nil
		}
		if commit := tx.commitOf(r); commit != nil && commit.HasRoom(offptr.Room{Words: 1}) {
			return commit, nil
		}
		tx.noteHeld()
		if err := tx.holdOrVerify(r); err != nil {
			return nil, err
		}
	}
}

// noteHeld notes the size of each record that is full. A range that has been split takes more
// words than its part knows of.
func (tx *Tx) noteHeld() {
	for i := range tx.members {
		if m := &tx.members[i]; m.commit != nil && !m.commit.HasRoom(offptr.Room{Words: 1}) {
			m.held = m.commit.Room().Words
		}
	}
}

// commitOf returns a reader's commit, or nil unless the transaction is holding. A reader that has no commit yet
// gets one, if there is memory.
func (tx *Tx) commitOf(r Reader) *offptr.Commit {
	for i := 0; i < len(tx.members) && tx.isHolding; i++ {
		m := &tx.members[i]
		if m.reader == r && (m.commit != nil || tx.joinCommit(m, tx.roomToHold(m)) == nil) {
			return m.commit
		}
	}
	return nil
}

// AfterRead fails unless all reads so far were true at one instant.
func (tx *Tx) AfterRead() error {
	tx.reads++
	switch {
	case tx.reads > maxItems:
		return tx.Fail(tooLarge(maxItems, "reads"))
	case tx.cannotHold != nil && tx.reads > mostWithoutMemory:
		return tx.Fail(tx.cannotHold)
	case tx.isHolding && !tx.joint.IsAborted():
		return nil
	case !tx.isHolding && (tx.reads == 1 || tx.verify(true)):
		return nil
	}
	return tx.holdOrVerify(nil) // perhaps only the keys' neighbours have changed
}

func (tx *Tx) verify(skipLatest bool) bool {
	for i := range tx.members {
		if r := tx.members[i].reader; r != nil && !r.Verify(skipLatest) {
			return false
		}
	}
	return true
}

// holdOrVerify begins to hold the reads afresh, with room for the reads of next, unless next is nil. If there is no
// memory to hold the reads, it verifies them.
func (tx *Tx) holdOrVerify(next Reader) error {
	for tx.cannotHold == nil {
		tx.endCommit(false)
		err := tx.tryHold(next)
		switch {
		case err == nil:
			return nil
		case errors.Is(err, fault.ErrNoSpace):
			tx.endCommit(false)
			tx.cannotHold = err
		case !offptr.MustBeginAgain(err):
			return tx.Fail(err)
		case tx.ctx.Err() != nil:
			return tx.Fail(tx.ctx.Err())
		default:
			tx.endCommit(false)
			tx.backOff()
		}
	}
	if !tx.verify(false) {
		return tx.Fail(offptr.ErrChanged)
	}
	return nil
}

func (tx *Tx) tryHold(next Reader) error {
	if err := tx.beginJoint(); err != nil {
		return err
	}
	tx.isHolding = true
	tx.sortMembers()
	for i := range tx.members {
		m := &tx.members[i]
		if m.reader == nil || m.reader != next && m.reader.Room().Words == 0 {
			continue
		}
		if err := tx.joinCommit(m, tx.roomToHold(m)); err != nil {
			return err
		}
		if err := m.reader.Hold(m.commit); err != nil {
			return err
		}
	}
	if tx.joint.IsAborted() {
		return offptr.ErrAborted
	}
	return nil
}

// roomToHold returns the room for a member's record: enough to grow, and for all that an earlier run needed. It is
// generous because writers can slip in whenever a record is replaced.
func (tx *Tx) roomToHold(m *member) offptr.Room {
	const growth, spare = 4*shm.Normal + 1*shm.Tiny, 16*shm.Normal + 1*shm.Tiny
	now, earlier := m.part.Room(), tx.rooms[m.object]
	now.Words = max(now.Words, m.held)
	return offptr.Room{
		Words:  max(min(growth*now.Words, now.Words+maxItems), earlier.Words*5/4) + spare,
		Blocks: max(now.Blocks, earlier.Blocks*5/4) + spare,
	}
}

func (tx *Tx) rememberRooms() {
	if !tx.holdsFirst {
		return
	}
	if tx.rooms == nil {
		tx.rooms = map[shm.Offset]offptr.Room{}
	}
	for i := range tx.members {
		m := &tx.members[i]
		now, earlier := m.part.Room(), tx.rooms[m.object]
		tx.rooms[m.object] = offptr.Room{Words: max(now.Words, earlier.Words), Blocks: max(now.Blocks, earlier.Blocks)}
	}
}
