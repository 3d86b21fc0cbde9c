package queue

// How a consumer finds the front of the log, and lets go of the chunks behind it.

import (
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/segment/heap"
	"github.com/casement/casement/internal/shm"
)

// seekFront moves the head up to the next message, and returns its cursor and its record's
// header. If that is not published, the log has no message. It waits for another
// process only in cancel, and only briefly.
func (c *consumer) seekFront() (cursor, header) {
	head := &c.head
	if head.at == 0 {
		c.followHead()
	}
	for {
		front := head.headCursor.Load()
		word := head.header(front.position())
		switch h := word.Load(); h.phase() {
		case vacant, published:
			return front, h
		case reserved:
			if head.header(front.pastRecord(h).position()).Load().phase() == vacant {
				return front, h // it is in nobody's way
			}
			cancel(word, h)
		case sealed:
			next := head.next.Load()
			if !next.isChunk() {
				return front, h
			}
			c.confirm(head, front)
			c.unlinkHead(next.chunk())
			c.followHead()
		default:
			c.confirm(head, front)
			head.headCursor.CompareAndSwap(front, front.pastRecord(h))
		}
	}
}

// cancel cancels a reserved record, unless its producer publishes it within a few microseconds.
func cancel(word *shm.Word[header], h header) {
	const looks = 64 * shm.Normal
	for i := 0; i < looks && word.Load() == h; i++ {
		shm.Pause(4)
	}
	word.CompareAndSwap(h, h.in(cancelled))
}

func (c *consumer) followHead() {
	c.ownClaim = 0
	c.follow(&c.head, c.guard, headSlot, &c.root.head)
	if c.guard.ScanIfDue() {
		c.root.departures.NotifyOne() // a producer may be waiting for memory
	}
}

func (c *consumer) forgetHead() {
	c.head = openChunk{}
	c.guard.ClearHazard(headSlot)
}

func (c *consumer) unlinkHead(next offptr.Ptr[chunk]) {
	at := c.head.at
	if c.root.head.Load() != at {
		return
	}
	c.root.tail.CompareAndSwap(at, next)
	unlink := func() bool { return c.root.head.CompareAndSwap(at, next) }
	if at == firstChunkOf(c.at) { // which is no block, and cannot be retired
		unlink()
	} else {
		c.guard.Unlink(at.Block(), unlink)
	}
}

// allSettled reports whether every message before the head cursor front is done with.
func (c *consumer) allSettled(front cursor) bool {
	c.confirm(&c.head, front)
	return c.heldBefore(c.head.sequence(front)) == 0
}

// leaveLargeChunks lets go of a large message's chunk, so that it is freed once consumed
// and not when the next message comes.
func (c *call) leaveLargeChunks() {
	p, cons := &c.producer, &c.consumer
	if max(cons.head.solo, p.tail.solo) <= p.maxChunk {
		return
	}
	if cons.head.solo > p.maxChunk {
		c.passLargeHead()
	}
	p.forgetTail()
	cons.forgetHead()
	if p.guard.Scan() {
		p.root.departures.NotifyOne()
	}
}

// passLargeHead unlinks a large first chunk whose message has been taken. The last chunk
// cannot be unlinked, so it gives that one a small successor.
func (c *call) passLargeHead() {
	p, cons := &c.producer, &c.consumer
	_, h := cons.seekFront()
	if h.phase() != sealed || cons.head.solo <= p.maxChunk {
		return
	}
	_, err := p.seekEnd()
	if err == nil && p.tail.at == cons.head.at {
		_ = p.appendEmpty(heap.ReserveSize, heap.ReserveSize, offptr.Reserve) // or else the next call tries
	}
	p.forgetTail()
	cons.seekFront()
}
