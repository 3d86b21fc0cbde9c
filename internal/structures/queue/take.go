package queue

import (
	"context"
	"errors"
	"io"
	"time"
	"unsafe"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/chunklog"
	"github.com/casement/casement/internal/structures/leaves"
	isync "github.com/casement/casement/internal/sync"
)

// consumer is what a per-call context remembers of the end from which messages are taken.
type consumer struct {
	*Queue
	guard *offptr.Guard
	call  *call

	head   chunklog.OpenChunk
	streak chunklog.Streak
	// ownClaim is the head cursor as its last lease left it. That lease needs no confirming.
	ownClaim chunklog.Cursor
	spareLeases
	unscanned  shm.Size // about the bytes that it has let go of since it last scanned
	contention chunklog.Contention
	clones     cloneBuffer

	cursor *leaves.Cursor // in the map; nil until it is needed

	// These are for the methods of the Taken that it has made.
	holding    *holding
	past       *past
	usedSlow   bool
	isAside    bool  // the message does not lie in the head chunk, and messageSlot protects it
	unreported error // damage that Done has met
}

// Mode says how to take messages.
type Mode uint8

// The flags of a Mode.
const (
	Wait           Mode = 1 << iota // for a message, if there is none
	Lease                           // keep the message in the queue until it is acknowledged
	WaitsElsewhere                  // the caller will wait, though not in this call
	again                           // the caller has waited already
)

// WaitIf returns Wait if wait is set.
func WaitIf(wait bool) Mode {
	if wait {
		return Wait
	}
	return 0
}

// Taken is messages that have just been taken, in place. They are valid until Done, whatever becomes of
// their delivery. A Taken keeps a per-call context, so a closed handle does not finish before then.
type Taken struct {
	lent     *lentCall
	messages shm.Memory
	// Count is how many they are: one, unless their width is fixed.
	Count int
}

func (t Taken) consumer() *consumer { return &t.lent.State.Local.consumer }

// Bytes returns the messages, end to end.
func (t Taken) Bytes() []byte { return t.messages.All() }

// Deliver makes a new Delivery stand for the message, which was taken on lease.
func (t Taken) Deliver(d *Delivery) {
	c := t.consumer()
	*d = Delivery{c.holding, c.holding.ticket.Load(), c.past}
}

// Done must follow each Take that succeeds.
func (t Taken) Done() {
	if c := t.consumer(); c.usedSlow {
		c.cleanUp()
	}
	t.lent.Release()
}

// cleanUp runs when the caller has finished with what the slow path took. The message
// has been taken by then, so the next slow path reports any damage that it meets.
func (c *consumer) cleanUp() {
	wasAside := c.isAside
	c.past, c.usedSlow, c.isAside = nil, false, false
	c.unreported = c.call.try(func() error {
		if wasAside {
			c.guard.ClearHazard(messageSlot)
			c.scanAfter(0)
		}
		c.call.leaveLargeChunks()
		return nil
	})
}

// Take takes the oldest message, and with it up to most in all if they are in the same
// record. On lease, most must be one.
func (q *Queue) Take(ctx context.Context, mode Mode, most int) (Taken, error) {
	if err := ctx.Err(); err != nil {
		return Taken{}, err
	}
	return q.takeWith(ctx, q.handle.Calls.TryAcquire(), mode, most)
}

// takeWith is Take for a caller that has tried to get a per-call context, and hands it over.
func (q *Queue) takeWith(ctx context.Context, lent *lentCall, mode Mode, most int) (Taken, error) {
	if lent == nil {
		return q.takeSlow(ctx, mode, most)
	}
	c := &lent.State.Local.consumer
	messages, n, result := c.tryTake(mode, most)
	if result != took {
		messages, n, result = c.retryTake(mode, most, result)
	}
	if result == took {
		return Taken{lent, messages, n}, nil
	}
	lent.Release()
	if result == noRecord {
		return Taken{}, fault.ErrEmpty
	}
	return q.takeSlow(ctx, mode, most)
}

