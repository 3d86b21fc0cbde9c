package queue

// The last chunk cannot be unlinked, even when all of it has been consumed. It may be large,
// and wherever it lies it splits the heap. So an empty queue gives it a resting successor,
// which is small and lies in the low zone, and then unlinks it. That happens
//
//   - at once, after a large message;
//   - when an allocation fails, in this queue or in another object of the process;
//   - when maintenance finds the queue empty twice running, with no message in between;
//   - when a handle is closed.
//
// Appending and unlinking are a producer's and a consumer's ordinary steps, with the same
// argument: the contents never change, and a push that comes between goes into either chunk.
// After a death the next to shrink, or to consume, goes on from wherever it ended.

import (
	"time"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/segment/heap"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/chunklog"
	"github.com/casement/casement/internal/structures/lease"
	isync "github.com/casement/casement/internal/sync"
	"github.com/casement/casement/internal/txn"
)

// call is the queue's part of a per-call context.
type call struct {
	*Queue
	guard    *offptr.Guard
	lending  *isync.Lending
	producer producer
	consumer consumer
	change   *change           // made when first needed
	emptyAt  chunklog.Sequence // the front of the log when maintenance last found it empty
}

// lentCall is a per-call context that the caller has, and must release.
type lentCall = isync.Call[object.Call[call]]

func (c *call) init(q *Queue, g *offptr.Guard, l *isync.Lending) {
	*c = call{Queue: q, guard: g, lending: l}
	c.consumer = consumer{Queue: q, guard: g, call: c, tally: q.leases.TallyOf(g)}
	c.producer = producer{Queue: q, guard: g, consumer: &c.consumer, Appender: q.NewAppender(g, &c.producer)}
}

// run is Queue.do with a context that the caller hands over.
func run(lent *lentCall, f func(*call) error) error {
	defer lent.Release()
	c := &lent.State.Local
	return c.try(func() error {
		err := f(c)
		c.tidy()
		return err
	})
}

// try runs a slow path. If that panics, it leaves the context fit for the next call,
// and turns damage into an error.
func (c *call) try(f func() error) (err error) {
	finished := false
	defer func() {
		if !finished {
			c.producer.Tail, c.producer.mayUseAll, c.consumer.head, c.change = chunklog.OpenChunk{}, false, chunklog.OpenChunk{}, nil
			_ = fault.Try(c.guard.Finish)
			err = fault.Caught(recover())
		}
	}()
	c.guard.RenewBudget()
	err = f()
	finished = true
	return err
}

// quietly is try for upkeep. The calls that meet the same damage report it.
func (c *call) quietly(f func()) {
	_ = c.try(func() error {
		f()
		return nil
	})
}

// leaveLog lets go of both chunks. That must precede each use of the map, which needs all the hazard slots.
func (c *call) leaveLog() {
	c.producer.ForgetTail()
	c.consumer.head = chunklog.OpenChunk{}
	c.guard.ClearHazard(headSlot)
}

// tidy ends each slow path. It lets go of a large message's chunk, so that it is freed once consumed
// and not when the next message comes.
func (c *call) tidy() {
	head := &c.consumer.head
	if max(head.Solo, c.producer.Tail.Solo) > c.MaxChunk {
		if head.Solo > c.MaxChunk {
			c.consumer.seekFront()
		}
		if head.Solo > c.MaxChunk { // still, so it may be the last
			c.passLastChunk(offptr.Reserve)
		}
		c.leaveLog()
		c.consumer.unscanned += c.MaxChunk
	}
	c.consumer.scanIfDue()
}

// idle gives up what an idle context holds. It changes nothing in a queue that is in use.
func (c *call) idle() {
	c.leaveLog()
	c.quietly(func() {
		if c.isQuiet() {
			c.shrink()
		}
	})
	c.leaveLog()
	for _, l := range c.consumer.spares {
		c.owned.disown(l)
	}
	c.consumer.spares = c.consumer.spares[:0]
}

// isQuiet reports whether the log has a chunk to give up, and no message has come since the last look.
func (c *call) isQuiet() bool {
	head := &c.consumer.head
	c.consumer.followHead()
	front := head.HeadCursor.Load()
	phase := head.ReadHeader(c.guard, front.Position()).Phase()
	if phase == chunklog.Published || phase == chunklog.Reserved || c.isResting(head) && !head.Successor(c.guard).IsChunk() {
		return false
	}
	last := c.emptyAt
	c.emptyAt = head.Sequence(front)
	return c.emptyAt == last
}

