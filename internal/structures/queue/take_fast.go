package queue

import (
	"github.com/casement/casement/internal/shm"
)

// takeResult says how the fast path has fared.
type takeResult uint8

const (
	took         takeResult = iota
	noRecord                // the queue is empty
	unpublished             // a producer is filling in the first record
	lostRace                // another consumer was first
	needSlowPath            // anything else
)

// tryTake is the fast path. It takes from a published record in the chunk that c has open.
func (c *consumer) tryTake(mode Mode, most int) (_ shm.Memory, n int, _ takeResult) {
	head := &c.head
	if head.fastEnd == 0 {
		return shm.Memory{}, 0, needSlowPath
	}
	from := head.headCursor.Load()
	pos := from.position()
	if pos >= head.fastEnd {
		return shm.Memory{}, 0, needSlowPath
	}
	r := record{word: head.header(pos)}
	r.header = r.word.Load()
	end := pos.after(r.header.size())
	if c.root.returns.Load() != c.returnsSeen || end >= head.fastEnd {
		return shm.Memory{}, 0, needSlowPath
	}
	if r.header&^sizeMask != makeHeader(published, from.index(), 1, 0) || c.width >= 0 {
		return c.tryTakeFixedWidth(mode, most, from, r)
	}
	to := makeCursor(end, from.index()+1)
	if mode&Lease == 0 && from.lease() == 0 { // as tryClaim would, with no call
		if !head.headCursor.CompareAndSwap(from, to) {
			return shm.Memory{}, 0, lostRace
		}
		c.root.departures.NotifyOne()
		c.noteTaken()
	} else if result := c.tryClaim(mode, from, to); result != took {
		return shm.Memory{}, 0, result
	}
	if pos^end >= prefetchUnit { // the record crosses a multiple of it
		c.prefetch(pos, r.header.size())
	}
	return r.payload(), 1, took
}

// tryTakeFixedWidth takes messages of fixed width from a record, or says why that cannot be done.
func (c *consumer) tryTakeFixedWidth(mode Mode, most int, from cursor, r record) (_ shm.Memory, n int, _ takeResult) {
	h := r.header
	skipped := from.index() - h.first()
	n = min(most, h.count()-skipped)
	if h.phase() != published || skipped < 0 || n <= 0 || c.width < 0 || !c.holds(h.size(), h.count()) {
		return shm.Memory{}, 0, missFor(h)
	}
	to := from.pastMessages(h, n)
	if result := c.tryClaim(mode, from, to); result != took {
		return shm.Memory{}, 0, result
	}
	if from.position()^to.position() >= prefetchUnit {
		c.prefetch(from.position(), h.size())
	}
	return r.payload().Part(shm.Offset(skipped*c.width), shm.Size(n*c.width)), n, took
}

// tryClaim moves the head cursor. With Lease, c must have had its spare lease before it loaded the cursor.
func (c *consumer) tryClaim(mode Mode, from, to cursor) takeResult {
	if from.lease() != 0 && from != c.ownClaim {
		if !c.mem.Contains(from.lease().Offset(), leaseSize) {
			return needSlowPath
		}
		c.confirm(&c.head, from)
	}
	switch {
	case mode&Lease == 0:
		if !c.head.headCursor.CompareAndSwap(from, to) {
			return lostRace
		}
		c.root.departures.NotifyOne()
	case len(c.spares) == 0:
		return needSlowPath
	case !c.claimOnLease(from, to):
		return lostRace
	}
	c.noteTaken()
	return took
}

func (c *consumer) noteTaken() {
	shm.RaceAcquire(c.at.Offset())
	c.streak++
}

func missFor(h header) takeResult {
	switch {
	case h == vacantHeader:
		return noRecord
	case h.phase() == reserved:
		return unpublished
	}
	return needSlowPath
}

// A locked instruction hides no cache miss. So a consumer that has taken streamingAfter
// records in a row fetches those that lie prefetchAhead bytes on, a unit at a time.
const (
	streamingAfter = 16
	prefetchAhead  = 1024
	prefetchUnit   = 2 * shm.CacheLine
	longMessage    = prefetchAhead / 2
)

// prefetch follows the taking of the record at pos, whose payload has this size. If that is
// large, it is what gets fetched.
func (c *consumer) prefetch(pos position, size shm.Size) {
	if size >= longMessage {
		c.head.records.Prefetch(shm.Offset(pos.payload()), min(size, 4*prefetchAhead))
	} else if c.streak > streamingAfter {
		c.head.records.Prefetch(shm.Offset(pos+prefetchAhead), max(size, prefetchUnit))
	}
}

// retryTake repeats the fast path while what it missed may pass within microseconds. It
// returns took, needSlowPath, or for a caller that does not wait noRecord.
func (c *consumer) retryTake(mode Mode, most int, result takeResult) (messages shm.Memory, n int, _ takeResult) {
	const retries = 7
	for range retries {
		switch {
		case result == took || result == needSlowPath:
			return messages, n, result
		case result == lostRace:
			shm.Pause(backoff)
		case result == noRecord && mode&Wait == 0:
			c.streak = 0
			return messages, 0, noRecord
		case mode&Wait == 0 && !shm.Simulated: // look again at once
		case !c.spinForRecord():
			return messages, 0, needSlowPath
		}
		messages, n, result = c.tryTake(mode, most)
	}
	if result != took {
		result = needSlowPath
	}
	return messages, n, result
}

// spinForRecord spins briefly until the head record is neither vacant nor reserved, and reports whether to look again.
//
// A consumer that has caught up with a stream would take each cache line from
// under the producer. So it stays away in proportion to its last streak; after a
// single message, as in request and reply, not at all.
func (c *consumer) spinForRecord() bool {
	const awayPerRecord, maxAway = 4, 512 // units of shm.Pause
	streak := c.streak
	c.streak = 0
	if shm.Simulated {
		return false
	}
	if streak > 1 {
		shm.Pause(min(awayPerRecord*streak, maxAway))
		return true
	}
	pos := c.head.headCursor.Load().position()
	if pos >= c.head.fastEnd {
		return false
	}
	word := c.head.header(pos)
	return c.arrivals.Spin(func() bool { return word.Load().phase() > reserved })
}