// PopBatch pops up to most messages, and at least one unless it fails. It shows read
// each run of n of them in place, and returns their number.
func (q *Queue) PopBatch(ctx context.Context, wait bool, most int, read func(messages []byte, n int)) (done int, err error) {
	if most == 0 && ctx.Err() == nil {
		return 0, q.checkOpen()
	}
	taken, err := q.Take(ctx, WaitIf(wait), most)
	if err != nil {
		return 0, err
	}
	return q.popOn(taken, most, read), nil
}

// popOn ends a PopBatch that has taken these messages. After any error, the next call meets the same one.
func (q *Queue) popOn(taken Taken, most int, read func(messages []byte, n int)) (done int) {
	for err := error(nil); err == nil; {
		n, empty := taken.readOn(most-done, read)
		done += n
		if empty || done == most {
			break
		}
		taken, err = q.takeSlow(context.Background(), 0, most-done)
	}
	return done
}

// readOn shows read these messages, and then as many more as the fast path can pop, up to
// most in all. It does what Done does.
func (t Taken) readOn(most int, read func(messages []byte, n int)) (done int, empty bool) {
	defer t.Done()
	c := t.consumer()
	messages, n, result := t.messages, t.Count, took
	for result == took {
		read(messages.All(), n)
		done += n
		if done == most || c.isAside {
			return done, false
		}
		messages, n, result = c.tryTake(0, most-done)
		if result != took {
			messages, n, result = c.retryTake(0, most-done, result)
		}
	}
	return done, result == noRecord
}

// takeSlow is the slow path of Take. It waits for producers only if the mode says so.
func (q *Queue) takeSlow(ctx context.Context, mode Mode, most int) (Taken, error) {
	waiter := isync.Waiter{Queue: q.arrivals(), Spun: true}
	defer waiter.Done()
	for {
		taken, err := q.attemptTake(&waiter, mode, most)
		if !isWorthWaiting(err) || mode&Wait == 0 {
			return taken, q.Wrap(err)
		}
		if errors.Is(err, errNoLease) {
			mode |= again
			waiter.SkipSpin()
			waiter.Requeue() // a Pop needs no lease
		}
		q.limitSleep(&waiter)
		if err := waiter.Pause(ctx, 1); err != nil {
			return Taken{}, q.Wrap(err)
		}
	}
}

// limitSleep ends a leader's next sleep when a delayed message falls due.
func (q *Queue) limitSleep(waiter *isync.Waiter) {
	waiter.Limit = 0
	if next := shm.Instant(q.returns.nextDue.Load()); next != 0 && waiter.AboutToPark() && !shm.Simulated {
		if left := next.Sub(shm.Now()); left < isync.MaxSleep {
			waiter.Limit = max(left, time.Microsecond)
		}
	}
}

func isWorthWaiting(err error) bool {
	return err == fault.ErrEmpty || err == errNoLease //nolint:errorlint // they come bare
}

// attemptTake keeps its per-call context, in the result, only if it succeeds.
func (q *Queue) attemptTake(waiter *isync.Waiter, mode Mode, most int) (Taken, error) {
	lent, err := q.handle.Calls.Acquire()
	if err != nil {
		return Taken{}, err
	}
	taken, succeeded := Taken{lent: lent}, false
	defer func() {
		if !succeeded { // also after a panic
			taken.Done()
		}
	}()
	c := taken.consumer()
	if damage := c.unreported; damage != nil {
		c.unreported = nil
		return Taken{}, damage
	}
	c.usedSlow = true
	err = lent.State.Local.try(func() (err error) {
		waiter.Arm()
		taken.messages, taken.Count, err = c.take(mode, most)
		if waiter.AboutToPark() && !isWorthWaiting(err) && c.mayHaveMore() {
			c.root.arrivals.NotifyOne() // pass on the wake-up that we may have had
		}
		return err
	})
	if err != nil {
		return Taken{}, err
	}
	succeeded = true
	return taken, nil
}

