package queue

import (
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/chunklog"
)

// takeResult says how the fast path has fared.
type takeResult uint8

const (
	took         takeResult = iota
	noRecord                // the queue is empty
	notDue                  // the log is, but the clock may say that a delayed message is due
	unpublished             // a producer is filling in the first record
	lostRace                // another consumer was first
	needSlowPath            // anything else
)

// tryTake is the fast path. It takes from a published record in the chunk that c has open.
func (c *consumer) tryTake(mode Mode, most int) (_ shm.Memory, n int, _ takeResult) {
	head := &c.head
	if head.FastEnd == 0 {
		return shm.Memory{}, 0, needSlowPath
	}
	from := head.HeadCursor.Load()
	pos := from.Position()
	if pos >= head.FastEnd {
		return shm.Memory{}, 0, needSlowPath
	}
	r := chunklog.Record{Word: head.HeaderOf(pos, shm.WordSize)}
	r.Header = r.Word.Load()
	end := pos.After(r.Header.Size())
	if c.hasNews() {
		return shm.Memory{}, 0, needSlowPath
	}
	if end >= head.FastEnd {
		return shm.Memory{}, 0, c.missFor(r)
	}
	if r.Header&^chunklog.SizeMask != chunklog.MakeHeader(chunklog.Published, from.Index(), 1, 0) || c.Width >= 0 {
		return c.tryTakeFixedWidth(mode, most, from, r)
	}
	to := chunklog.MakeCursor(end, from.Index()+1)
	if mode&Lease == 0 && leaseOf(from) == 0 { // as tryClaim would, with no call
		if !head.HeadCursor.CompareAndSwap(from, to) {
			return shm.Memory{}, 0, lostRace
		}
		c.root.departures.NotifyOne()
		c.noteTaken()
	} else if result := c.tryClaim(mode, from, to, r.Payload()); result != took {
		return shm.Memory{}, 0, result
	}
	if pos^end >= chunklog.PrefetchUnit { // the record crosses a multiple of it
		c.head.Prefetch(pos, r.Header.Size(), c.streak)
	}
	return r.Payload(), 1, took
}

// tryTakeFixedWidth takes messages of fixed width from a record, or says why that cannot be done.
func (c *consumer) tryTakeFixedWidth(mode Mode, most int, from chunklog.Cursor, r chunklog.Record) (_ shm.Memory, n int, _ takeResult) {
	h := r.Header
	skipped := from.Index() - h.First()
	n = min(most, h.Count()-skipped)
	if h.Phase() != chunklog.Published || skipped < 0 || n <= 0 || c.Width < 0 || !c.Holds(h.Size(), h.Count()) {
		return shm.Memory{}, 0, c.missFor(r)
	}
	to, messages := from.PastMessages(h, n), r.Payload().Part(shm.Offset(skipped*c.Width), shm.Size(n*c.Width))
	if result := c.tryClaim(mode, from, to, messages); result != took {
		return shm.Memory{}, 0, result
	}
	if from.Position()^to.Position() >= chunklog.PrefetchUnit {
		c.head.Prefetch(from.Position(), h.Size(), c.streak)
	}
	return messages, n, took
}

// tryClaim moves the head cursor. With Lease, c must have had its spare lease before it loaded the cursor.
func (c *consumer) tryClaim(mode Mode, from, to chunklog.Cursor, messages shm.Memory) takeResult {
	if leaseOf(from) != 0 && from != c.ownClaim {
		if !c.mem.Contains(leaseOf(from).Offset(), leaseSize) {
			return needSlowPath
		}
		c.confirm(&c.head, from)
	}
	switch {
	case mode&Lease == 0:
		if !c.head.HeadCursor.CompareAndSwap(from, to) {
			return lostRace
		}
		c.root.departures.NotifyOne()
	case len(c.spares) == 0:
		return needSlowPath
	case !c.claimOnLease(from, to, makeExtent(c.mem.OffsetOf(messages.Base()).Minus(c.head.At.Offset()), messages.Size())):
		return lostRace
	}
	c.noteTaken()
	return took
}

// claimOnLease moves the head cursor past one message, in the name of the last spare lease.
func (c *consumer) claimOnLease(from, to chunklog.Cursor, message extent) bool {
	last := len(c.spares) - 1
	h, seq := c.spares[last], c.head.Sequence(from)
	l := h.lease
	l.block.StoreRelease(c.head.At.Block())
	l.message.StoreRelease(message)
	l.history.StoreRelease(firstDelivery)
	l.errorText.StoreRelease(0)
	l.state.StoreRelease(logState(pending, seq))
	if !c.head.HeadCursor.CompareAndSwap(from, withLease(to, h.at)) {
		l.state.StoreRelease(0)
		return false
	}
	c.forgetSummary(l)
	l.state.StoreRelease(logState(held, seq))
	c.spares, c.holding, c.ownClaim = c.spares[:last], h, withLease(to, h.at)
	return true
}

func (c *consumer) noteTaken() {
	c.RaceAcquire()
	c.streak++
}

func (c *consumer) backOff() { c.contention.BackOff(c.head.Sequence(c.head.HeadCursor.Load())) }

// missFor says why the record at the head cannot be taken. It reads the end of the log again, so
// that the log was still empty when nothing else was there either.
func (c *consumer) missFor(r chunklog.Record) takeResult {
	switch {
	case r.Header.Phase() == chunklog.Reserved && !offptr.IsStaged(r.Header):
		return unpublished
	case !c.isAtEnd(r.Header):
		return needSlowPath
	case c.hasOnlyLog() && c.isAtEnd(r.Word.Load()):
		return noRecord
	}
	return notDue
}

// isAtEnd reports whether a header of the head chunk ends a log that is open.
func (c *consumer) isAtEnd(h chunklog.Header) bool {
	return h == chunklog.VacantHeader || h == chunklog.SealHeader && c.head.Next.Load() == chunklog.NoSuccessor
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
			c.backOff()
		case result == noRecord && mode&Wait == 0:
			c.streak = 0
			return messages, 0, noRecord
		case result == notDue && mode&Wait == 0:
			return messages, 0, needSlowPath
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
func (c *consumer) spinForRecord() bool {
	if c.streak.StayAway(c.arrivals()) {
		return true
	}
	if shm.Simulated {
		return false
	}
	pos := c.head.HeadCursor.Load().Position()
	if pos >= c.head.FastEnd {
		return false
	}
	word := c.head.Header(pos)
	return c.arrivals().Spin(func() bool { return word.Load().Phase() > chunklog.Reserved })
}
