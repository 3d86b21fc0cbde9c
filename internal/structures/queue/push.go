package queue

import (
	"context"

	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/segment/heap"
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
	budget budget
	// mayUseLowZone lets its next chunk lie anywhere, since the queue was empty and had no room.
	mayUseLowZone bool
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
		r, pushed := p.TryReserve(shm.Size(len(payload)), count, p.budget.end)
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

// AllocChunk allocates a chunk for a message. It leaves the low zone to the leases and guards
// that draining the queue needs, unless there is nothing to drain.
func (p *producer) AllocChunk(message, size, least shm.Size) (offptr.Ptr[chunklog.Chunk], shm.Size, error) {
	if p.mustGiveWay(message) {
		return 0, 0, errGivingWay
	}
	if p.mayUseLowZone {
		p.mayUseLowZone = false
		return chunklog.AllocUpTo[chunklog.Chunk](p.guard, heap.PreferHigh, least, least, offptr.Reclaim)
	}
	return chunklog.AllocUpTo[chunklog.Chunk](p.guard, heap.OnlyHigh, size, least, offptr.Reclaim)
}

// BeforeLink has nothing to add to a chunk.
func (*producer) BeforeLink(*chunklog.OpenChunk, *chunklog.Chunk) {}

// CloseSend closes the queue for all producers.
func (q *Queue) CloseSend() error {
	return q.Wrap(q.do(func(c *call) error {
		c.producer.appendResting(offptr.Try) // the last chunk stays for good
		q.closeSend(&c.producer.Appender)
		return nil
	}))
}

// closeSend needs no memory, and may be repeated.
func (v *view) closeSend(a *chunklog.Appender) {
	v.root.closing.Store(1)
	a.CloseLog()
	v.root.arrivals.NotifyOne()
	v.root.departures.NotifyOne()
}
