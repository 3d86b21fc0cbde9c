package queue

import (
	"context"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/chunklog"
)

// consumer is what a per-call context remembers of the end from which messages are taken.
type consumer struct {
	*Queue
	guard *offptr.Guard

	head   chunklog.OpenChunk
	streak chunklog.Streak
	// ownClaim is the head cursor as its last lease left it. That lease needs no confirming.
	ownClaim chunklog.Cursor
	// returnsSeen is the root's count of returns at which it found no returned lease.
	returnsSeen uint64
	leasePool
	returnList
	unscanned shm.Size          // the bytes of the chunks that it has let go of since it last scanned
	lastHeld  offptr.Ptr[lease] // where allSettled last found a delivery

	contention chunklog.Contention
	slow       slowTake
	unreported error // damage that Done has met
	clones     cloneBuffer
}

// Mode says how to take messages.
type Mode uint8

// The flags of a Mode.
const (
	Wait           Mode = 1 << iota // for a message, if there is none
	Lease                           // keep the message in the queue until it is acknowledged
	again                           // the caller has waited already
	waitsElsewhere                  // the caller will wait, though not in this call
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

// Deliver makes a new Delivery stand for the message, which was taken on lease.
func (t Taken) Deliver(d *Delivery) {
	c := t.consumer()
	d.queue, d.receipt = c.Queue, c.ownReceipt()
	if c.slow.used {
		d.receipt = c.slow.receipt
	}
}

// Done must follow each Take that succeeds.
func (t Taken) Done() {
	if t.consumer().slow.used {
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
		if done == most || c.slow.popped {
			return done, false
		}
		messages, n, result = c.tryTake(0, most-done)
		if result != took {
			messages, n, result = c.retryTake(0, most-done, result)
		}
	}
	return done, result == noRecord
}