// take takes a returned message if there is one, and otherwise from the map or the log. It repeats
// only when another call has made progress, or after getting a spare lease.
func (c *consumer) take(mode Mode, most int) (shm.Memory, int, error) {
	for {
		hadSpare := len(c.spares) > 0
		from, h := c.seekFront()
		chunk, isEmpty := c.head.At, h.Phase() != chunklog.Published
		if c.hasNews() || isEmpty && !c.hasOnlyLog() {
			news := c.root.news.Load()
			message, found, err := c.takeAside(mode, c.head.Sequence(from), isEmpty, nil)
			if found || err != nil {
				return memoryOf(message), 1, err
			}
			if c.root.news.Load() != news {
				continue
			}
		} else if !isEmpty {
			chunk = 0
		}
		if chunk != 0 { // the log must not have changed while we looked elsewhere
			if again, same := c.seekFront(); again != from || same != h || c.head.At != chunk {
				continue
			}
		}
		if isEmpty {
			return shm.Memory{}, 0, c.whyNoMessage(h)
		}
		if mode&Lease != 0 && (!hadSpare || len(c.spares) == 0) {
			if shortage := c.findSpare(mode); shortage != nil {
				message, _, err := c.takeAside(mode, c.head.Sequence(from), false, shortage)
				return memoryOf(message), 1, err
			}
			continue // the cursor must be read after the lease is ours
		}
		n := min(most, h.EndIndex()-from.Index())
		messages := c.Messages(&c.head, from, h, n)
		if c.claim(mode, from, h, n, messages) {
			return messages, n, nil
		}
		c.backOff()
	}
}

func memoryOf(b []byte) shm.Memory {
	return shm.MemoryAt(unsafe.Pointer(unsafe.SliceData(b)), shm.Size(len(b)))
}

// takeAside takes a returned message, or one that is due if it is their turn. It moves the dead letters that it meets.
//
// Once the consumer has met a shortage of memory, order yields to progress: it takes any returned lease that is
// due, since that needs none. If there is no such lease, the shortage is its error.
func (c *consumer) takeAside(mode Mode, front chunklog.Sequence, isLogEmpty bool, shortage error) (message []byte, found bool, err error) {
	logMayServe := shortage == nil && !isLogEmpty
	for {
		seen := look{isLogEmpty: isLogEmpty, isDelayedTurn: isLogEmpty || c.root.turn.Load() != front, lacksMemory: shortage != nil}
		seen.news, seen.earliest = c.root.news.Load(), c.root.earliest.Load()
		if offptr.IsStaged(seen.earliest) {
			seen.isChanging, seen.earliest = true, offptr.Read(c.guard, &c.root.earliest)
		}
		seen.now = shm.Now()
		var e envelope
		h, expected := c.takeReturned(mode, seen)
		switch {
		case h != nil && entryOf(h.at, h.lease) != expected: // another consumer has had it meanwhile
			c.giveBack(h)
			continue
		case h != nil:
			c.guard.SetHazard(messageSlot, h.block.Load())
			e = c.envelopeOf(h.lease)
		case shortage != nil && logMayServe:
			return nil, false, nil
		case shortage != nil:
			return nil, false, shortage
		case seen.isDelayedTurn && seen.earliest <= seen.now:
			e, h, found, err = c.takeDue(mode, seen.now)
			if err != nil && !errors.Is(err, fault.ErrNoSpace) {
				return nil, false, err
			}
			shortage = err
			if err != nil && mode&(Wait|WaitsElsewhere) != 0 {
				shortage = errNoLease
			}
			if !found {
				continue
			}
			if h != nil {
				c.spares = c.spares[:len(c.spares)-1]
			}
		default:
			return nil, false, nil
		}
		c.isAside = true
		c.RaceAcquire()
		if expected.due != 0 || expected.at == 0 {
			c.root.turn.StoreRelease(front)
		}
		if c.handOut(mode, h, e) {
			return e.message, true, nil
		}
	}
}

