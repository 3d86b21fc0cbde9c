package chunklog

// How a reader goes from chunk to chunk. It cannot recheck the link that it came by, since an
// unlinked chunk keeps its link. But chunks are unlinked in order, so one is still linked
// if the head's serial number is no higher than its own.

import (
	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/offptr"
)

// Reach protects in a slot the chunk that had this place and serial number, and makes o that
// chunk. If it has been unlinked, o is the head instead, and Reach reports false. It uses FrontSlot too.
func (l *Log) Reach(o *OpenChunk, g *offptr.Guard, slot int, at offptr.Ptr[Chunk], serial uint64) (isLinked bool) {
	*o = OpenChunk{} // it loses its hazard now, whatever comes of the rest
	g.SetHazard(slot, at.Block())
	isLinked = l.OpenChunk(offptr.Protect(g, FrontSlot, &l.ends.Head)).Serial.Load() <= serial
	g.ClearHazard(FrontSlot)
	if !isLinked {
		at = offptr.Protect(g, slot, &l.ends.Head)
	}
	reached := l.OpenChunk(at)
	if found := reached.Serial.Load(); found < serial || isLinked != (found == serial) {
		fault.Corrupt("the chunk at %#x is out of order", at)
	}
	*o = reached
	return isLinked
}

// Visitor is shown a record, or the seal or vacant header that ends a chunk, and reports
// whether to go on.
type Visitor func(o *OpenChunk, c Cursor, h Header) bool

// Walk visits the headers of each chunk, from the cursor that start gives for it. It
// keeps the chunk in a slot, and changes nothing.
func (l *Log) Walk(g *offptr.Guard, slot int, start func(*OpenChunk) Cursor, visit Visitor) {
	l.WalkFrom(g, slot, Bookmark{}, start, visit)
}

// Bookmark is a place in a log that no hazard protects, so its chunk may have gone. The zero value lies before the head.
type Bookmark struct {
	chunk  offptr.Ptr[Chunk]
	serial uint64
	cursor Cursor
}

// Bookmark returns the place of a cursor in the chunk.
func (o *OpenChunk) Bookmark(c Cursor) Bookmark { return Bookmark{o.At, o.Serial.Load(), c.Untagged()} }

// WalkFrom is Walk that leaves out the headers before a bookmark.
func (l *Log) WalkFrom(g *offptr.Guard, slot int, from Bookmark, start func(*OpenChunk) Cursor, visit Visitor) {
	defer g.ClearHazard(slot)
	var o OpenChunk
	var first Cursor
	if from.chunk == 0 {
		l.Follow(&o, g, slot, &l.ends.Head)
	} else if l.Reach(&o, g, slot, from.chunk, from.serial) {
		first = from.cursor
	}
	for ; ; first = 0 {
		c := start(&o)
		if c.Untagged() < first {
			c = first
		}
		seal, goOn := o.walk(g, c, visit)
		if !goOn {
			return
		}
		next, nextSeq := o.Successor(g), o.Sequence(seal)
		if !next.IsChunk() {
			return
		}
		if l.Reach(&o, g, slot, next.Chunk(), o.Serial.Load()+1) && o.FirstSeq != nextSeq {
			fault.Corrupt("the chunk at %#x does not follow on from the one before", o.At)
		}
	}
}

// walk reports whether it came to a seal and visit wants more.
func (o *OpenChunk) walk(g *offptr.Guard, c Cursor, visit Visitor) (seal Cursor, goOn bool) {
	for {
		h := o.ReadHeader(g, c.Position())
		if !visit(o, c, h) || h == VacantHeader {
			return c, false
		}
		if h == SealHeader {
			return c, true
		}
		c = c.PastRecord(h)
	}
}

// Audit claims the chunks, and verifies their records. walk is the structure's use of Walk.
func (l *Log) Audit(a *object.Audit, walk func(Visitor)) {
	tail, passedTail := l.ends.Tail.Load(), false
	walk(func(o *OpenChunk, c Cursor, h Header) bool {
		if h.Phase() == Published {
			l.Messages(o, c, h, 1)
		}
		if h.Phase() == Vacant && o.Next.Load() != NoSuccessor && o.Header(c.Position()).Load() == h {
			fault.Corrupt("the chunk at %#x has a successor but no seal", o.At)
		}
		if h.Phase() == Vacant || h.Phase() == Sealed {
			passedTail = passedTail || o.At == tail
			if !l.IsFirst(o.At) {
				a.NoteLinked(o.At.Block(), o.Size())
			}
		}
		return true
	})
	if !passedTail && l.ends.Tail.Load() == tail {
		fault.Corrupt("its tail, %#x, is not one of its chunks", tail)
	}
}