// shrink frees the last chunk, if the log has no message and nobody else protects it.
// It waits for nothing, and runs no maintenance.
func (c *call) shrink() {
	c.passLastChunk(offptr.Try)
	c.leaveLog()
	if c.guard.Scan() {
		c.root.departures.NotifyOne()
	}
}

// passLastChunk unlinks the last chunk, if the log has no message.
func (c *call) passLastChunk(effort offptr.Effort) {
	if _, h := c.consumer.seekFront(); h.Phase() != chunklog.Published && !c.isResting(&c.consumer.head) {
		c.appendResting(effort)
		c.producer.ForgetTail()
		c.consumer.seekFront()
	}
}

func (c *call) isResting(o *chunklog.OpenChunk) bool { return c.IsFirst(o.At) || o.Resting.Load() != 0 }

// appendResting makes the last chunk a resting one, if there is memory and the log is open.
func (c *call) appendResting(effort offptr.Effort) {
	p := &c.producer
	if _, err := p.SeekEnd(); err != nil || c.isResting(&p.Tail) {
		return
	}
	at, err := offptr.AllocIn[chunklog.Chunk](c.guard, heap.PreferLow, heap.ReserveSize, effort)
	if err != nil {
		return
	}
	defer c.guard.Discard()
	p.InitChunk(at, heap.ReserveSize-chunklog.ChunkHeaderSize)
	at.Deref(c.mem).Resting.StoreRelease(1)
	_ = p.AppendEmpty(at, nil) // it fails only if the log has been closed
}

// refusal is a move, or a request for more leases, that has found no memory. That is slow, since it
// looks everywhere, so it stands for a while.
type refusal struct {
	size int // of the message
	at   time.Duration
}

// stands is false of nil. Under the scheduler no time passes.
func (r *refusal) stands() bool {
	return r != nil && (shm.Simulated || monotonicNow()-r.at < moveAgainAfter/10)
}

// move moves a held message to the map of the queue of a context, which may be c itself, and reports whether it could.
//
// A refusal stands for messages that are no shorter. Otherwise thousands would fall due
// again before a consumer had tried them all, and it would never get past them.
func (c *call) move(l *ownedLease, to *call, e lease.Envelope, due shm.Instant) bool {
	if last := c.refusedMove.Load(); last.stands() && len(e.Message) >= last.size {
		return false
	}
	err := c.commitMove(l, to, e, due)
	if lacksRoom(err) && !shm.Simulated { // under the scheduler no time passes, so these would never lapse
		c.refusedMove.Store(&refusal{len(e.Message), monotonicNow()})
		c.root.holdOff.postForMove(l.isLarge())
	}
	return err == nil
}

func (c *call) commitMove(l *ownedLease, to *call, e lease.Envelope, due shm.Instant) error {
	if to == c {
		if err := c.leaveRoomForDeadLetters(); err != nil {
			return err
		}
	}
	source, target := c.newChange(), to.newChange()
	if err := target.addEntry(e, due); err != nil {
		return err
	}
	source.cleared = append(source.cleared, clearing{Delivery{owned: l}, c})
	if to == c {
		return txn.Commit(c.handle.Attachment(), source)
	}
	target.origin = fromOtherQueue
	return txn.Commit(c.handle.Attachment(), source, target)
}

// hasRoomToSpare reports whether a retry's copy, or an error's text, may take memory. When every job fails, those could take the
// last pages before any job has failed often enough. None could then leave the queue, since a dead letter is a copy too.
func (q *Queue) hasRoomToSpare() bool {
	return q.deadLetters == nil || shm.Simulated || q.heap.HasSomeToSpare()
}

// leaveRoomForDeadLetters returns an error unless there is room to spare.
func (c *call) leaveRoomForDeadLetters() error {
	if c.hasRoomToSpare() {
		return nil
	}
	_, err := c.guard.AllocFrom(offptr.Source{Zone: heap.SparingSome, Effort: offptr.Reclaim}, heap.PageSize/2) // which frees what can be freed
	c.guard.Discard()
	return err
}

// moveToDeadLetters reports whether the dead-letter queue has taken a held message. There that is due at
// once, whatever the clock says, and has only its last error for a history.
func (c *call) moveToDeadLetters(l *ownedLease, e lease.Envelope) (moved bool) {
	e.History &= lease.Cause
	lent, err := c.deadLetters.handle.Calls.AcquireWithin()
	if err != nil { // the calls on that queue report what keeps it from working
		return false
	}
	_ = run(lent, func(to *call) error {
		moved = c.move(l, to, e, 0)
		return nil
	})
	return moved
}

// newChange returns the context's change, which is empty. The caller must commit or release it.
func (c *call) newChange() *change {
	if c.change == nil {
		c.change = &change{call: c}
	}
	return c.change
}
