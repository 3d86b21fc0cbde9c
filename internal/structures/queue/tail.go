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

// logEnd is where the log ended, when last seen.
type logEnd struct {
	tail openChunk
	end  cursor // in tail
}

// seek moves e to the end of the log, and reports whether the header there is vacant rather
// than a seal. It fails if the log is closed. The chunk is protected in a slot of g.
func (e *logEnd) seek(v *view, g *offptr.Guard, slot int) (isOpen bool, err error) {
	if e.tail.at == 0 {
		e.followTail(v, g, slot)
	}
	for {
		switch h := e.tail.header(e.end.position()).Load(); h {
		case vacantHeader:
			return true, nil
		case sealHeader:
			next := e.tail.next.Load()
			if next == closed {
				return false, fault.ErrSendClosed
			}
			if next == noSuccessor {
				return false, nil
			}
			v.root.tail.CompareAndSwap(e.tail.at, next.chunk())
			e.followTail(v, g, slot)
		default:
			e.end = e.end.pastRecord(h)
			if hint := e.tail.tailHint.Load(); hint.position() > e.end.position() {
				e.end = hint
			}
		}
	}
}

func (e *logEnd) followTail(v *view, g *offptr.Guard, slot int) {
	v.follow(&e.tail, g, slot, &v.root.tail)
	e.end = e.tail.tailHint.Load()
}

func (p *producer) seekEnd() (isOpen bool, err error) { return p.seek(&p.view, p.guard, tailSlot) }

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
	whole := shm.Align(chunkHeaderSize+soloRecordsSize+size, shm.CacheLine)
	at, _, err := p.allocChunk(size, whole, whole)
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
	const overhead = chunkHeaderSize + shm.CacheLine // the heap's own header takes a line of a run
	last := overhead + p.tail.records.Size()
	needed := overhead + messagesPerChunk*(shm.WordSize+message)
	size := shm.Size(minChunk)
	for size < p.maxChunk && (size <= last || size < needed) {
		size *= growth
	}
	size = min(size, p.maxChunk) - shm.CacheLine
	least := shm.Align(chunkHeaderSize+2*shm.WordSize+message, shm.CacheLine)
	at, size, err := p.allocChunk(message, size, least)
	if err == nil {
		defer p.guard.Discard()
		p.initChunk(at, size-chunkHeaderSize)
	}
	return p.appendEmpty(at, err)
}

// appendEmpty appends the guard's new chunk to p.tail, or returns the error of allocating
// it, unless another producer appends one first.
func (p *producer) appendEmpty(at offptr.Ptr[chunk], allocErr error) error {
	lastSerial := p.tail.serial.Load()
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

// allocChunk allocates a chunk for a message. It leaves the low zone to the leases and guards
// that draining the queue needs, unless there is nothing to drain.
func (p *producer) allocChunk(message, size, least shm.Size) (offptr.Ptr[chunk], shm.Size, error) {
	if p.mustGiveWay(message) {
		return 0, 0, errGivingWay
	}
	if p.mayUseLowZone {
		p.mayUseLowZone = false
		return allocUpTo[chunk](p.guard, heap.PreferHigh, least, least, offptr.Reclaim)
	}
	return allocUpTo[chunk](p.guard, heap.OnlyHigh, size, least, offptr.Reclaim)
}

// allocUpTo allocates a block of about size bytes, or when memory is short a smaller one
// of at least least, and returns it with its true size.
func allocUpTo[T any](g *offptr.Guard, zone heap.Zone, size, least shm.Size, effort offptr.Effort) (offptr.Ptr[T], shm.Size, error) {
	for ; size > least; size = size / 2 &^ (shm.CacheLine - 1) {
		at, err := offptr.AllocIn[T](g, zone, size, offptr.Try)
		if !errors.Is(err, fault.ErrNoSpace) {
			return at, heap.RoundUp(size), err
		}
	}
	at, err := offptr.AllocIn[T](g, zone, least, effort)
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
	p.appendResting(offptr.Try) // the last chunk stays for good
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
