package queue

import (
	"errors"
	"io"
	"unsafe"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/chunklog"
	"github.com/casement/casement/internal/structures/delayed"
	"github.com/casement/casement/internal/structures/lease"
)

// consumer is what a per-call context remembers of the end from which messages are taken.
type consumer struct {
	*Queue
	guard *offptr.Guard
	tally *lease.Tally // the guard's
	call  *call

	head   chunklog.OpenChunk
	streak chunklog.Streak
	// ownCursor is the head cursor as this consumer's last Receive left it. The lease that it names is confirmed already.
	ownCursor  chunklog.Cursor
	contention chunklog.Contention
	clones     cloneBuffer
	unscanned  shm.Size // about how many bytes the consumer has retired since its last scan
	taker      delayed.Taker
	spares     []*ownedLease // leases that the consumer owns, with no message on them
	search     lease.Search

	// These two fields are for the methods of the consumer's latest Taken.
	delivery     Delivery
	usedSlowPath bool
}

// takeResult says how an attempt to take a message has fared.
type takeResult uint8

const (
	took         takeResult = iota
	noMessage               // the queue is empty
	maybeDue                // the log is empty, but a delayed message may be due
	unpublished             // a producer is filling in the first record
	lostRace                // another consumer was first
	needSlowPath            // anything else
)

// tryTake is the fast path. It takes from a published record in the chunk that c has open.
func (c *consumer) tryTake(mode Mode, most int) (messages shm.Memory, n int, _ takeResult) {
	head := &c.head
	if head.FastEnd == 0 {
		return messages, 0, needSlowPath
	}
	from := head.HeadCursor.Load()
	pos := from.Position()
	if pos >= head.FastEnd {
		return messages, 0, needSlowPath
	}
	word := head.HeaderOf(pos, shm.WordSize)
	h := word.Load()
	if c.mayHaveRetry() {
		return messages, 0, needSlowPath
	}
	r, end := chunklog.Record{Word: word, Header: h}, pos.After(h.Size())
	if end >= head.FastEnd || h.Phase() != chunklog.Published {
		return messages, 0, c.missFor(r)
	}
	to := chunklog.MakeCursor(end, from.Index()+1)
	messages, n = r.Payload(), 1
	if c.Width >= 0 || h&^chunklog.SizeMask != chunklog.MakeHeader(chunklog.Published, from.Index(), 1, 0) { // the record may have several messages
		skipped := from.Index() - h.First()
		n = min(most, h.Count()-skipped)
		if skipped < 0 || n <= 0 || c.Width < 0 || !c.Holds(h.Size(), h.Count()) {
			return messages, 0, needSlowPath
		}
		to, messages = from.PastMessages(h, n), messages.Part(shm.Offset(skipped*c.Width), shm.Size(n*c.Width))
	}
	if mode&Lease == 0 && lease.Of(from) == 0 { // as advance would, with no call
		if !head.HeadCursor.CompareAndSwap(from, to) {
			return messages, 0, lostRace
		}
		c.root.departures.NotifyOne()
		c.noteTaken()
	} else if result := c.advance(mode, from, to, messages); result != took {
		return messages, 0, result
	}
	if pos^to.Position() >= chunklog.PrefetchUnit { // the record crosses a multiple of the unit
		head.Prefetch(pos, h.Size(), c.streak)
	}
	return messages, n, took
}

// advance moves the head cursor past messages. With Lease, c must have had its spare lease before it loaded the cursor.
func (c *consumer) advance(mode Mode, from, to chunklog.Cursor, messages shm.Memory) takeResult {
	if lease.Of(from) != 0 && from != c.ownCursor {
		if !c.mem.Contains(lease.Of(from).Offset(), lease.Size) {
			return needSlowPath
		}
		c.leases.Confirm(&c.head, from)
	}
	switch {
	case mode&Lease == 0:
		if !c.head.HeadCursor.CompareAndSwap(from, to) {
			return lostRace
		}
		c.root.departures.NotifyOne()
	case len(c.spares) == 0:
		return needSlowPath
	default:
		distance := c.mem.OffsetOf(messages.Base()).Minus(c.head.At.Offset())
		if !c.tally.Advance(c.spare().Ref, &c.head, from, to, lease.MakeExtent(distance, messages.Size()), c.clock.Now()) {
			return lostRace
		}
		c.delivery = c.useSpare(to, to.Position() == from.Position())
	}
	c.noteTaken()
	return took
}

