package topic

import (
	"io"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/structures/chunklog"
)

// reach opens the chunk that had this place and serial number, or the head if that chunk has been
// dropped. It reports whether the chunk was kept.
func (c *call) reach(at offptr.Ptr[chunklog.Chunk], serial uint64) (isKept bool) {
	isKept = c.Reach(&c.reading, c.guard, readSlot, at, serial)
	c.readingSerial = c.reading.Serial.Load()
	return isKept
}

// openPlace opens the chunk of s's place in c, or moves s to the head if that chunk has been
// dropped.
func (s *Subscription) openPlace(c *call) {
	p := &s.place
	if p.chunk == 0 {
		*p = c.findChunkOf(s.wanted)
	}
	isOpen := c.reading.At != 0 && c.readingSerial == p.serial
	if !isOpen && !c.reach(p.chunk, p.serial) {
		*p = startOf(&c.reading)
	}
}

// findChunkOf returns the start of the chunk that has or will have the message with this number, or
// the start of the head if that message has been dropped. It leaves no chunk open.
func (c *call) findChunkOf(number uint64) place {
	c.forgetReading()
	defer c.forgetReading()
	c.Follow(&c.reading, c.guard, readSlot, &c.root.Head)
	for {
		found, next := startOf(&c.reading), c.reading.Successor(c.guard)
		if !next.IsChunk() {
			return found
		}
		c.reach(next.Chunk(), found.serial+1)
		if c.reading.MessagesBefore.Load() > number {
			return found
		}
	}
}

// leaveChunk moves s from a seal to the next chunk that is kept, or says why there is none.
func (s *Subscription) leaveChunk(c *call) error {
	next := c.reading.Successor(c.guard)
	switch next {
	case chunklog.NoSuccessor:
		return fault.ErrEmpty
	case chunklog.Closed:
		c.RaceAcquire()
		return io.EOF
	}
	isKept := c.reach(next.Chunk(), s.place.serial+1)
	start := startOf(&c.reading)
	if start.number < s.place.number || isKept && start.number != s.place.number {
		fault.Corrupt("the chunk at %#x begins with message %d, after %d", start.chunk, start.number, s.place.number)
	}
	s.place = start
	return nil
}
