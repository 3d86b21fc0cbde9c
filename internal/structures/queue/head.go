package queue

// How a consumer finds the front of the log, and lets go of the chunks behind it.

import (
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/chunklog"
)

// seekFront moves the head up to the next message, and returns its cursor and its record's
// header. If that is not published, the log has no message. It waits for another
// process only before it cancels a record, and only briefly.
func (c *consumer) seekFront() (chunklog.Cursor, chunklog.Header) {
	head := &c.head
	if head.At == 0 {
		c.followHead()
	}
	for {
		front := head.HeadCursor.Load()
		switch h := head.ReadHeader(c.guard, front.Position()); h.Phase() {
		case chunklog.Vacant, chunklog.Published:
			return front, h
		case chunklog.Reserved:
			if !head.CancelIfInTheWay(front, h) {
				return front, h
			}
		case chunklog.Sealed:
			next := head.Successor(c.guard)
			if !next.IsChunk() {
				return front, h
			}
			c.confirm(head, front)
			if c.UnlinkHead(c.guard, head.At, next.Chunk()) {
				c.unscanned += head.Size()
			}
			c.followHead()
		default:
			c.confirm(head, front)
			head.HeadCursor.CompareAndSwap(front, front.PastRecord(h))
		}
	}
}

func (c *consumer) followHead() {
	c.ownClaim = 0
	c.Follow(&c.head, c.guard, headSlot, &c.root.Head)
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
	c.unscanned += c.MaxChunk
	return c.isScanWorthwhile() && c.guard.Scan()
}

func (c *consumer) forgetHead() {
	c.head = chunklog.OpenChunk{}
	c.guard.ClearHazard(headSlot)
}

// allSettled reports whether every message before the head cursor front is done with.
func (c *consumer) allSettled(front chunklog.Cursor) bool {
	c.confirm(&c.head, front)
	seq := c.head.Sequence(front)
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