func (c *consumer) spare() *ownedLease { return c.spares[len(c.spares)-1] }

func (c *consumer) takeSpare() *ownedLease {
	l := c.spare()
	c.spares = c.spares[:len(c.spares)-1]
	return l
}

// useSpare makes a delivery of the spare lease, after the head cursor has moved in that lease's name.
func (c *consumer) useSpare(to chunklog.Cursor, isPacked bool) Delivery {
	l := c.takeSpare()
	l.isPacked, c.ownCursor = isPacked, l.Tag(to)
	return Delivery{owned: l, ticket: l.ticket.Load()}
}

func (c *consumer) noteTaken() {
	c.RaceAcquire()
	c.streak++
}

// missFor says why the record at the head cannot be taken. Before it says noMessage it reads the end of the log again, which
// shows that the log, the leases and the map had nothing at one instant.
func (c *consumer) missFor(r chunklog.Record) takeResult {
	switch {
	case r.Header.Phase() == chunklog.Reserved && !offptr.IsStaged(r.Header):
		return unpublished
	case !c.isAtEnd(r.Header):
		return needSlowPath
	case c.hasOnlyLog() && c.isAtEnd(r.Word.Load()):
		return noMessage
	}
	return maybeDue
}

// isAtEnd reports whether a header of the head chunk ends a log that is open.
func (c *consumer) isAtEnd(h chunklog.Header) bool {
	return h == chunklog.VacantHeader || h == chunklog.SealHeader && c.head.Next.Load() == chunklog.NoSuccessor
}

// awaitRetry follows a miss of the fast path. If the cause of the miss may pass within microseconds, it waits that long and
// reports true.
func (c *consumer) awaitRetry(mode Mode, miss takeResult) bool {
	switch {
	case miss == needSlowPath:
		return false
	case miss == lostRace:
		c.contention.BackOff(c.head.Sequence(c.head.HeadCursor.Load()))
		return true
	case mode&Wait == 0:
		c.streak = 0
		return miss == unpublished && !shm.Simulated
	case c.streak.StayAway(c.arrivals()):
		return true
	}
	pos := c.head.HeadCursor.Load().Position()
	return pos < c.head.FastEnd && c.arrivals().Spin(func() bool { return c.head.Header(pos).Load().Phase() > chunklog.Reserved })
}

// take is the slow path. It takes a returned message if there is one, and otherwise from the map or the log.
// It repeats only when another call has made progress, or after it has looked for memory.
func (c *consumer) take(mode Mode, most int) (shm.Memory, int, error) {
	var noMemory error // why the last round got no lease, or no record for a commit
	for {
		hasLease := mode&Lease == 0 || len(c.spares) > 0 // the cursor must be read after the lease is ours
		from, h := c.seekFront()
		chunk, isLogEmpty := c.head.At, h.Phase() != chunklog.Published
		if noMemory != nil || c.mayHaveRetry() || isLogEmpty && !c.hasOnlyLog() {
			message, result, err := c.takeRetry(mode, c.head.Sequence(from), isLogEmpty, noMemory != nil)
			if result == took {
				return shm.MemoryAt(unsafe.Pointer(unsafe.SliceData(message)), shm.Size(len(message))), 1, nil
			}
			if result == lostRace {
				noMemory = err
				continue
			}
		}
		switch {
		case isLogEmpty:
			if again, same := c.seekFront(); again == from && same == h && c.head.At == chunk { // so the log was empty while we looked elsewhere
				return shm.Memory{}, 0, c.whyNoMessage(mode, h, noMemory)
			}
		case !hasLease && noMemory != nil:
			return shm.Memory{}, 0, c.whyNoMessage(mode, h, noMemory)
		case !hasLease:
			noMemory = c.findSpare(mode)
		default:
			if messages, n := c.takeRecord(mode, most, from, h); n > 0 {
				return messages, n, nil
			}
			c.awaitRetry(mode, lostRace)
		}
	}
}

func (c *consumer) whyNoMessage(mode Mode, h chunklog.Header, noMemory error) error {
	switch {
	case mode&(Wait|WaitsElsewhere) != 0 && errors.Is(noMemory, fault.ErrNoSpace):
		return errNoLease
	case noMemory != nil:
		return noMemory
	case h == chunklog.SealHeader && c.head.Successor(c.guard) == chunklog.Closed && c.remaining() == 0:
		c.RaceAcquire()
		return io.EOF
	}
	return fault.ErrEmpty
}

