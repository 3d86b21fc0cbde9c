package fifo

import (
	"io"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/hazard"
	"github.com/casement/casement/internal/heap"
	"github.com/casement/casement/internal/shm"
)

// grace is how many looks a consumer gives a producer who is in its way: a few microseconds.
const grace = 64

// peek moves the head up to the next message, and returns its place and its
// record's header. If that is not published, the log has no message.
func (w *worker) peek() (cursor, header) {
	s := &w.head
	for moved := s.at == 0; ; {
		if moved {
			w.claimed = 0
			w.follow(s, w.guard, headSlot, &w.root.head)
			if w.guard.ScanIfDue() {
				w.root.departures.NotifyOne()
			}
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
	big      bool // the message has a large chunk to itself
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
			w.popReturned(again, read)
			return nil
		}
		n := min(most, h.first()+h.count()-c.index())
		if messages := w.messages(&w.head, c, h, n); w.claim(c, c.take(h, n), h, 0) {
			w.root.departures.NotifyOne()
			read(messages, n)
			return nil
		}
	}
}

func (w *worker) popReturned(at shm.Offset, read func(messages []byte, n int)) {
	l := w.lease(at)
	l.state.Store(stateOf(spent, l.state.Load().sequence()))
	defer w.settle(w.ticket(at))
	read(w.leased(l), 1)
}

func (w *worker) ticket(at shm.Offset) Ticket {
	l := w.lease(at)
	return Ticket{at, shm.At[chunk](w.mem, l.chunk.Load()).solo.Load() > w.maxChunk, int(l.attempts.Load())}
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
			l.attempts.Publish(l.attempts.Load() + 1)
			return w.leased(l), w.ticket(again), nil
		}
		if !stocked {
			if err := w.stock(); err != nil {
				return nil, Ticket{}, err
			}
			continue // the cursor must be read after the lease is taken
		}
		if message := w.messages(&w.head, c, h, 1); w.claim(c, c.take(h, 1), h, Leased) {
			return message, w.ticket(w.claimed.lease()), nil
		}
	}
}

// claimLeased moves the head cursor past one message, in the name of a spare lease.
func (w *worker) claimLeased(from, to cursor) bool {
	at, seq := w.spare[len(w.spare)-1], w.head.sequence(from)
	l := w.lease(at)
	l.chunk.Publish(w.head.at)
	l.place.Publish(from.bare())
	l.attempts.Publish(1)
	l.state.Publish(stateOf(pending, seq))
	if !w.head.head.CompareAndSwap(from, to.by(at)) {
		l.state.Publish(0)
		return false
	}
	l.state.Publish(stateOf(held, seq))
	w.spare, w.claimed = w.spare[:len(w.spare)-1], to.by(at)
	return true
}

// next finds what to deliver: a returned lease, which it takes, or else the
// record at the head.
func (w *worker) next() (c cursor, h header, again shm.Offset, err error) {
	for {
		c, h = w.peek()
		done := h.phase() == sealed && w.head.next.Load() == closed
		if returns := w.root.returns.Load(); returns != w.returns {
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

// more reports whether another consumer might have something to wake up for.
func (w *worker) more() bool {
	_, h := w.peek()
	return h.phase() == published || w.root.closing.Load() != 0 || w.root.returns.Load() != w.returns
}

// settled reports whether every message before the head cursor c is done with.
func (w *worker) settled(c cursor) bool {
	w.confirm(&w.head, c)
	return w.held(w.head.sequence(c)) == 0
}

func (w *worker) claim(from, to cursor, h header, mode Mode) bool {
	if from.end(h) >= w.head.records.Size() {
		fault.Corrupt("the record at %#x overruns its chunk", w.head.at+chunkHeader+from.pos())
	}
	w.confirm(&w.head, from)
	if mode == Leased && !w.claimLeased(from, to) || mode != Leased && !w.head.head.CompareAndSwap(from, to) {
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
	if w.guard.Scan() {
		w.root.departures.NotifyOne()
	}
}

func (w *worker) forgetTail() {
	w.tail, w.place = side{}, 0
	w.guard.Drop(tailSlot)
}

func (w *worker) forgetHead() {
	w.head = side{}
	w.guard.Drop(headSlot)
}
