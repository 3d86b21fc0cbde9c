package queue

import (
	"cmp"
	"context"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/shm"
)

// consumer is what a per-call context remembers of the end from which messages are taken.
type consumer struct {
	*Queue
	guard *offptr.Guard

	head   openChunk
	streak int // the records taken since it last found the queue empty
	// ownClaim is the head cursor as its last lease left it. That lease needs no confirming.
	ownClaim cursor
	// returnsSeen is the root's count of returns at which it found no returned lease.
	returnsSeen uint64
	leasePool

	receipt    Receipt // of the message that it has just taken on lease
	needsClean bool    // the slow path has taken that message, and Done has work to do
	popped     bool    // that message was on a returned lease, which Done must settle
	clones     cloneBuffer
}

// Mode says how to take messages.
type Mode uint8

// The flags of a Mode.
const (
	Wait  Mode = 1 << iota // for a message, if there is none
	Lease                  // keep the message in the queue until it is acknowledged
)

// WaitIf returns Wait if wait is set.
func WaitIf(wait bool) Mode {
	if wait {
		return Wait
	}
	return 0
}

// Taken is messages that have just been taken, in place. They are valid until Done.
type Taken struct {
	lent     *lentCall
	messages shm.Memory
	// Count is how many they are: one, unless their width is fixed.
	Count int
}

func (t Taken) consumer() *consumer { return &t.lent.State.Local.consumer }

// Bytes returns the messages, end to end.
func (t Taken) Bytes() []byte { return t.messages.All() }

// Receipt returns the receipt of a message that was taken on lease.
func (t Taken) Receipt() Receipt { return t.consumer().receipt }

// Done must follow each Take that succeeds.
func (t Taken) Done() {
	if t.consumer().needsClean {
		t.lent.State.Local.cleanUpAfterTake()
	}
	t.lent.Release()
}

// Take takes the oldest message, and with it up to most in all if they are in the same
// record. On lease, most must be one.
func (q *Queue) Take(ctx context.Context, mode Mode, most int) (Taken, error) {
	if err := ctx.Err(); err != nil {
		return Taken{}, err
	}
	lent := q.handle.Calls.TryAcquire()
	if lent == nil {
		return q.takeSlow(ctx, mode, most)
	}
	c := &lent.State.Local.consumer
	messages, n, why := c.tryTake(mode, most)
	if why != hit {
		messages, n, why = c.retryTake(mode, most, why)
	}
	if why == hit {
		return Taken{lent, messages, n}, nil
	}
	lent.Release()
	if why == noRecord {
		return Taken{}, fault.ErrEmpty
	}
	return q.takeSlow(ctx, mode, most)
}

// miss says why the fast path has taken nothing.
type miss uint8

const (
	hit          miss = iota
	noRecord          // the queue is empty
	unpublished       // a producer is filling in the first record
	lostRace          // another consumer was first
	needSlowPath      // anything else
)

// tryTake is the fast path. It takes from a published record in the chunk that c has open.
func (c *consumer) tryTake(mode Mode, most int) (_ shm.Memory, n int, _ miss) {
	head := &c.head
	if head.fastEnd == 0 || mode&Lease != 0 && len(c.spares) == 0 {
		return shm.Memory{}, 0, needSlowPath
	}
	from := head.headCursor.Load()
	pos := from.position()
	if pos >= head.fastEnd {
		return shm.Memory{}, 0, needSlowPath
	}
	h := head.header(pos).Load()
	start, size, end := pos.payload(), h.size(), pos.after(h.size())
	if c.root.returns.Load() != c.returnsSeen || end >= head.fastEnd {
		return shm.Memory{}, 0, needSlowPath
	}

	n = 1
	to := makeCursor(end, from.index()+1)
	if h.withoutSize() != makeHeader(published, from.index(), 1, 0) || !c.holds(size, 1) {
		skipped := from.index() - h.first()
		n = min(most, h.count()-skipped)
		if h.phase() != published || skipped < 0 || n <= 0 || !c.holds(size, h.count()) {
			return shm.Memory{}, 0, missFor(h)
		}
		start, size = start+position(skipped*c.width), shm.Size(n*c.width)
		to = from.pastMessages(h, n)
	}

	if from.lease() != 0 && from != c.ownClaim {
		if !c.mem.Contains(from.lease().Offset(), leaseSize) {
			return shm.Memory{}, 0, needSlowPath
		}
		c.confirm(head, from)
	}
	if mode&Lease != 0 {
		if !c.claimOnLease(from, to) {
			return shm.Memory{}, 0, lostRace
		}
	} else {
		if !head.headCursor.CompareAndSwap(from, to) {
			return shm.Memory{}, 0, lostRace
		}
		c.root.departures.NotifyOne()
	}
	shm.RaceAcquire(c.at.Offset())
	c.streak++
	if pos^end >= prefetchUnit { // the record crosses a multiple of it
		c.prefetch(start, size)
	}
	return head.part(start, size), n, hit
}

func missFor(h header) miss {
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
)

// prefetch follows the taking of size bytes at start. If those are many, it fetches them instead.
func (c *consumer) prefetch(start position, size shm.Size) {
	if size >= prefetchAhead/2 {
		c.head.records.Prefetch(shm.Offset(start), min(size, 4*prefetchAhead))
	} else if c.streak > streamingAfter {
		c.head.records.Prefetch(shm.Offset(start+prefetchAhead), max(size, prefetchUnit))
	}
}

// retryTake repeats the fast path while what it missed may pass within microseconds. It
// returns hit, needSlowPath, or for a caller that does not wait noRecord.
func (c *consumer) retryTake(mode Mode, most int, why miss) (messages shm.Memory, n int, _ miss) {
	const retries = 7
	for range retries {
		switch {
		case why == hit || why == needSlowPath:
			return messages, n, why
		case why == lostRace:
			shm.Pause(backoff)
		case why == noRecord && mode&Wait == 0:
			c.streak = 0
			return messages, 0, noRecord
		case mode&Wait == 0 && !shm.Simulated: // look again at once
		case !c.spinForRecord():
			return messages, 0, needSlowPath
		}
		messages, n, why = c.tryTake(mode, most)
	}
	if why != hit {
		why = needSlowPath
	}
	return messages, n, why
}

// spinForRecord spins until the first header changes, and reports whether to look again.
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

// PopBatch pops up to most messages, and at least one unless it fails. It shows read
// each run of n of them in place, and returns their number.
func (q *Queue) PopBatch(ctx context.Context, wait bool, most int, read func(messages []byte, n int)) (done int, err error) {
	if most == 0 {
		return 0, cmp.Or(ctx.Err(), q.checkOpen())
	}
	taken, err := q.Take(ctx, WaitIf(wait), most)
	if err != nil {
		return 0, err
	}
	for err == nil {
		n, empty := taken.readOn(most-done, read)
		done += n
		if empty || done == most {
			break
		}
		taken, err = q.takeSlow(context.Background(), 0, most-done)
	}
	return done, nil // after any error, the next call meets the same one
}

// readOn shows read these messages, and then as many more as the fast path can pop, up to
// most in all. It does what Done does.
func (t Taken) readOn(most int, read func(messages []byte, n int)) (done int, empty bool) {
	defer t.Done()
	c := t.consumer()
	messages, n, why := t.messages, t.Count, hit
	for why == hit {
		read(messages.All(), n)
		done += n
		if done == most || c.popped {
			return done, false
		}
		messages, n, why = c.tryTake(0, most-done)
		if why != hit {
			messages, n, why = c.retryTake(0, most-done, why)
		}
	}
	return done, why == noRecord
}