// takeRecord takes from the published record at the front, and returns no messages if it has lost a race.
// It reports the damage on which the fast path gives up.
func (c *consumer) takeRecord(mode Mode, most int, from chunklog.Cursor, h chunklog.Header) (shm.Memory, int) {
	n := min(most, h.EndIndex()-from.Index())
	messages := c.Messages(&c.head, from, h, n)
	if from.Position().After(h.Size()) >= chunklog.Position(c.head.Records.Size()) {
		fault.Corrupt("the record at %#x overruns its chunk", c.head.At.Offset()+chunklog.ChunkHeaderSize+shm.Offset(from.Position()))
	}
	c.leases.Confirm(&c.head, from)
	if c.advance(mode, from, from.PastMessages(h, n), messages) != took {
		return shm.Memory{}, 0
	}
	return messages, n
}

// takeRetry takes a returned message, or a delayed message that is due and has its turn, and protects it in messageSlot. The
// result lostRace means that the caller must look again: takeRetry has moved a dead letter, has seen a new announcement, or
// has got no memory.
func (c *consumer) takeRetry(mode Mode, front chunklog.Sequence, isLogEmpty, lacksMemory bool) (message []byte, _ takeResult, err error) {
	seen := look{isLogEmpty: isLogEmpty, lacksMemory: lacksMemory}
	seen.isDelayedTurn = isLogEmpty || c.root.turn.Load() != front || c.mayOvertakeLog()
	seen.announced, seen.earliest = c.root.leases.Announced.Load(), c.root.delayed.Earliest.Load()
	if offptr.IsStaged(seen.earliest) {
		seen.isChanging, seen.earliest = true, offptr.Read(c.guard, &c.root.delayed.Earliest)
	}
	seen.now = shm.Now()
	var e lease.Envelope
	l, isDelayed := c.returns.take(c.Queue, mode, seen)
	switch {
	case l != nil:
		c.leases.Protect(c.guard, messageSlot, l.Ref)
		e = c.leases.Envelope(l.Ref)
	case seen.isDelayedTurn && seen.earliest <= seen.now && !lacksMemory:
		e, l, isDelayed, err = c.takeDue(mode, seen.now)
		if !isDelayed {
			return nil, lostRace, err
		}
	case c.root.leases.Announced.Load() != seen.announced:
		return nil, lostRace, nil
	default:
		return nil, noMessage, nil
	}
	c.RaceAcquire()
	if isDelayed {
		c.noteDelayedTurn(front)
	}
	switch {
	case l == nil:
		c.release(nil, shm.Size(len(e.Message)))
	case c.isDeadLetter(e.History):
		c.guard.ClearHazard(messageSlot)
		l.end(c.call, lease.Nack{})
		return nil, lostRace, nil
	case mode&Lease == 0:
		c.release(l, c.tally.Clear(l.Ref))
	default:
		l.RecordDeliveryTime(seen.now)
		shm.Step(shm.Plain)
		c.delivery = Delivery{l, l.ticket.Load(), &past{e.History, e.LastError()}}
	}
	return e.Message, took, nil
}

// mayOvertakeLog reports whether a message that is due may go out of turn. The log still gets some turns, since retries that
// keep the consumers busy also keep the hold-off in force, and acks of the log's messages may be what frees memory.
func (q *Queue) mayOvertakeLog() bool {
	const mostInARow = 15
	return q.root.holdOff.isForMoves() && q.overtakings.Load() < mostInARow
}

// noteDelayedTurn follows the taking of a delayed message while the log had this front.
func (q *Queue) noteDelayedTurn(front chunklog.Sequence) {
	if q.root.turn.Load() == front {
		q.overtakings.Add(1)
		return
	}
	q.overtakings.Store(0)
	q.root.turn.StoreRelease(front)
}

// retiredPerCommit is about what a commit leaves to be freed.
const retiredPerCommit = 256

