package txn

import (
	"context"
	"errors"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/segment/heap"
)

// Commit commits parts that a structure has made by itself, outside Do, and then releases them. They
// stage in the order given, and may not read. After an error nothing has changed.
func Commit(a *object.Attachment, parts ...Part) error {
	tx := newTx(context.Background(), a)
	defer tx.finish(false)
	for _, p := range parts {
		tx.members = append(tx.members, member{part: p})
	}
	return tx.commit()
}

// commit repeats its attempt until an attempt takes effect, or fails for a reason that the next attempt would meet too.
func (tx *Tx) commit() error {
	tx.stepIn()
	if !tx.hasChanges() {
		return nil
	}
	tx.sortMembers()
	for {
		err := tx.tryCommit()
		wasHolding := err != nil && tx.isHolding && !tx.joint.IsAborted()
		tx.endCommit(err == nil)
		if errors.Is(err, fault.ErrSendClosed) && !wasHolding {
			return tx.unlessStale(err)
		}
		if err == nil || !offptr.MustBeginAgain(err) {
			return err
		}
		tx.backOff()
		if err := tx.ctx.Err(); err != nil {
			return err
		}
	}
}

// unlessStale returns a commit's error only if the reads are still true. Whoever closed a queue may have changed them
// first, and the next run may then push nothing.
func (tx *Tx) unlessStale(refusal error) (err error) {
	defer tx.catch(&err)
	if !tx.verify(false) {
		return offptr.ErrChanged
	}
	return refusal
}

func (tx *Tx) hasChanges() bool {
	for i := range tx.members {
		if reader := tx.members[i].reader; reader == nil || reader.HasChanges() {
			return true
		}
	}
	return false
}

// sortMembers puts the parts in the order in which all transactions stage, so that two transactions seldom wait for
// each other. Logs come last, since a stage in a log holds up every producer.
func (tx *Tx) sortMembers() {
	precedes := func(a, b *member) bool {
		if (a.reader == nil) != (b.reader == nil) {
			return b.reader == nil
		}
		return a.object < b.object
	}
	for m, sorted := tx.members, 1; sorted < len(m); sorted++ {
		for i := sorted; i > 0 && precedes(&m[i], &m[i-1]); i-- {
			m[i], m[i-1] = m[i-1], m[i]
		}
	}
}

// tryCommit makes one attempt. If a commit already holds the reads, it goes on with that commit.
func (tx *Tx) tryCommit() (err error) {
	defer tx.catch(&err)
	for i := range tx.members {
		if m := &tx.members[i]; m.commit == nil && err == nil {
			err = m.part.Prepare()
		}
	}
	if err == nil && !tx.isHolding && len(tx.members) > 1 {
		err = tx.attachment.Segment.Wrap(tx.beginJoint())
	}
	for i := 0; i < len(tx.members) && err == nil; i++ {
		m := &tx.members[i]
		if m.commit == nil {
			err = tx.attachment.Segment.Wrap(tx.joinCommit(m, m.part.Room()))
		}
		if err == nil {
			err = m.part.Build(m.commit)
		}
	}
	for i := 0; i < len(tx.members) && err == nil; i++ {
		err = tx.members[i].part.Stage(tx.members[i].commit)
	}
	if err == nil && !tx.joint.TakeEffect() {
		return offptr.ErrAborted
	}
	return err
}

// catch is fault.Catch that adds the segment's name.
func (tx *Tx) catch(err *error) {
	if recovered := recover(); recovered != nil {
		*err = tx.attachment.Segment.Wrap(fault.Caught(recovered))
	}
}

func (tx *Tx) beginJoint() error { return tx.joint.Begin(tx.attachment.Env()) }

// joinCommit gives a member its part of the commit. A small record may come from the reserve, so that
// transactions which delete or acknowledge can drain a full segment.
func (tx *Tx) joinCommit(m *member, room offptr.Room) (err error) {
	source := offptr.Source{Effort: offptr.Reclaim}
	if room.RecordSize() <= heap.ReserveSize {
		source.Effort = offptr.Reserve
	}
	tx.attachment.Directory.WantPatrols()
	m.commit, err = m.part.Guard().BeginCommit(source, room, tx.failures)
	if err != nil {
		return err
	}
	tx.joined++
	tx.joint.Add(m.commit)
	return nil
}

// endCommit ends the commit, if one has begun. Damage cannot change the outcome, and is left for later calls to meet.
func (tx *Tx) endCommit(committed bool) {
	tx.isHolding = false
	for tx.joint.IsOpen() || tx.joined > 0 {
		_ = fault.Try(func() { tx.endParts(committed) })
	}
}

// endParts forgets each part's commit before it ends that commit. So after damage it can be called
// again, for the other parts.
func (tx *Tx) endParts(committed bool) {
	tx.joint.End()
	for i := range tx.members {
		m := &tx.members[i]
		if commit := m.commit; commit != nil {
			m.commit = nil
			tx.joined--
			commit.End() // damage in another part may have kept joint.End from ending this commit
			m.part.Ended(committed)
		}
	}
}
