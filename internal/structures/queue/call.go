package queue

// The last chunk cannot be unlinked, even when all of it has been consumed. It may be large, and wherever it lies it splits
// the heap. So an empty queue appends a resting chunk, which is small and lies in the low zone, and then unlinks the chunk
// before. That happens
//
//   - at once, after a large message;
//   - when an allocation fails, in this queue or in another object of the process;
//   - when maintenance finds the queue empty twice running, with no message in between;
//   - when a handle is closed.
//
// Appending and unlinking are a producer's and a consumer's ordinary steps, with the same argument: the contents never
// change, and a push that comes between goes into either chunk. If a process dies between the steps, the next call that
// shrinks the log or consumes from it does the rest.

import (
	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/segment/heap"
	"github.com/casement/casement/internal/structures/chunklog"
	isync "github.com/casement/casement/internal/sync"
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

// try runs a slow path. After a panic, try leaves the context fit for the next call, and turns damage into an error.
func (c *call) try(f func() error) (err error) {
	finished := false
	defer func() {
		if !finished {
			c.producer.Tail, c.consumer.head = chunklog.OpenChunk{}, chunklog.OpenChunk{}
			c.producer.allowance = leavesShare
			c.change = nil
			_ = fault.Try(c.guard.Finish)
			err = fault.Caught(recover())
		}
	}()
	c.guard.RenewBudget()
	err = f()
	finished = true
	return err
}

// quietly is try for upkeep, and drops the error. The users' calls that meet the same damage report it.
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

// tidy ends each slow path. It lets go of a large message's chunk, so that the chunk is freed once the message is consumed,
// and not when the next message comes.
func (c *call) tidy() {
	head := &c.consumer.head
	if max(head.Solo, c.producer.Tail.Solo) > c.MaxChunk {
		if head.Solo > c.MaxChunk {
			c.consumer.seekFront()
		}
		if head.Solo > c.MaxChunk { // the head has not moved on, so it may be the last chunk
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
	for len(c.consumer.spares) > 0 {
		c.owned.disown(c.consumer.takeSpare()) // which may meet damage, so the lease is off the list first
	}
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

// shrink frees the last chunk, if the log has no message and nobody else protects the chunk. It waits for nothing, and runs
// no maintenance.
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
	_ = p.AppendEmpty(at, nil) // this fails only if the log has been closed
}

// newChange returns the context's change, which is empty. The caller must commit or release it.
func (c *call) newChange() *change {
	if c.change == nil {
		c.change = &change{call: c}
	}
	return c.change
}