// takeDue takes the map's first message, if that is due. If the mode has Lease, or the message is a dead letter, it puts the
// message on a lease and returns the lease.
func (c *consumer) takeDue(mode Mode, now shm.Instant) (e lease.Envelope, l *ownedLease, found bool, err error) {
	c.call.leaveLog()
	c.unscanned += retiredPerCommit
	prepare := func(value []byte, block offptr.Ptr[offptr.Block]) error {
		e, l = lease.OpenEnvelope(value, &c.Log), nil
		if mode&Lease == 0 && !c.isDeadLetter(e.History) {
			return nil
		}
		if err := c.findSpare(mode); err != nil {
			return err
		}
		e.History, l = c.historyWhenTaken(mode, e.History), c.spare()
		c.leases.FillIn(l.Ref, block, value, e)
		return nil
	}
	decide := func(commit *offptr.Commit, number uint64) bool {
		if l == nil {
			return commit.Decide()
		}
		return c.tally.Decide(l.Ref, commit, number)
	}
	found, err = c.taker.Take(&c.delayed, c.guard, now, prepare, decide)
	if found && l != nil {
		c.takeSpare()
	}
	return e, l, found, err
}

// release follows the removal of a message that was on the lease l, or in the map if l is nil. It keeps the lease as a
// spare, unless another consumer lacks a lease, or the receiver has yet to find this lease's expired ticket. It cannot meet
// damage.
func (c *consumer) release(l *ownedLease, size shm.Size) {
	const maxSpares = 64*shm.Normal + 1*shm.Tiny
	if size > c.MaxChunk {
		c.unscanned += c.MaxChunk
	}
	if l != nil {
		c.trials.leave(l)
		if !c.leases.IsWanted() && len(c.spares) < maxSpares && l.ticket.Load()&hasExpired == 0 {
			c.spares = append(c.spares, l)
		} else {
			c.owned.disown(l)
		}
	}
	c.root.departures.NotifyOne()
	if c.root.closing.Load() != 0 {
		c.root.arrivals.NotifyOne() // if that was the last message, consumers must wake to get io.EOF
	}
}

// findSpare gets the consumer a spare lease, unless it has one.
func (c *consumer) findSpare(mode Mode) error {
	if len(c.spares) > 0 {
		return nil
	}
	effort, waits := offptr.Reclaim, mode&(Wait|WaitsElsewhere) != 0
	if waits && c.leaseShortage.Load().stands() { // a crowd of waiters must not each reclaim at every look
		effort = offptr.Try
	}
	l, err := c.search.OwnFree(&c.leases, c.guard, effort, waits)
	if err == nil {
		c.spares = append(c.spares, c.owned.add(l))
	} else if effort != offptr.Try {
		c.leaseShortage.Store(&shortage{at: monotonicNow()})
	}
	return err
}

// mayHaveMore reports whether another consumer might have something to wake up for. It
// stays in the chunk that c has open, whose hazard protects what c has just taken.
func (c *consumer) mayHaveMore() bool {
	if c.head.At == 0 || c.mayHaveRetry() || c.root.closing.Load() != 0 {
		return true
	}
	return !c.isAtEnd(c.head.Header(c.head.HeadCursor.Load().Position()).Load())
}

// seekFront moves the head up to the next message, and returns its cursor and its record's header. If the header is not
// published, the log has no message. It waits for another process only before it cancels a record, and only briefly.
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
			c.leases.Confirm(head, front)
			if c.UnlinkHead(c.guard, head.At, next.Chunk()) {
				c.unscanned += head.Size()
			}
			c.followHead()
		default:
			c.leases.Confirm(head, front)
			head.HeadCursor.CompareAndSwap(front, front.PastRecord(h))
		}
	}
}

func (c *consumer) front() chunklog.Sequence {
	at, _ := c.seekFront()
	return c.head.Sequence(at)
}

func (c *consumer) followHead() {
	c.ownCursor = 0
	c.Follow(&c.head, c.guard, headSlot, &c.root.Head)
	c.scanIfDue()
}

// scanIfDue frees retired blocks if that is worth it. A scan reads every lease for its pins, so it is put off until
// it may free as many bytes as it reads, unless a producer is short of memory. Maintenance scans on each tick in any case.
// The guard has a lower threshold of its own, for the scans that follow a commit, where no producer's shortage is seen.
func (c *consumer) scanIfDue() {
	if c.unscanned == 0 || c.unscanned < lease.Size*shm.Size(c.leases.Count()) && c.root.isMemoryShort.Load() == 0 {
		return
	}
	if c.root.isMemoryShort.Load() != 0 {
		c.root.isMemoryShort.Store(0)
		c.guard.Hasten()
	}
	isLarge := c.unscanned >= c.MaxChunk // a large message's block may have been retired long ago
	c.unscanned = 0
	if isLarge && c.guard.Scan() || c.guard.ScanIfDue() {
		c.root.departures.NotifyOne() // a producer may be waiting for memory
	}
}
