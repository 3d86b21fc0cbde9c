package queue

import (
	"context"

	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/shm"
	isync "github.com/casement/casement/internal/sync"
)

// producer is what a per-call context remembers of the end at which messages are pushed.
type producer struct {
	*Queue
	guard    *offptr.Guard
	consumer *consumer // of the same context: it tells where the queue begins

	logEnd
	budget budget
	// mayUseLowZone lets its next chunk lie anywhere, since the queue was empty and had no room.
	mayUseLowZone bool
}

const (
	// backoff is how long, in units of shm.Pause, the loser of a CAS stays away, so
	// that the winner gets a run on a warm cache line.
	backoff = 64
	// hintEvery is after how many bytes producers tell each other where the log ends:
	// seldom enough to keep the hint's cache line quiet, and often enough to catch up
	// in a few hops.
	hintEvery = 512*shm.Normal + 16*shm.Tiny
)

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
		r, pushed := p.tryReserve(shm.Size(len(payload)), count)
		if pushed {
			shm.Copy(r.payload().All(), payload)
			pushed = p.publish(r)
		}
		lent.Release()
		if pushed {
			return count, nil
		}
	}
	return q.pushSlow(ctx, wait, payload, count)
}

// tryReserve is the fast path. It reserves a record where the log last ended, if that fits
// the chunk and the budget, and nobody has got there first.
func (p *producer) tryReserve(size shm.Size, count int) (record, bool) {
	pos, first := p.end.position(), p.end.index()
	end, endIndex := pos.after(size), first+count
	if end >= p.tail.fastEnd || size > maxRecordsSize || endIndex > maxIndex {
		return record{}, false
	}
	if p.tail.firstSeq+sequence(endIndex) > p.budget.end {
		return record{}, false
	}
	r := record{p.tail.headerOf(pos, end-pos), makeHeader(reserved, first, count, size)}
	if !r.word.CompareAndSwap(vacantHeader, r.header) {
		return record{}, false
	}
	p.moveEnd(makeCursor(end, endIndex))
	return r, true
}

// moveEnd moves p.end past a record that p has reserved.
func (p *producer) moveEnd(to cursor) {
	if p.end^to >= makeCursor(hintEvery, 0) { // the record crosses a multiple of it
		p.tail.tailHint.StoreRelease(to)
	}
	p.end = to
}

// publish completes a push, unless a consumer has cancelled the record.
func (p *producer) publish(r record) bool {
	shm.RaceRelease(p.at.Offset())
	if !r.word.CompareAndSwap(r.header, r.header.in(published)) {
		return false
	}
	p.root.arrivals.NotifyOne()
	return true
}

func (q *Queue) pushSlow(ctx context.Context, wait bool, payload []byte, count int) (done int, err error) {
	each := len(payload) / count
	pushRest := func(p *producer) error {
		for before := done; done < count; {
			n, err := p.pushSome(payload[done*each:], shm.Size(each), count-done)
			if err != nil && done > before {
				return nil // after progress, a wait starts afresh
			}
			if err != nil {
				return err
			}
			done += n
		}
		return nil
	}
	for err == nil && done < count {
		err = q.produce(ctx, wait, new(isync.Waiter), shm.Size(each), pushRest)
	}
	return done, err
}

// pushSome pushes up to count messages of each bytes, and at least one unless it fails.
func (p *producer) pushSome(payload []byte, each shm.Size, count int) (int, error) {
	const cancellations = 3*shm.Normal + 1*shm.Tiny // after this many it links a solo chunk, which cannot be cancelled
	for range cancellations {
		r, n, err := p.reserve(each, count)
		if err != nil {
			return 0, err
		}
		if n == 0 {
			break
		}
		shm.Copy(r.payload().All(), payload[:r.payload().Size()])
		if p.publish(r) {
			return n, nil
		}
	}
	err := p.pushSolo(each, func(room []byte) bool {
		shm.Copy(room, payload[:each])
		return true
	})
	if err != nil {
		return 0, err
	}
	return 1, nil
}

// reserve reserves a record for up to count messages of each bytes, and returns their
// number. That is zero, with no error, if one should go in a chunk of its own. It
// repeats only when another producer has made progress.
func (p *producer) reserve(each shm.Size, count int) (record, int, error) {
	for {
		isOpen, err := p.seekEnd()
		if err != nil {
			return record{}, 0, err
		}
		n, err := p.admit(count)
		if err != nil {
			return record{}, 0, err
		}
		n = min(n, p.roomFor(each))
		switch {
		case isOpen && n > 0:
			if r, ok := p.tryReserve(each*shm.Size(n), n); ok {
				return r, n, nil
			}
			shm.Pause(backoff)
		case each > p.maxInline:
			return record{}, 0, nil
		default:
			if err := p.extend(each); err != nil {
				return record{}, 0, err
			}
		}
	}
}

// roomFor returns how many messages of each bytes fit in one more record of the last chunk.
func (p *producer) roomFor(each shm.Size) int {
	indexesLeft := maxIndex - p.end.index()
	used := p.end.position() + 2*shm.WordSize // with the record's header, and a seal
	switch {
	case used > p.tail.fastEnd:
		return 0
	case each == 0:
		return indexesLeft
	}
	return min(indexesLeft, int(shm.Size(p.tail.fastEnd-used)/each))
}
