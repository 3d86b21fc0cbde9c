package queue

import (
	"context"
	"errors"
	"io"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/chunklog"
	isync "github.com/casement/casement/internal/sync"
)

// slowTake is what the slow path leaves for Taken's methods.
type slowTake struct {
	used    bool    // it is the slow path that has taken the message
	receipt receipt // if the message is on a lease
	popped  bool    // that lease was a returned one, and Done must settle it
}

// takeSlow is the slow path of Take. It waits for producers only if the mode says so.
func (q *Queue) takeSlow(ctx context.Context, mode Mode, most int) (Taken, error) {
	waiter := isync.Waiter{Queue: q.arrivals, Spun: true}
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
		if err := waiter.Pause(ctx, 1); err != nil {
			return Taken{}, q.Wrap(err)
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
	c.slow.used = true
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

// take takes a returned message if there is one, and otherwise from the log. It repeats
// only when another consumer has made progress, or after getting a spare lease.
func (c *consumer) take(mode Mode, most int) (shm.Memory, int, error) {
	for {
		hadSpare := len(c.spares) > 0
		from, h := c.seekFront()
		isClosed := h.Phase() == chunklog.Sealed && c.head.Next.Load() == chunklog.Closed
		if returns := c.root.returns.Load(); returns != c.returnsSeen {
			if r, found := c.takeReturned(mode, returns); found {
				return c.redeliver(r, mode), 1, nil
			}
			continue
		}
		if h.Phase() != chunklog.Published {
			return shm.Memory{}, 0, c.whyNoMessage(from, isClosed)
		}
		if mode&Lease != 0 && !hadSpare {
			if err := c.refill(mode); err != nil {
				return shm.Memory{}, 0, err
			}
			continue // the cursor must be read after the lease is ours
		}
		n := min(most, h.EndIndex()-from.Index())
		messages := c.Messages(&c.head, from, h, n)
		if c.claim(mode, from, h, n) {
			return messages, n, nil
		}
		c.backOff()
	}
}

func (c *consumer) whyNoMessage(front chunklog.Cursor, isClosed bool) error {
	if isClosed && c.allSettled(front) {
		c.RaceAcquire()
		return io.EOF
	}
	return fault.ErrEmpty
}

// claim moves the head cursor past n messages of the record with the header h.
func (c *consumer) claim(mode Mode, from chunklog.Cursor, h chunklog.Header, n int) bool {
	if from.Position().After(h.Size()) >= chunklog.Position(c.head.Records.Size()) {
		fault.Corrupt("the record at %#x overruns its chunk", c.head.At.Offset()+chunklog.ChunkHeaderSize+shm.Offset(from.Position()))
	}
	c.confirm(&c.head, from) // which reports the damage on which tryClaim would give up
	if c.tryClaim(mode, from, from.PastMessages(h, n)) != took {
		return false
	}
	c.slow.receipt = c.ownReceipt()
	c.slow.receipt.terms = terms{hasLargeChunk: c.head.Solo > c.MaxChunk}.orNil()
	return true
}

// redeliver takes the message of a returned lease that has just become ours.
func (c *consumer) redeliver(r receipt, mode Mode) shm.Memory {
	l := r.lease.Deref(c.mem)
	if mode&Lease != 0 {
		l.attempts.StoreRelease(l.attempts.Load() + 1)
	} else {
		l.state.Store(stateOf(spent, l.state.Load().sequence()))
		if c.isWatched() {
			c.noteChange(r.lease)
		}
	}
	if r.terms != nil && r.terms.isOnTrial {
		l.record(onTrial, 0)
	}
	r.attempts = int(l.attempts.Load())
	c.slow.receipt = r
	c.slow.popped = mode&Lease == 0
	return c.leasedMessage(l)
}

// mayHaveMore reports whether another consumer might have something to wake up for. It
// stays in the chunk that c has open, whose hazard protects what c has just taken.
func (c *consumer) mayHaveMore() bool {
	h := c.head.Header(c.head.HeadCursor.Load().Position()).Load()
	atEnd := h == chunklog.VacantHeader || h == chunklog.SealHeader && c.head.Next.Load() == chunklog.NoSuccessor
	return !atEnd || c.root.closing.Load() != 0 || c.root.returns.Load() != c.returnsSeen
}

// cleanUpAfterTake runs when the caller has finished with what the slow path took. The
// message has been taken by then, so the next slow path reports any damage that it meets.
func (c *call) cleanUpAfterTake() {
	slow := c.consumer.slow
	c.consumer.slow = slowTake{}
	c.consumer.unreported = c.try(func() error {
		if slow.popped {
			c.consumer.settle(slow.receipt)
		}
		c.leaveLargeChunks()
		return nil
	})
}
