package queue

// How a consumer finds the front of the log, and lets go of the chunks behind it.

import (
	"github.com/casement/casement/internal/offptr"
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
	if c.isScanWorthwhile() && c.guard.ScanIfDue() {
		c.root.departures.NotifyOne() // a producer may be waiting for memory
	}
}

// isScanWorthwhile reports whether to look for chunks to free now. A scan reads every lease
// for its pin, so it is put off until it may free as many bytes as it reads, unless a producer
// is short of memory. Maintenance scans on each tick in any case.
func (c *consumer) isScanWorthwhile() bool {
	if c.unscanned == 0 {
		return false
	}
	if c.unscanned < leaseSize*shm.Size(c.leaseIndex().total) && !c.grant(memoryWanted) {
		return false
	}
	c.unscanned = 0
	return true
}

// scanAfterLargeChunk follows the dropping of a hazard or a pin on a large message's chunk.
func (c *consumer) scanAfterLargeChunk() (freedAny bool) {
	c.unscanned += c.maxChunk
	return c.isScanWorthwhile() && c.guard.Scan()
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
	} else if c.guard.Unlink(at.Block(), unlink) {
		c.unscanned += c.head.size()
	}
}

// allSettled reports whether every message before the head cursor front is done with.
func (c *consumer) allSettled(front cursor) bool {
	c.confirm(&c.head, front)
	seq := c.head.sequence(front)
	if c.lastHeld != 0 && c.lastHeld.Deref(c.mem).state.Load().isHeldBefore(seq) {
		return false
	}
	for at, l := range c.leases {
		if l.state.Load().isHeldBefore(seq) {
			c.lastHeld = at
			return false
		}
	}
	return true
}
