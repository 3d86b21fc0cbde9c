package queue

// How a producer finds the end of the log, and extends or closes it. Each loop here
// repeats only when another producer has made progress.

import (
	"errors"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/segment/heap"
	"github.com/casement/casement/internal/shm"
)

// seekEnd moves p.end to the end of the log, and reports whether the header there is
// vacant rather than a seal. It fails if the log is closed.
func (p *producer) seekEnd() (isOpen bool, err error) {
	if p.tail.at == 0 {
		p.followTail()
	}
	for {
		switch h := p.tail.header(p.end.position()).Load(); h {
		case vacantHeader:
			return true, nil
		case sealHeader:
			next := p.tail.next.Load()
			if next == closed {
				return false, fault.ErrSendClosed
			}
			if next == noSuccessor {
				return false, nil
			}
			p.root.tail.CompareAndSwap(p.tail.at, next.chunk())
			p.followTail()
		default:
			p.end = p.end.pastRecord(h)
			if hint := p.tail.tailHint.Load(); hint.position() > p.end.position() {
				p.end = hint
			}
		}
	}
}

func (p *producer) followTail() {
	p.follow(&p.tail, p.guard, tailSlot, &p.root.tail)
	p.end = p.tail.tailHint.Load()
}

func (p *producer) forgetTail() {
	p.tail, p.end = openChunk{}, 0
	p.guard.ClearHazard(tailSlot)
}

// seal ends the last chunk at p.end, and reports false if somebody has reserved a record there.
func (p *producer) seal(isOpen bool) bool {
	word := p.tail.header(p.end.position())
	return !isOpen || word.CompareAndSwap(vacantHeader, sealHeader) || word.Load().phase() == sealed
}

// link appends the guard's new chunk at p.end, and reports false if the log has grown.
func (p *producer) link(at offptr.Ptr[chunk], isOpen bool) bool {
	if !p.seal(isOpen) {
		return false
	}
	c := at.Deref(p.mem)
	c.prev.StoreRelease(p.tail.at)
	c.serial.StoreRelease(p.tail.serial.Load() + 1)
	c.base.StoreRelease(p.tail.sequence(p.end))
	if !p.guard.Link(func() bool { return p.tail.next.CompareAndSwap(noSuccessor, successor(at)) }) {
		return false
	}
	p.root.tail.CompareAndSwap(p.tail.at, at)
	return true
}

func (p *producer) initChunk(at offptr.Ptr[chunk], recordsSize shm.Size) {
	shm.Clear(p.mem.Bytes(at.Offset(), chunkHeaderSize+recordsSize))
	at.Deref(p.mem).recordsSize.StoreRelease(recordsSize)
}

// pushSolo links a chunk that already holds one message, unless fill returns false.
func (p *producer) pushSolo(size shm.Size, fill func(room []byte) bool) error {
	at, err := offptr.Alloc[chunk](p.guard, shm.Align(chunkHeaderSize+soloRecordsSize+size, shm.CacheLine), offptr.Reclaim)
	if err != nil {
		return err
	}
	defer p.guard.Discard()
	p.initChunk(at, soloRecordsSize)
	o := p.open(at)
	o.soloSize.StoreRelease(size)
	o.header(0).StoreRelease(makeHeader(published, 0, 1, 0))
	o.header(shm.WordSize).StoreRelease(sealHeader)
	if !fill(p.soloMessage(at, size).All()) {
		return nil
	}
	shm.RaceRelease(p.at.Offset())
	for {
		isOpen, err := p.seekEnd()
		if err != nil {
			return err
		}
		if p.link(at, isOpen) {
			p.root.arrivals.NotifyOne()
			return nil
		}
	}
}

// extend appends an empty chunk with room for a message of this size. Each is four times
// the size of the last, up to maxChunk, so that a quiet queue takes little memory.
func (p *producer) extend(message shm.Size) error {
	const growth, messagesPerChunk = 4, 4
	last := p.tail.records.Size() + 2*chunkHeaderSize
	needed := messagesPerChunk*message + 2*chunkHeaderSize
	size := shm.Size(minChunk)
	for size < p.maxChunk && (size <= last || size < needed) {
		size *= growth
	}
	size = min(size, p.maxChunk) - shm.CacheLine // the heap's own header takes the rest of the page
	least := shm.Align(chunkHeaderSize+2*shm.WordSize+message, shm.CacheLine)
	return p.appendEmpty(size, least, offptr.Reclaim)
}

// appendEmpty appends an empty chunk, unless another producer appends one first.
func (p *producer) appendEmpty(size, least shm.Size, effort offptr.Effort) error {
	lastSerial := p.tail.serial.Load()
	at, size, allocErr := allocUpTo[chunk](p.guard, size, least, effort)
	if allocErr == nil {
		defer p.guard.Discard()
		p.initChunk(at, size-chunkHeaderSize)
	}
	for {
		isOpen, err := p.seekEnd()
		if err != nil || p.tail.serial.Load() != lastSerial {
			return err
		}
		if allocErr != nil || p.link(at, isOpen) {
			return allocErr
		}
	}
}

// allocUpTo allocates a block of about size bytes, or when memory is short a smaller one
// of at least least, and returns it with its true size.
func allocUpTo[T any](g *offptr.Guard, size, least shm.Size, effort offptr.Effort) (offptr.Ptr[T], shm.Size, error) {
	for ; size > least; size = size / 2 &^ (shm.CacheLine - 1) {
		at, err := offptr.Alloc[T](g, size, offptr.Try)
		if !errors.Is(err, fault.ErrNoSpace) {
			return at, heap.RoundUp(size), err
		}
	}
	at, err := offptr.Alloc[T](g, least, effort)
	return at, heap.RoundUp(least), err
}

// CloseSend closes the queue for all producers.
func (q *Queue) CloseSend() error {
	return q.Wrap(q.do(func(c *call) error {
		c.producer.closeLog()
		q.root.arrivals.NotifyOne()
		q.root.departures.NotifyOne()
		return nil
	}))
}

func (p *producer) closeLog() {
	p.root.closing.Store(1)
	shm.RaceRelease(p.at.Offset())
	for {
		isOpen, err := p.seekEnd()
		if err != nil {
			return // it is closed already
		}
		if p.seal(isOpen) && p.tail.next.CompareAndSwap(noSuccessor, closed) {
			return
		}
	}
}
