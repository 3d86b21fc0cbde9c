package queue

import (
	"context"
	"fmt"
	"io/fs"

	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/chunklog"
	isync "github.com/casement/casement/internal/sync"
)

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
	r, ok := p.TryReserve(size, 1, p.budget.end)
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
