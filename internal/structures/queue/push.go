package queue

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/chunklog"
	isync "github.com/casement/casement/internal/sync"
)

// producer is what a per-call context remembers of the end at which messages are pushed.
type producer struct {
	*Queue
	guard    *offptr.Guard
	consumer *consumer // of the same context: it tells where the queue begins

	chunklog.Appender
	budget     budget
	mayUseAll  bool // of the segment's memory: there is nothing to drain, or its transaction acks
	isAdmitted bool // its transaction has been checked against the bounds as a whole
}

// Push pushes count messages, which lie end to end in payload, and returns how
// many it pushed. If their width varies, count is one.
func (q *Queue) Push(ctx context.Context, wait bool, payload []byte, count int) (int, error) {
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	if count == 0 {
		return 0, q.checkOpen()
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

// publish completes a push, unless a consumer has cancelled the record.
func (p *producer) publish(r chunklog.Record) bool {
	if !p.Publish(r) {
		return false
	}
	p.root.arrivals.NotifyOne()
	return true
}

func (q *Queue) pushSlow(ctx context.Context, wait bool, payload []byte, count int) (done int, err error) {
	each := len(payload) / count
	pushRest := func(p *producer) error {
		for before := done; done < count; {
			n, err := p.AppendSome(payload[done*each:], shm.Size(each), count-done)
			if err != nil && done > before {
				return nil // after progress, a wait starts afresh
			}
			if err != nil {
				return err
			}
			p.root.arrivals.NotifyOne()
			done += n
		}
		return nil
	}
	for err == nil && done < count {
		err = q.produce(ctx, wait, new(isync.Waiter), shm.Size(each), pushRest)
	}
	return done, err
}

// PushAfter pushes a message that is not to be delivered before a delay has passed. It waits for room if wait is set.
func (q *Queue) PushAfter(ctx context.Context, wait bool, message []byte, delay time.Duration) error {
	if delay <= 0 || ctx.Err() != nil {
		_, err := q.Push(ctx, wait, message, 1)
		return err
	}
	e, due := envelope{message: message}, dueAfter(delay)
	return q.produce(ctx, wait, new(isync.Waiter), shm.Size(len(message)), func(p *producer) error {
		size := storedSize(e)
		if err := p.admit(&need{messages: 1, bytes: size, mapBytes: size}); err != nil {
			return err
		}
		return p.enter(e, due)
	})
}

// enter puts a new message into the map.
func (p *producer) enter(e envelope, due shm.Instant) error {
	ch := p.consumer.call.newChange()
	if err := ch.addEntry(e, due); err != nil {
		return err
	}
	ch.isNew = true
	err := commit(ch)
	if errors.Is(err, fault.ErrSendClosed) { // so that no later push succeeds, though the closer may have died
		p.closeSend(p.guard, &p.Appender)
	}
	return err
}

// BeforeLink has nothing to add to a chunk.
func (*producer) BeforeLink(*chunklog.OpenChunk, *chunklog.Chunk) {}

// CloseSend closes the queue for all producers.
func (q *Queue) CloseSend() error {
	return q.Wrap(q.do(func(c *call) error {
		c.producer.appendResting(offptr.Try) // the last chunk stays for good
		q.closeSend(c.producer.guard, &c.producer.Appender)
		return nil
	}))
}

// closeSend needs no memory, and may be repeated.
func (v *view) closeSend(g *offptr.Guard, a *chunklog.Appender) {
	v.root.closing.Store(1)
	offptr.Settle(g, &v.root.entered)
	a.CloseLog()
	v.root.arrivals.NotifyOne()
	v.root.departures.NotifyOne()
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
	var waiter isync.Waiter
	filled := func(room []byte) bool {
		waiter.StepAside()
		fillErr = fill(room)
		return fillErr == nil
	}
	cancelledMessage, done := q.fillFast(shm.Size(size), filled)
	if !done {
		err = q.produce(ctx, true, &waiter, shm.Size(size), func(p *producer) (err error) {
			cancelledMessage, err = p.fillSlow(shm.Size(size), filled)
			return err
		})
	}
	if fillErr != nil {
		return fillErr
	}
	if cancelledMessage != nil { // fill must not run again
		_, err = q.pushSlow(ctx, true, cancelledMessage, 1)
	}
	return err
}

func (q *Queue) fillFast(size shm.Size, fill func([]byte) bool) (cancelledMessage []byte, done bool) {
	lent := q.handle.Calls.TryAcquire()
	if lent == nil {
		return nil, false
	}
	defer lent.Release()
	p := &lent.State.Local.producer
	r, ok := p.TryReserve(size, 1, p.budgetEnd())
	if !ok {
		return nil, false
	}
	return p.fillRecord(r, fill), true
}

func (p *producer) fillSlow(size shm.Size, fill func([]byte) bool) (cancelledMessage []byte, err error) {
	r, n, err := p.Reserve(size, 1)
	if err != nil {
		return nil, err
	}
	if n == 1 {
		return p.fillRecord(r, fill), nil
	}
	err = p.AppendSolo(size, func(room []byte) bool {
		shm.Clear(room)
		return fill(room)
	})
	if err == nil {
		p.root.arrivals.NotifyOne()
	}
	return nil, err
}

// fillRecord publishes the message that fill writes, unless fill returns false. If a
// consumer has cancelled the record meanwhile, it returns a copy of the message instead.
func (p *producer) fillRecord(r chunklog.Record, fill func([]byte) bool) (cancelledMessage []byte) {
	filled := false
	defer func() {
		if !filled { // also if fill panics
			p.abort(r)
		}
	}()
	filled = fill(r.Payload().All())
	if !filled || p.publish(r) {
		return nil
	}
	return append([]byte{}, r.Payload().All()...)
}

func (p *producer) abort(r chunklog.Record) {
	r.Word.CompareAndSwap(r.Header, r.Header.In(chunklog.Cancelled))
	p.root.aborts.Add(1)
	p.root.departures.NotifyOne()
}
