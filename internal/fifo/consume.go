package fifo

import (
	"io"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/hazard"
	"github.com/casement/casement/internal/heap"
	"github.com/casement/casement/internal/shm"
)

// get pops up to most messages of fixed width, if they are the next record of the
// worker's chunk. It is the whole of a busy consumer's work, and cannot panic.
func (w *worker) get(into []byte, most int) int {
	s := &w.head
	if s.at == 0 {
		return 0
	}
	c := s.head.Load()
	if c.lease() != 0 || c.pos()+wordSize > s.records.Size() {
		return 0
	}
	h := s.header(c.pos()).Load()
	skip := c.index() - h.first()
	n := min(most, h.count()-skip)
	if h.phase() != published || skip < 0 || n <= 0 || int(h.size()) != h.count()*w.width || c.end(h) >= s.records.Size() ||
		w.root.returns.Load() != w.returns || len(w.returned) != 0 || !s.head.CompareAndSwap(c, c.take(h, n)) {
		return 0
	}
	shm.RaceAcquire(w.at)
	shm.Copy(into[:n*w.width], s.records.Bytes(c.pos()+wordSize+shm.Offset(skip*w.width), shm.Offset(n*w.width)))
	w.streak++
	w.root.departures.Notify()
	return n
}

// grace is how many looks a consumer gives a producer who is in its way: a few microseconds.
const grace = 64

// peek moves the head up to the next message, and returns its place and its
// record's header. If that is not published, the log has no message.
func (w *worker) peek() (cursor, header) {
	s := &w.head
	for moved := s.at == 0; ; {
		if moved {
			w.follow(s, w.guard, headSlot, &w.root.head)
			w.guard.ScanIfDue()
			w.root.departures.Notify()
			moved = false
		}
		c := s.head.Load()
		word := s.header(c.pos())
		switch h := word.Load(); h.phase() {
		case vacant, published:
			return c, h
		case reserved:
			if s.header(c.past(h).pos()).Load().phase() == vacant {
				return c, h
			}
			for i := 0; i < shm.Tuned(grace, 0) && word.Load() == h; i++ {
				shm.Pause(4)
			}
			word.CompareAndSwap(h, h.as(cancelled))
		case sealed:
			next := s.next.Load()
			if next == 0 || next == closed {
				return c, h
			}
			w.confirm(s, c)
			w.unlinkHead(next)
			moved = true
		default:
			w.confirm(s, c)
			s.head.CompareAndSwap(c, c.past(h))
		}
	}
}

func (w *worker) unlinkHead(next shm.Offset) {
	at := w.head.at
	if w.root.head.Load() != at {
		return
	}
	w.root.tail.CompareAndSwap(at, next)
	unlink := func() bool { return w.root.head.CompareAndSwap(at, next) }
	if at == w.at+firstAt {
		unlink()
	} else {
		w.guard.Unlink(at, unlink)
	}
}

// Ticket stands for a delivery, and is good for one Ack or Nack.
type Ticket struct {
	lease    shm.Offset
	Attempts int
}

// pop takes up to most messages, and shows them to read.
func (w *worker) pop(most int, read func(messages []byte, n int)) error {
	for {
		c, h, again, err := w.next()
		if err != nil {
			return err
		}
		if again != 0 {
			l := w.lease(again)
			l.state.Store(stateOf(spent, l.state.Load().sequence()))
			defer w.settle(again)
			read(w.leased(l), 1)
			return nil
		}
		n := min(most, h.first()+h.count()-c.index())
		if messages := w.messages(&w.head, c, h, n); w.claim(c, c.take(h, n), h) {
			w.root.departures.Notify()
			read(messages, n)
			return nil
		}
	}
}

// receive takes a lease on one message, and returns it in place.
func (w *worker) receive() ([]byte, Ticket, error) {
	for {
		stocked := len(w.spare) > 0
		c, h, again, err := w.next()
		if err != nil {
			return nil, Ticket{}, err
		}
		if again != 0 {
			l := w.lease(again)
			attempts := l.attempts.Load() + 1
			l.attempts.Publish(attempts)
			return w.leased(l), Ticket{again, int(attempts)}, nil
		}
		if !stocked {
			if err := w.stock(); err != nil {
				return nil, Ticket{}, err
			}
			continue // the cursor must be read after the lease is taken
		}
		message, at, seq := w.messages(&w.head, c, h, 1), w.spare[len(w.spare)-1], w.head.sequence(c)
		l := w.lease(at)
		l.chunk.Publish(w.head.at)
		l.place.Publish(makeCursor(c.pos(), c.index()))
		l.attempts.Publish(1)
		l.state.Publish(stateOf(pending, seq))
		if w.claim(c, c.take(h, 1).by(at), h) {
			l.state.Publish(stateOf(held, seq))
			w.spare = w.spare[:len(w.spare)-1]
			return message, Ticket{at, 1}, nil
		}
		l.state.Publish(0)
	}
}

// next finds what to deliver: a returned lease, which it takes, or else the
// record at the head.
func (w *worker) next() (c cursor, h header, again shm.Offset, err error) {
	for {
		c, h = w.peek()
		done := h.phase() == sealed && w.head.next.Load() == closed
		if returns := w.root.returns.Load(); returns != w.returns || len(w.returned) != 0 {
			if again = w.redeliver(returns); again == 0 {
				continue
			}
			shm.RaceAcquire(w.at)
			return c, h, again, nil
		}
		if h.phase() == published {
			return c, h, 0, nil
		}
		if done && w.settled(c) {
			shm.RaceAcquire(w.at)
			return c, h, 0, io.EOF
		}
		return c, h, 0, ErrEmpty
	}
}

// settled reports whether every message before the head cursor c is done with.
func (w *worker) settled(c cursor) bool {
	w.confirm(&w.head, c)
	return w.held(w.head.sequence(c)) == 0
}

func (w *worker) claim(from, to cursor, h header) bool {
	if from.end(h) >= w.head.records.Size() {
		fault.Corrupt("the record at %#x overruns its chunk", w.head.at+chunkHeader+from.pos())
	}
	w.confirm(&w.head, from)
	if !w.head.head.CompareAndSwap(from, to) {
		shm.Pause(backoff)
		return false
	}
	shm.RaceAcquire(w.at)
	w.streak++
	return true
}

// leaveBig lets go of a large message's chunk, so that it is freed once consumed
// and not when the next message comes. For that it needs a successor.
func (w *worker) leaveBig() {
	if w.head.extra > w.maxChunk {
		if _, h := w.peek(); h.phase() == sealed && w.head.extra > w.maxChunk {
			if _, err := w.seek(); err == nil && w.tail.at == w.head.at {
				_ = w.appendEmpty(heap.ReserveSize, heap.ReserveSize, hazard.Reserve) // else the next call tries
			}
			w.forgetTail()
			w.peek()
		}
	}
	w.forgetTail()
	w.forgetHead()
	w.guard.Scan()
	w.root.departures.Notify()
}

func (w *worker) forgetTail() {
	w.tail, w.place = side{}, 0
	w.guard.Drop(tailSlot)
}

func (w *worker) forgetHead() {
	w.head = side{}
	w.guard.Drop(headSlot)
}
