package queue

import (
	"context"
	"errors"
	"time"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/shm"
	isync "github.com/casement/casement/internal/sync"
)

// verdict is what a producer does after an attempt.
type verdict uint8

const (
	finish verdict = iota // return what the attempt did
	tryAgain
	waitForRoom
)

const (
	// fullGap, in units of shm.Pause, keeps a producer that waits for room off the consumers'
	// cache line for some microseconds, and gives it a run of pushes when it returns.
	fullGap = 128
	// linger is how long a producer waits for memory when the queue is empty, but a
	// chunk has yet to be freed.
	linger = time.Second
)

// produce is the slow path of every push. It runs push, whose messages have this size, until that
// succeeds or waiting is of no use. It waits for consumers only if wait is set.
func (q *Queue) produce(ctx context.Context, wait bool, waiter *isync.Waiter, size shm.Size, push func(*producer) error) error {
	if largest := q.heap.Largest() - chunkHeaderSize - soloRecordsSize; size > largest {
		return q.Wrap(fault.TooLarge(uint64(size), uint64(largest)))
	}
	waiter.Queue = q.departures
	defer waiter.Done()
	var emptySince time.Time
	for {
		next := waitForRoom // stands if there is no memory for a per-call context
		err := q.do(func(c *call) error {
			p := &c.producer
			if wait && !waiter.Begun() {
				p.pace()
			}
			waiter.Arm()
			err := push(p)
			p.passOnWakeUp(waiter, err)
			next = p.judge(err, waiter, &emptySince)
			return err
		})
		if next == tryAgain {
			continue
		}
		if next == finish || !wait || !errors.Is(err, fault.ErrFull) && !errors.Is(err, fault.ErrNoSpace) {
			return q.Wrap(err)
		}
		if err := waiter.Pause(ctx, fullGap); err != nil {
			return q.Wrap(err)
		}
	}
}

// passOnWakeUp wakes the next producer, if this one may have been woken and leaves
// it something to do.
func (p *producer) passOnWakeUp(waiter *isync.Waiter, outcome error) {
	if !waiter.AboutToPark() {
		return
	}
	if outcome == nil && p.credit(1) > 0 || errors.Is(outcome, fault.ErrSendClosed) {
		p.root.departures.NotifyOne()
	}
}

func (p *producer) judge(outcome error, waiter *isync.Waiter, emptySince *time.Time) verdict {
	switch {
	case errors.Is(outcome, fault.ErrFull):
		return waitForRoom
	case !errors.Is(outcome, fault.ErrNoSpace) || errors.Is(outcome, fault.ErrNeverFits):
		return finish
	}
	waiter.SkipSpin()
	if p.width < 0 {
		waiter.Requeue() // another's shorter message may fit
	}
	return p.judgeShortage(emptySince)
}

// judgeShortage decides whether consumers can be expected to free memory.
func (p *producer) judgeShortage(emptySince *time.Time) verdict {
	front, h := p.consumer.seekFront()
	switch {
	case h.phase() == published || !p.consumer.allSettled(front):
		*emptySince = time.Time{}
		return waitForRoom
	case emptySince.IsZero(): // room may have come since the attempt, so only a second one is final
		*emptySince = time.Now()
		return tryAgain
	case !shm.Simulated && p.handle.Domain.HasRetired() && time.Since(*emptySince) <= linger:
		return waitForRoom
	}
	return finish
}