// handOut completes the taking of a message from outside the log. Its lease, if it has one, is ours.
// It reports false if the message is a dead letter.
func (c *consumer) handOut(mode Mode, h *holding, e envelope) bool {
	isLarge := shm.Size(len(e.message)) > c.MaxChunk
	if isLarge {
		c.unscanned += c.MaxChunk
	}
	if h == nil {
		c.noteDeparture()
		return true
	}
	h.isLarge = isLarge
	if c.isDeadLetter(e.history) {
		c.guard.ClearHazard(messageSlot)
		c.call.end(h, ending{})
		return false
	}
	if mode&Lease == 0 {
		h.state.Store(0)
		c.release(h)
		return true
	}
	e.attempts, e.isDelivered = e.attempts+1, true
	shm.Step(shm.Plain)
	c.holding, c.past, h.failures = h, &past{e.attempts, e.failures, e.cause.describe(e.errorText)}, e.failures
	if h.isOnTrial {
		c.trials.deliver(h, e.history)
	} else {
		h.history.StoreRelease(e.pack())
	}
	return true
}

func (c *consumer) whyNoMessage(h chunklog.Header) error {
	if h == chunklog.SealHeader && c.head.Successor(c.guard) == chunklog.Closed && c.length() == 0 {
		c.RaceAcquire()
		return io.EOF
	}
	return fault.ErrEmpty
}

// claim moves the head cursor past n messages of the record with the header h.
func (c *consumer) claim(mode Mode, from chunklog.Cursor, h chunklog.Header, n int, messages shm.Memory) bool {
	if from.Position().After(h.Size()) >= chunklog.Position(c.head.Records.Size()) {
		fault.Corrupt("the record at %#x overruns its chunk", c.head.At.Offset()+chunklog.ChunkHeaderSize+shm.Offset(from.Position()))
	}
	c.confirm(&c.head, from) // which reports the damage on which tryClaim would give up
	if c.tryClaim(mode, from, from.PastMessages(h, n), messages) != took {
		return false
	}
	if mode&Lease != 0 {
		c.holding.isLarge = c.head.Solo > c.MaxChunk
	}
	return true
}

// mayHaveMore reports whether another consumer might have something to wake up for. It
// stays in the chunk that c has open, whose hazard protects what c has just taken.
func (c *consumer) mayHaveMore() bool {
	if c.head.At == 0 || c.hasNews() || c.root.closing.Load() != 0 {
		return true
	}
	h := c.head.Header(c.head.HeadCursor.Load().Position()).Load()
	return !c.isAtEnd(h)
}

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

func (c *consumer) front() chunklog.Sequence {
	at, _ := c.seekFront()
	return c.head.Sequence(at)
}

// confirmedFront is seekFront after which each delivery from before the front has a held lease.
func (c *consumer) confirmedFront() (chunklog.Sequence, chunklog.Header) {
	at, h := c.seekFront()
	c.confirm(&c.head, at)
	return c.head.Sequence(at), h
}

func (c *consumer) followHead() {
	c.ownClaim = 0
	c.Follow(&c.head, c.guard, headSlot, &c.root.Head)
	c.scanAfter(0)
}

func (c *consumer) forgetHead() {
	c.head = chunklog.OpenChunk{}
	c.guard.ClearHazard(headSlot)
}

// scanAfter follows the letting go of so many more bytes, and frees retired blocks if that is worth it. A scan reads every
// lease for its pins, so it is put off until it may free as many bytes as it reads, unless a producer is short
// of memory. Maintenance scans on each tick in any case.
func (c *consumer) scanAfter(bytes shm.Size) {
	c.unscanned += bytes
	if c.unscanned == 0 || c.unscanned < leaseSize*shm.Size(c.numberOfLeases()) && !c.grant(memoryWanted) {
		return
	}
	isLarge := c.unscanned >= c.MaxChunk // it may be a block that was retired long ago
	c.unscanned = 0
	if isLarge && c.guard.Scan() || c.guard.ScanIfDue() {
		c.root.departures.NotifyOne() // a producer may be waiting for memory
	}
}
