package queue

// This file ends a delivery that was not acked, and moves its message to a map: the queue's own, or the dead-letter queue's.

import (
	"cmp"
	"log/slog"
	"time"

	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/segment/heap"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/lease"
	"github.com/casement/casement/internal/txn"
)

// moveAgainAfter is the delay of a message that the dead-letter queue has refused.
const moveAgainAfter = time.Second

// end ends a delivery that was not acked. The message goes to the dead-letter queue if it has failed too often, or else to
// the map if it has a delay or a new error. Otherwise, or if the move fails, its lease is returned.
//
// With no per-call context, c is nil and n has no text. The next consumer then moves a dead letter.
func (l *ownedLease) end(c *call, n lease.Nack) {
	q := l.queue
	q.trials.leave(l)
	e, due := q.leases.Envelope(l.Ref), dueAfter(n.Delay)
	e.History = e.History.After(n)
	hasNewText := len(n.ErrorText) > 0
	if hasNewText || n.Cause != lease.ErrorWithText {
		e.ErrorText = n.ErrorText
	}
	if c != nil && q.isDeadLetter(e.History) {
		if c.moveToDeadLetters(l, e) {
			return
		}
		name := q.handle.Name()
		q.log().Background(slog.LevelWarn, "the dead-letter queue has refused a message, which stays in its queue", name, "queue", name)
		due = max(due, dueAfter(moveAgainAfter))
	}
	// While moves lack memory, no memory is spent on a message that will soon be taken again.
	isBrief := q.root.holdOff.isForMoves() && due < dueAfter(moveAgainAfter)
	belongsInMap := (due != 0 || hasNewText) && !isBrief && !l.isLarge()
	if c != nil && belongsInMap && c.moveToMap(l, c, e, cmp.Or(due, shm.Now())) {
		return
	}
	hasAttached := hasNewText && q.hasRoomToSpare() && q.leases.AttachErrorText(c.guard, l.Ref, n.ErrorText)
	if hasNewText && !hasAttached {
		e.History = e.History.With(lease.Cause, lease.ErrorWithoutRoom)
	}
	l.Record(e.History, due)
	q.owned.disown(l)
}

// dueAfter returns when a delay that begins now will end, or zero if there is no delay.
func dueAfter(delay time.Duration) shm.Instant {
	if delay <= 0 {
		return 0
	}
	return shm.Now().Add(delay)
}

// moveToDeadLetters reports whether the dead-letter queue has taken a held message. A dead letter is due at
// once, whatever the clock says, and its history has only its last error.
func (c *call) moveToDeadLetters(l *ownedLease, e lease.Envelope) (moved bool) {
	e.History &= lease.Cause
	lent, err := c.deadLetters.handle.Calls.AcquireWithin()
	if err != nil { // the calls on the dead-letter queue report what keeps it from working
		return false
	}
	_ = run(lent, func(to *call) error {
		moved = c.moveToMap(l, to, e, 0)
		return nil
	})
	return moved
}

// shortage is a move, or a request for more leases, that has found no memory. Such a failure is slow, since
// the allocation looks everywhere, so it stands for a while.
type shortage struct {
	size int // of the message
	at   time.Duration
}

// stands reports whether a shortage, which may be nil, is recent. Under the scheduler no time passes.
func (s *shortage) stands() bool {
	return s != nil && (shm.Simulated || monotonicNow()-s.at < moveAgainAfter/10)
}

// moveToMap moves a held message to the map of the queue whose context is to, and reports whether it could. to may be c itself.
//
// A shortage stands for all messages that are no shorter. Otherwise thousands of messages would fall due
// again before a consumer had tried them all, and the consumer would never get past them.
func (c *call) moveToMap(l *ownedLease, to *call, e lease.Envelope, due shm.Instant) bool {
	if last := c.moveShortage.Load(); last.stands() && len(e.Message) >= last.size {
		return false
	}
	var err error
	if to == c {
		err = c.commitRetry(l, e, due)
	} else {
		err = c.commitDeadLetter(l, to, e, due)
	}
	if lacksRoom(err) && !shm.Simulated { // under the scheduler no time passes, so neither of these would lapse
		c.moveShortage.Store(&shortage{len(e.Message), monotonicNow()})
		c.root.holdOff.postForMove(l.isLarge())
	}
	return err == nil
}

// commitRetry puts a copy of a held message into the queue's own map, and clears the lease, in one commit.
func (c *call) commitRetry(l *ownedLease, e lease.Envelope, due shm.Instant) error {
	if err := c.leaveRoomForDeadLetters(); err != nil {
		return err
	}
	ch := c.newChange()
	if err := ch.addEntry(e, due); err != nil {
		return err
	}
	ch.cleared = append(ch.cleared, clearing{Delivery{owned: l}, c})
	return txn.Commit(c.handle.Attachment(), ch)
}

// commitDeadLetter puts a copy of a held message into another queue's map, and clears the lease, in one commit.
func (c *call) commitDeadLetter(l *ownedLease, to *call, e lease.Envelope, due shm.Instant) error {
	source, target := c.newChange(), to.newChange()
	if err := target.addEntry(e, due); err != nil {
		return err
	}
	target.origin = fromOtherQueue
	source.cleared = append(source.cleared, clearing{Delivery{owned: l}, c})
	return txn.Commit(c.handle.Attachment(), source, target)
}

// hasRoomToSpare reports whether a retry's copy, or an error's text, may take memory. When every job fails, the copies and
// texts could take the last pages before any job has failed often enough. No job could then leave the queue, since a dead
// letter is a copy too.
func (q *Queue) hasRoomToSpare() bool {
	return q.deadLetters == nil || shm.Simulated || q.heap.HasSomeToSpare()
}

// leaveRoomForDeadLetters returns an error unless there is room to spare. When in doubt it allocates a block
// and discards it, since an allocation frees what can be freed.
func (c *call) leaveRoomForDeadLetters() error {
	if c.hasRoomToSpare() {
		return nil
	}
	_, err := c.guard.AllocFrom(offptr.Source{Zone: heap.SparingSome, Effort: offptr.Reclaim}, heap.PageSize/2)
	c.guard.Discard()
	return err
}
