package queue

// This file has the calls that push messages, and wait for room. Their steps are in producer.go.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/chunklog"
	"github.com/casement/casement/internal/structures/lease"
	isync "github.com/casement/casement/internal/sync"
	"github.com/casement/casement/internal/txn"
)

// Push pushes count messages, which lie end to end in payload, and returns how
// many it pushed. If their width varies, count is one.
func (q *Queue) Push(ctx context.Context, wait bool, payload []byte, count int) (int, error) {
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	if count == 0 {
		return 0, q.Wrap(q.do(nothing))
	}
	if lent := q.handle.Calls.TryAcquire(); lent != nil {
		p := &lent.State.Local.producer
		r, pushed := p.TryReserve(shm.Size(len(payload)), count, p.budgetEnd())
		if pushed {
			shm.Copy(r.Payload().All(), payload)
			pushed = p.publish(r)
		}
		lent.Release()
		if pushed {
			return count, nil
		}
	}
	return q.pushSlow(ctx, wait, payload, count)
}

// pushSlow starts its wait afresh after each record.
func (q *Queue) pushSlow(ctx context.Context, wait bool, payload []byte, count int) (done int, err error) {
	each := len(payload) / count
	for err == nil && done < count {
		err = q.produce(ctx, &pushWait{mayWait: wait, size: shm.Size(each)}, func(c *call) error {
			n, err := c.producer.AppendSome(payload[done*each:], shm.Size(each), count-done)
			if err == nil {
				q.root.arrivals.NotifyOne()
			}
			done += n
			return err
		})
	}
	return done, err
}

// PushInPlace pushes a message of size bytes that fill writes in place, over zeroes.
// If fill fails, nothing is pushed.
func (q *Queue) PushInPlace(ctx context.Context, size int, fill func([]byte) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if size < 0 {
		return q.Wrap(fmt.Errorf("%w: size %d is negative", fs.ErrInvalid, size))
	}
	var fillErr, err error
	write := func(room []byte) bool {
		fillErr = fill(room)
		return fillErr == nil
	}
	cancelled, isDone := q.tryFill(shm.Size(size), write)
	if !isDone {
		cancelled, err = q.fillSlow(ctx, shm.Size(size), write)
	}
	if cancelled != nil { // fill must not run again
		_, err = q.pushSlow(ctx, true, cancelled, 1)
	}
	if fillErr != nil {
		return fillErr
	}
	return err
}

// tryFill is PushInPlace's fast path.
func (q *Queue) tryFill(size shm.Size, write func([]byte) bool) (cancelled []byte, isDone bool) {
	lent := q.handle.Calls.TryAcquire()
	if lent == nil {
		return nil, false
	}
	defer lent.Release()
	p := &lent.State.Local.producer
	if r, ok := p.TryReserve(size, 1, p.budgetEnd()); ok {
		return p.fill(r, write), true
	}
	return nil, false
}

func (q *Queue) fillSlow(ctx context.Context, size shm.Size, write func([]byte) bool) (cancelled []byte, err error) {
	w := pushWait{mayWait: true, size: size}
	err = q.produce(ctx, &w, func(c *call) error {
		r, n, err := c.producer.Reserve(size, 1)
		if n > 0 {
			w.StepAside()
			cancelled = c.producer.fill(r, write)
		} else if err == nil {
			err = c.producer.pushSolo(&w, func(room []byte) bool {
				shm.Clear(room)
				return write(room)
			})
		}
		return err
	})
	return cancelled, err
}

// PushAfter pushes a message that is not to be delivered before a delay has passed. It waits for room if wait is set.
func (q *Queue) PushAfter(ctx context.Context, wait bool, message []byte, delay time.Duration) error {
	if delay <= 0 || ctx.Err() != nil {
		_, err := q.Push(ctx, wait, message, 1)
		return err
	}
	due, size := dueAfter(delay), shm.Size(len(message))
	return q.produce(ctx, &pushWait{mayWait: wait, size: size}, func(c *call) error {
		if size > c.MaxInline { // so that a wait for room does not copy the message at each attempt
			if err := c.producer.admit(need{messages: 1, bytes: size}); err != nil {
				return err
			}
		}
		ch := c.newChange()
		if err := ch.addEntry(lease.Envelope{Message: message}, due); err != nil {
			return err
		}
		ch.origin = fromProducer
		return txn.Commit(q.handle.Attachment(), ch)
	})
}

// PushIn adds a message to a transaction. With a delay of zero or less, the message goes to the log.
func (q *Queue) PushIn(tx *txn.Tx, message []byte, delay time.Duration) error {
	ch, _, err := q.changeIn(tx)
	if err != nil {
		return q.Wrap(err)
	}
	err = chunklog.RequireFit(shm.Size(len(message)), q.heap.Largest())
	if err == nil {
		err = ch.add(message, dueAfter(delay))
	}
	if err != nil {
		return tx.Fail(q.Wrap(err))
	}
	return nil
}

// CloseSend closes the queue for all producers.
func (q *Queue) CloseSend() error {
	return q.Wrap(q.do(func(c *call) error {
		c.appendResting(offptr.Try) // the last chunk stays for good
		q.closeSend(c.guard, &c.producer.Appender)
		return nil
	}))
}

