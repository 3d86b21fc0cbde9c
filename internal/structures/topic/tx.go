package topic

// A transaction's part in a topic stages the named positions that it moves, and then its messages
// (chunklog/batch.go). All take effect at the CAS of the commit's status.
//
// Only a position's owner stages the position, and does so while it holds the lock that Close needs
// to give the name up. The commit pins the node, which Forget may delete once the name is free.
// Whoever takes the name next settles the word (position.go), so no commit moves a position after
// its next owner has read that position.
//
// If the owner of a commit dies after the CAS, sleeping subscribers find its messages after one bounded sleep,
// and the dropping is left to whoever links the next chunk.

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/segment/heap"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/chunklog"
	"github.com/casement/casement/internal/txn"
)

var (
	errUnnamed       = fmt.Errorf("%w: only a subscription from Resume has a position to commit", fs.ErrInvalid)
	errNothingInHand = fmt.Errorf("%w: the subscription has no message in hand that is not done", fs.ErrInvalid)
	errInTransaction = fmt.Errorf("%w: a transaction is committing the subscription's message", fs.ErrInvalid)
)

// part is what a transaction does in a topic, and implements txn.Part. A per-call context keeps its
// part between transactions, to reuse the buffers.
type part struct {
	partRun
	batch         chunklog.Batch
	subscriptions []*Subscription // the transaction marks their messages in hand done
}

// partRun is what a part knows of one run of the transaction's function.
type partRun struct {
	call        *call
	lent        *lentCall
	shortage    shortage
	mustDrop    bool // the last attempt has found no room
	isCommitted bool
}

// partIn returns the topic's part in a transaction, which another handle may have added. Its errors
// name the segment and the topic.
func (t *Topic) partIn(tx *txn.Tx) (*part, error) {
	if err := tx.Check(t.handle.Attachment()); err != nil {
		return nil, t.Wrap(err)
	}
	if t.handle.IsClosed() {
		return nil, t.fail(tx, fault.ErrClosed)
	}
	if p, isFound := tx.Find(t.handle.Entry()).(*part); isFound {
		return p, nil
	}
	lent, err := txn.Acquire(tx, &t.handle.Calls)
	if err != nil {
		return nil, t.fail(tx, err)
	}
	c := &lent.State.Local
	c.part.partRun = partRun{call: c, lent: lent}
	return &c.part, t.Wrap(tx.Join(t.handle.Entry(), &c.part))
}

func (t *Topic) fail(tx *txn.Tx, err error) error { return tx.Fail(t.Wrap(err)) }

// PublishIn is Publish in a transaction.
func (t *Topic) PublishIn(tx *txn.Tx, message []byte) error {
	p, err := t.partIn(tx)
	if err != nil {
		return err
	}
	if err := tx.CountChange(); err != nil {
		return t.Wrap(err)
	}
	if err := chunklog.RequireFit(p.batch.Size()+shm.Size(len(message)), t.handle.Domain.Heap.Largest()); err != nil {
		return t.fail(tx, err)
	}
	p.batch.Add(message)
	return nil
}

// CommitIn is Commit in a transaction. Its errors make the transaction fail. Otherwise the
// transaction could commit and leave the message undone, and its effects would be repeated.
func (s *Subscription) CommitIn(tx *txn.Tx) error {
	t := s.topic
	if tx != nil && s.position != nil && s.done != s.wanted { // also if the transaction has failed already
		tx.OnFailure(s.repeatMessage)
	}
	p, err := t.partIn(tx)
	switch {
	case err != nil:
		return err
	case s.isClosed.Load():
		return t.fail(tx, fault.ErrClosed)
	case s.position == nil:
		return t.fail(tx, errUnnamed)
	case s.done == s.wanted:
		return t.fail(tx, errNothingInHand)
	case s.committer == p:
		return nil
	case s.committer != nil:
		return t.fail(tx, errInTransaction)
	}
	s.committer = p
	p.subscriptions = append(p.subscriptions, s)
	return t.Wrap(tx.CountChange())
}

func (s *Subscription) repeatMessage() { s.mustRepeat = true }

func (p *part) Guard() *offptr.Guard { return p.call.guard }

func (p *part) Room() offptr.Room {
	return p.batch.Room().Plus(offptr.Room{Words: len(p.subscriptions)})
}

// Prepare drops old messages, if there was no room for the last attempt or is none for the commit's record.
func (p *part) Prepare() error {
	c := p.call
	c.followRetention()
	for p.batch.Len() > 0 && !p.shortage.isFinal && (p.mustDrop || !p.hasRoomForRecord()) {
		p.mustDrop = false
		if err := c.dropForShortage(&p.shortage, p.batch.Size()-shm.WordSize); err != nil {
			return c.Wrap(err)
		}
	}
	return nil
}

// hasRoomForRecord tries the allocation that the transaction is about to make for its commit's
// record. A failure of that allocation would end the transaction.
func (p *part) hasRoomForRecord() bool {
	size, g := p.Room().RecordSize(), p.call.guard
	if size <= heap.ReserveSize {
		return true
	}
	_, err := g.AllocAtLeast(offptr.Source{Effort: offptr.Reclaim}, size, heap.PageSize/2)
	g.Discard()
	return !errors.Is(err, fault.ErrNoSpace)
}

func (p *part) Build(commit *offptr.Commit) error {
	return p.explain(p.call.Build(commit, &p.batch))
}

func (p *part) Stage(commit *offptr.Commit) error {
	for _, s := range p.subscriptions {
		if err := s.stagePosition(commit); err != nil {
			return s.Wrap(err)
		}
	}
	return p.explain(p.call.Stage(commit, &p.batch))
}

// explain turns a shortage into another attempt, for as long as dropping may help.
func (p *part) explain(err error) error {
	if errors.Is(err, fault.ErrNoSpace) && !p.shortage.isFinal {
		p.mustDrop = true
		return offptr.ErrAborted
	}
	return p.call.Wrap(err)
}

func (s *Subscription) stagePosition(commit *offptr.Commit) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.isClosed.Load() {
		return fault.ErrClosed
	}
	commit.Pin(s.node.Block())
	if !offptr.Stage(commit, &s.position.next, s.done, s.wanted) {
		fault.Corrupt("another has moved the position at %#x", s.node)
	}
	return nil
}

func (p *part) Ended(committed bool) {
	p.isCommitted = committed
	if committed {
		for _, s := range p.subscriptions {
			s.noteDone()
		}
	}
	p.call.Ended(&p.batch, committed)
	if committed && p.batch.Len() > 0 {
		p.call.root.arrivals.Notify()
	}
}

func (p *part) Release() {
	c := p.call
	defer p.lent.Release()
	for _, s := range p.subscriptions {
		s.committer = nil
	}
	p.subscriptions = slices.Delete(p.subscriptions, 0, len(p.subscriptions))
	_ = c.try(func() error { // the next call that meets the damage reports it
		switch {
		case !p.isCommitted: // damage may have left the guard in any state
			c.forgetChunks()
			c.guard.Finish()
		case p.batch.Len() > 0:
			c.dropIfExtended()
		}
		c.guard.ScanIfDue()
		return nil
	})
	p.batch.Reset()
}
