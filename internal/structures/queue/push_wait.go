package queue

import (
	"context"
	"errors"
	"time"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/chunklog"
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
	// cache line for some microseconds, and gives it a run of pushes when it returns. Under a low
	// limit the gap is shorter, or the consumers would run dry.
	fullGap = 128
	// linger is how long a producer waits for memory when the queue is empty, but a
	// chunk has yet to be freed.
	linger = time.Second
	// shrinkTime is how long the idle queues of other processes take to let go of their
	// last chunks, which may be all that splits the room for a large message.
	shrinkTime = 4 * isync.MaxSleep
)

// slowPush is what a push remembers between its attempts.
type slowPush struct {
	*isync.Waiter
	size       shm.Size // of each message
	mayWait    bool
	limit      int       // the queue's, at the last attempt that failed
	isSized    bool      // the size has been compared with the file system's
	emptySince time.Time // zero, unless the last attempt found no memory and an empty queue
	starvation
}

// produce is the slow path of every push. It runs push, whose messages have this size, until that
// succeeds or waiting is of no use. It waits for consumers only if wait is set.
func (q *Queue) produce(ctx context.Context, wait bool, waiter *isync.Waiter, size shm.Size, push func(*producer) error) error {
	if err := chunklog.RequireFit(size, q.heap.Largest()); err != nil {
		return q.Wrap(err)
	}
	defer waiter.Done()
	s := slowPush{Waiter: waiter, size: size, mayWait: wait}
	defer q.withdrawHoldOff(&s.starvation)
	for {
		next := waitForRoom // stands if there is no memory for a per-call context
		err := q.do(func(c *call) (err error) {
			next, err = c.attemptPush(&s, push)
			return err
		})
		if next == tryAgain {
			continue
		}
		if next == finish || !wait || !isShortage(err) {
			return q.Wrap(err)
		}
		waiter.Queue = q.departures()
		if err := waiter.Pause(ctx, min(fullGap, 1+s.limit/2)); err != nil {
			return q.Wrap(err)
		}
	}
}

// isShortage reports whether waiting may cure an error.
func isShortage(err error) bool {
	return errors.Is(err, fault.ErrFull) || errors.Is(err, fault.ErrNoSpace) && !errors.Is(err, fault.ErrNeverFits)
}

func (c *call) attemptPush(s *slowPush, push func(*producer) error) (verdict, error) {
	p := &c.producer
	if s.mayWait && !s.Begun() {
		p.pace()
	}
	s.Arm()
	p.mayUseAll = !s.emptySince.IsZero()
	defer func() { p.mayUseAll = false }()
	err := push(p)
	p.passOnWakeUp(s.Waiter, err)
	if !isShortage(err) {
		return finish, err
	}
	s.Queue, s.limit = p.departures(), int(p.bound(&p.root.limit))
	s.Queue.NoteRun(s.limit) // a producer waits only when consumers have so many to get on with
	if !s.isSized && s.size > p.MaxInline {
		s.isSized = true
		if err := chunklog.RequireFit(s.size, p.heap.Capacity()); err != nil {
			return finish, err
		}
	}
	if errors.Is(err, fault.ErrFull) {
		if s.mayWait && p.Width < 0 && p.root.maxBytes.Load() != 0 { // another's shorter message may fit, and take the room
			s.OwnCondition = true
			p.holdOffIfStarving(&s.starvation, s.size)
		}
		return waitForRoom, err
	}
	return c.judgeShortage(s), err
}

// passOnWakeUp wakes the next producer, if this one may have been woken and leaves
// it something to do.
func (p *producer) passOnWakeUp(waiter *isync.Waiter, outcome error) {
	if !waiter.AboutToPark() {
		return
	}
	if outcome == nil && (p.Tail.At == 0 || p.room(1) > 0) || errors.Is(outcome, fault.ErrSendClosed) {
		p.root.departures.NotifyOne()
	}
}

// judgeShortage decides whether consumers can be expected to free memory.
func (c *call) judgeShortage(s *slowPush) verdict {
	p, cons := &c.producer, &c.consumer
	p.root.requests.SetBits(memoryWanted)
	s.SkipSpin()
	switch {
	case p.Width >= 0:
	case s.size > p.MaxInline:
		s.OwnCondition = true // in a long line, its hold-off would lapse between its looks
	default:
		s.Requeue() // another's shorter message may fit
	}
	if cons.length() > 0 {
		s.emptySince = time.Time{}
		if s.mayWait && p.Width < 0 {
			p.holdOffIfStarving(&s.starvation, s.size)
		}
		return waitForRoom
	}
	c.shrink()
	if s.emptySince.IsZero() { // room may have come since the attempt, so only a second one is final
		s.emptySince = time.Now()
		return tryAgain
	}
	if p.mayGetRoom(s.size, time.Since(s.emptySince)) {
		return waitForRoom
	}
	return finish
}

// mayGetRoom reports whether maintenance may yet make room for a message, when the queue
// has been empty for this long.
func (p *producer) mayGetRoom(message shm.Size, empty time.Duration) bool {
	if shm.Simulated || empty > linger {
		return false
	}
	return message > p.MaxChunk && empty <= shrinkTime || p.domain.HasRetired()
}
