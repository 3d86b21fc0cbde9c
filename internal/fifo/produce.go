package fifo

import (
	"errors"

	"github.com/casement/casement/internal/core"
	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/hazard"
	"github.com/casement/casement/internal/heap"
	"github.com/casement/casement/internal/shm"
)

// backoff is how long, in units of shm.Pause, the loser of a CAS stays away, so
// that the winner gets a run on a warm cache line.
const backoff = 64

// seek moves the worker's place to the end of the log, and reports whether the
// header there is vacant rather than a seal.
func (w *worker) seek() (open bool, err error) {
	for moved := w.tail.at == 0; ; {
		if moved {
			w.follow(&w.tail, w.guard, tailSlot, &w.root.tail)
			w.place, moved = w.tail.hint.Load(), false
		}
		switch h := w.tail.header(w.place.pos()).Load(); h {
		case header(vacant):
			return true, nil
		case header(sealed):
			switch next := w.tail.next.Load(); next {
			case 0:
				return false, nil
			case closed:
				return false, ErrSendClosed
			default:
				w.root.tail.CompareAndSwap(w.tail.at, next)
				moved = true
			}
		default:
			w.place = w.place.past(h)
			if hint := w.tail.hint.Load(); hint.pos() > w.place.pos() {
				w.place = hint
			}
		}
	}
}

// reserve returns room for up to count messages of each bytes, and their number.
// That is zero, with no error, if one should go in a chunk of its own.
func (w *worker) reserve(each shm.Offset, count int) ([]byte, int, error) {
	for {
		open, err := w.seek()
		if err != nil {
			return nil, 0, err
		}
		n := min(count, w.credit(count))
		if n == 0 {
			return nil, 0, ErrFull
		}
		n = min(n, maxIndex-w.place.index())
		if used := w.place.pos() + 2*wordSize; used > w.tail.quick {
			n = 0
		} else if each > 0 {
			n = min(n, int((w.tail.quick-used)/each))
		}
		switch {
		case open && n > 0:
			if room, ok := w.reserveHere(each*shm.Offset(n), n); ok {
				return room.All(), n, nil
			}
			shm.Pause(backoff)
		case each > w.maxInline:
			return nil, 0, nil
		default:
			if err := w.extend(each); err != nil {
				return nil, 0, err
			}
		}
	}
}

// push pushes up to count messages of each bytes, and at least one unless it fails.
func (w *worker) push(payload []byte, each shm.Offset, count int) (int, error) {
	for range shm.Tuned(3, 1) {
		room, n, err := w.reserve(each, count)
		if err != nil {
			return 0, err
		}
		if n == 0 {
			break
		}
		if shm.Copy(room, payload[:len(room)]); w.publish() {
			return n, nil
		}
	}
	if err := w.pushSolo(each, func(to []byte) bool { shm.Copy(to, payload[:each]); return true }); err != nil {
		return 0, err
	}
	return 1, nil
}

// pushFilled pushes the message that fill writes, unless fill returns false. If a
// consumer has cancelled the record meanwhile, it returns the message instead.
func (w *worker) pushFilled(size shm.Offset, fill func([]byte) bool) (cancelledMessage []byte, err error) {
	room, n, err := w.reserve(size, 1)
	if err != nil {
		return nil, err
	}
	if n == 0 {
		return nil, w.pushSolo(size, func(to []byte) bool { shm.Clear(to); return fill(to) })
	}
	return w.fill(room, fill), nil
}

func (w *worker) fill(room []byte, fill func([]byte) bool) (cancelledMessage []byte) {
	filled := false
	defer func() {
		if !filled { // also if fill panics
			w.abort()
		}
	}()
	if filled = fill(room); filled && !w.publish() {
		return append([]byte{}, room...)
	}
	return nil
}

