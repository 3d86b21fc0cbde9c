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
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/segment/heap"
	"github.com/casement/casement/internal/structures/chunklog"
)

func (v *view) isResting(o *chunklog.OpenChunk) bool {
	return v.IsFirst(o.At) || o.Resting.Load() != 0
}

// appendResting makes the last chunk a resting one, if there is memory and the log is open.
func (p *producer) appendResting(effort offptr.Effort) {
	_, err := p.SeekEnd()
	if err != nil || p.isResting(&p.Tail) {
		return
	}
	at, err := offptr.AllocIn[chunklog.Chunk](p.guard, heap.PreferLow, heap.ReserveSize, effort)
	if err != nil {
		return
	}
	defer p.guard.Discard()
	p.InitChunk(at, heap.ReserveSize-chunklog.ChunkHeaderSize)
	at.Deref(p.mem).Resting.StoreRelease(1)
	_ = p.AppendEmpty(at, nil) // it fails only if the log has been closed
}

// passLastChunk unlinks the last chunk, if the log has no message.
func (c *call) passLastChunk(effort offptr.Effort) {
	p, cons := &c.producer, &c.consumer
	_, h := cons.seekFront()
	if h.Phase() == chunklog.Published || cons.isResting(&cons.head) {
		return
	}
	p.appendResting(effort)
	p.ForgetTail()
	cons.seekFront()
}

// shrink frees the last chunk, if the log has no message and nobody else protects it.
// It waits for nothing, and runs no maintenance.
func (c *call) shrink() {
	c.passLastChunk(offptr.Try)
	c.leaveLog()
	if c.consumer.guard.Scan() {
		c.consumer.root.departures.NotifyOne()
	}
}

// tryShrink is shrink for callers that have no use for an error.
func (c *call) tryShrink() {
	_ = c.try(func() error {
		c.shrink()
		return nil
	})
}

// shrinkIfQuiet is maintenance's part. It changes nothing in a queue that is in use.
func (c *call) shrinkIfQuiet() {
	_ = c.try(func() error {
		if c.isQuiet() {
			c.shrink()
		}
		return nil
	})
}

// isQuiet reports whether the log has a chunk to give up, and no message has come since the last look.
func (c *call) isQuiet() bool {
	cons := &c.consumer
	head := &cons.head
	cons.forgetHead()
	cons.followHead()
	if cons.isResting(head) && !head.Successor(cons.guard).IsChunk() {
		return false
	}
	front := head.HeadCursor.Load()
	if phase := head.ReadHeader(cons.guard, front.Position()).Phase(); phase == chunklog.Published || phase == chunklog.Reserved {
		return false
	}
	last := c.emptyAt
	c.emptyAt = head.Sequence(front)
	return c.emptyAt == last
}

// leaveLargeChunks lets go of a large message's chunk, so that it is freed once consumed
// and not when the next message comes.
func (c *call) leaveLargeChunks() {
	p, cons := &c.producer, &c.consumer
	if max(cons.head.Solo, p.Tail.Solo) <= p.MaxChunk {
		return
	}
	if cons.head.Solo > p.MaxChunk {
		c.passLargeHead()
	}
	c.leaveLog()
	cons.scanAfter(p.MaxChunk)
}

// passLargeHead unlinks a large first chunk whose message has been taken.
func (c *call) passLargeHead() {
	cons := &c.consumer
	cons.seekFront()
	if cons.head.Solo > cons.MaxChunk {
		c.passLastChunk(offptr.Reserve)
	}
}