// produce is the slow path of every push. It runs push until that succeeds, or waiting is of no use.
func (q *Queue) produce(ctx context.Context, w *pushWait, push func(*call) error) (err error) {
	// fullGap, in units of shm.Spin, keeps a producer that waits for room off the consumers' cache line for some
	// microseconds, and gives the producer a run of pushes when it returns. Under a low limit the gap is shorter, or the
	// consumers would run dry.
	const fullGap = 128
	if err := chunklog.RequireFit(w.size, q.heap.Largest()); err != nil {
		return q.Wrap(err)
	}
	defer w.Done()
	for {
		isHopeless := false
		err = q.do(func(c *call) (err error) {
			isHopeless, err = w.attempt(c, push)
			return err
		})
		if !w.mayWait || isHopeless || !lacksRoom(err) {
			break
		}
		w.Queue = q.departures()
		if err = w.Wait(ctx, min(fullGap, 1+w.limit/2)); err != nil {
			break
		}
	}
	if w.posted != 0 && (w.ofTransaction == 0 || err != nil) { // a transaction withdraws its hold-off when it commits
		_ = q.do(func(*call) error { // if the handle has been closed, the hold-off is left to lapse
			q.root.withdrawHoldOff(w.posted)
			return nil
		})
	}
	return q.Wrap(err)
}

// lacksRoom reports whether consumers may cure an error.
func lacksRoom(err error) bool {
	return err != nil && (errors.Is(err, fault.ErrFull) || errors.Is(err, fault.ErrNoSpace) && !errors.Is(err, fault.ErrNeverFits))
}

// pushWait is what a push remembers between its attempts.
type pushWait struct {
	isync.Waiter
	mayWait       bool
	size          shm.Size // of each message, or zero for a transaction
	ofTransaction demand

	limit      int       // the queue's, at the last attempt that failed
	isSized    bool      // the size has been compared with the file system's
	emptySince time.Time // zero, unless the last attempt found no memory and an empty queue
	posted     demand
	starvation
}

// attempt runs push, and prepares to wait if push lacks room. It reports whether waiting would be in vain.
func (w *pushWait) attempt(c *call, push func(*call) error) (isHopeless bool, err error) {
	p := &c.producer
	if w.mayWait && !w.Begun() {
		p.pace()
	}
	w.Arm()
	err = push(c)
	isDrained := lacksRoom(err) && !errors.Is(err, fault.ErrFull) && c.consumer.remaining() == 0
	if isDrained {
		c.shrink()
		p.allowance = usesAll
		err = push(c)
	}
	p.allowance = leavesShare
	if w.AboutToPark() && (err == nil && (p.Tail.At == 0 || p.room(1, 1) > 0) || errors.Is(err, fault.ErrSendClosed)) {
		c.root.departures.NotifyOne() // pass on the wake-up that we may have had
	}
	if !lacksRoom(err) {
		return true, err
	}
	w.Queue, w.limit = c.departures(), p.bound(&c.root.limit)
	w.Queue.NoteRun(w.limit) // a producer waits only when consumers have this many messages to get on with
	if !w.isSized && w.size > c.MaxInline {
		w.isSized = true
		err = cmp.Or(chunklog.RequireFit(w.size, c.heap.Capacity()), err)
	}
	isFull := errors.Is(err, fault.ErrFull)
	if !isFull {
		c.root.isMemoryShort.Store(1)
		w.SkipSpin()
	}
	sizeMatters := c.Width < 0 && (!isFull || c.root.maxBytes.Load() != 0) // another producer's shorter message may fit, and take the room
	if sizeMatters && (isFull || w.size > c.MaxInline) {
		w.OwnCondition = true // in a long line of waiters, this push's hold-off would lapse between its attempts
	} else if sizeMatters {
		w.Requeue()
	}
	if isDrained && !isFull && c.consumer.remaining() == 0 { // or else another producer has taken the room
		return !w.mayGetMemory(c), err
	}
	w.emptySince = time.Time{}
	if w.mayWait && (sizeMatters || w.ofTransaction != 0) {
		w.holdOffIfStarving(c)
	}
	return false, err
}

// mayGetMemory reports whether maintenance may yet make room in a queue that is empty.
func (w *pushWait) mayGetMemory(c *call) bool {
	const (
		linger = time.Second // for a chunk that has yet to be freed
		// shrinkTime is how long the idle queues of other processes take to let go of their
		// last chunks, which may be all that splits the room for a large message.
		shrinkTime = 4 * isync.MaxSleep
	)
	if w.emptySince.IsZero() {
		w.emptySince = time.Now()
	}
	empty := time.Since(w.emptySince)
	return !shm.Simulated && empty <= linger && (w.size > c.MaxChunk && empty <= shrinkTime || c.domain.HasRetired())
}

// holdOffIfStarving does nothing under the scheduler, where no time passes.
func (w *pushWait) holdOffIfStarving(c *call) {
	p, d := &c.producer, cmp.Or(w.ofTransaction, demandOf(w.size, 1))
	if d <= demandOf(0, 1) || shm.Simulated {
		return
	}
	front := c.consumer.front()
	_, _ = p.SeekEnd() // the next attempt meets the same error
	if w.isStarving(time.Now(), front, max(front, p.Tail.Sequence(p.End))) {
		w.posted = d
		c.root.holdOff.post(d, producersHoldOff)
	}
}