// pushSolo links a chunk that already holds one message.
func (w *worker) pushSolo(size shm.Offset, fill func([]byte) bool) error {
	at, err := w.guard.New(shm.Align(chunkHeader+soloRecords+size, shm.CacheLine), hazard.Insist)
	if err != nil {
		return err
	}
	defer w.guard.Discard()
	w.format(at, soloRecords)
	s := w.open(at)
	s.solo.Publish(size)
	s.header(0).Publish(makeHeader(published, 0, 1, 0))
	s.header(wordSize).Publish(header(sealed))
	if !fill(w.mem.Bytes(at+chunkHeader+soloRecords, size)) {
		return nil
	}
	shm.RaceRelease(w.at)
	for {
		open, err := w.seek()
		if err != nil {
			return err
		}
		if w.link(at, open) {
			w.root.arrivals.NotifyOne()
			return nil
		}
	}
}

func (w *worker) format(at, records shm.Offset) {
	shm.Clear(w.mem.Bytes(at, chunkHeader+records))
	shm.At[chunk](w.mem, at).size.Publish(records)
}

// seal ends the log at the worker's place, unless somebody has reserved it.
func (w *worker) seal(open bool) bool {
	word := w.tail.header(w.place.pos())
	return !open || word.CompareAndSwap(0, header(sealed)) || word.Load().phase() == sealed
}

// link appends the fresh chunk at the worker's place, unless the log has grown.
func (w *worker) link(at shm.Offset, open bool) bool {
	if !w.seal(open) {
		return false
	}
	c := shm.At[chunk](w.mem, at)
	c.prev.Publish(w.tail.at)
	c.serial.Publish(w.tail.serial.Load() + 1)
	c.base.Publish(w.tail.sequence(w.place))
	if !w.guard.Link(func() bool { return w.tail.next.CompareAndSwap(0, at) }) {
		return false
	}
	w.root.tail.CompareAndSwap(w.tail.at, at)
	return true
}

// extend appends an empty chunk with room for a message, unless a rival does.
// Chunks grow, so that a quiet queue takes little memory.
func (w *worker) extend(message shm.Offset) error {
	least := shm.Align(chunkHeader+2*wordSize+message, shm.CacheLine)
	size := shm.Offset(minChunk)
	for size < w.maxChunk && (size <= w.tail.records.Size()+2*chunkHeader || size < 4*message+2*chunkHeader) {
		size *= 4
	}
	return w.appendEmpty(min(size, w.maxChunk)-shm.CacheLine, least, hazard.Insist)
}

func (w *worker) appendEmpty(size, least shm.Offset, effort hazard.Effort) error {
	after := w.tail.serial.Load()
	at, size, err := w.allocate(size, least, effort)
	if err == nil {
		defer w.guard.Discard()
		w.format(at, size-chunkHeader)
	}
	for {
		open, closed := w.seek()
		if closed != nil || w.tail.serial.Load() != after {
			return closed
		}
		if err != nil || w.link(at, open) {
			return err
		}
	}
}

// allocate gives the worker a fresh block of about size bytes, or a smaller one
// when memory is short.
func (w *worker) allocate(size, least shm.Offset, effort hazard.Effort) (at, got shm.Offset, err error) {
	for ; size > least; size = size / 2 &^ (shm.CacheLine - 1) {
		if at, err = w.guard.New(size, hazard.Try); !errors.Is(err, fault.ErrNoSpace) {
			return at, heap.Fit(size), err
		}
	}
	at, err = w.guard.New(least, effort)
	return at, heap.Fit(least), err
}

// closeSend closes the log.
func (w *worker) closeSend() {
	w.root.closing.Store(1)
	shm.RaceRelease(w.at)
	for {
		open, err := w.seek()
		if err != nil || w.seal(open) && w.tail.next.CompareAndSwap(0, closed) {
			break
		}
	}
	w.root.arrivals.NotifyOne()
	w.root.departures.NotifyOne()
}

// fits returns an error if no segment of this size could hold the message.
func (q *Queue) fits(size int) error {
	if largest := q.domain.Heap.Largest() - chunkHeader - soloRecords; shm.Offset(size) > largest {
		return core.TooLarge(uint64(size), uint64(largest))
	}
	return nil
}
