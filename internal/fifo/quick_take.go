package fifo

import (
	"unsafe"

	"github.com/casement/casement/internal/shm"
)

// Mode says how to take messages.
type Mode uint8

// The flags of a Mode.
const (
	Block  Mode = 1 << iota // spin a little for a message
	Leased                  // Receive, not Pop
)

// What Take returns in place of a number of messages.
const (
	Declined = 0
	Empty    = -1
)

// A locked instruction hides no cache miss, so a consumer that has taken this many
// records in a row fetches those this many bytes ahead.
const streaming, ahead = 16, 1024

// Next is Take for the commonest case of all: it pops a message of fixed width that
// is a record by itself, or returns nil.
func (g *Grip) Next() unsafe.Pointer {
	w := &g.V.Local
	if w.head.quick == 0 {
		return nil
	}
	c, r := w.head.head.Load(), w.root
	to := c + w.step
	if to >= makeCursor(w.head.quick, 0) { // as is a cursor with a lease in it
		return nil
	}
	record := (*Record)(w.head.records.Part(c.pos(), w.step.pos()).Base())
	if !w.isSingle(record, c) || !w.head.head.CompareAndSwap(c, to) {
		return nil
	}
	shm.RaceAcquire(w.at)
	r.departures.NotifyOne()
	if w.streak++; w.streak > streaming && w.streak&w.burst == 0 {
		w.prefetch(c)
	}
	return record.Payload()
}

// NextLeased is Next for Receive, when no other receiver has come between.
func (g *Grip) NextLeased() unsafe.Pointer {
	w := &g.V.Local
	c := w.claimed
	to := c.bare() + w.step
	if to >= makeCursor(w.head.quick, 0) || len(w.spare) == 0 || w.head.head.Load() != c {
		return nil
	}
	record := (*Record)(w.head.records.Part(c.pos(), w.step.pos()).Base())
	if !w.isSingle(record, c) || !w.claimLeased(c, to) {
		return nil
	}
	shm.RaceAcquire(w.at)
	if w.streak++; w.streak > streaming && w.streak&w.burst == 0 {
		w.prefetch(c)
	}
	return record.Payload()
}

// isSingle reports whether the record at c is one published message, and none has been returned.
func (w *worker) isSingle(record *Record, c cursor) bool {
	return record.header.Load() == w.single.at(c) && w.root.returns.Load() == w.returns
}

func (w *worker) prefetch(c cursor) {
	w.head.records.Prefetch(c.pos()+ahead, shm.Offset(w.burst+1)*w.step.pos())
}

// NextBytes is Next for messages whose width varies. It returns a copy.
func (g *Grip) NextBytes() ([]byte, bool) {
	w := &g.V.Local
	if w.head.quick == 0 {
		return nil, false
	}
	c := w.head.head.Load()
	if c >= makeCursor(w.head.quick, 0) {
		return nil, false
	}
	h, r := w.head.header(c.pos()).Load(), w.root
	end := c.end(h)
	if h&^sizeMask != makeHeader(published, c.index(), 1, 0) || end >= w.head.quick || h.size() >= ahead/2 ||
		r.returns.Load() != w.returns || !w.head.head.CompareAndSwap(c, makeCursor(end, c.index()+1)) {
		return nil, false
	}
	shm.RaceAcquire(w.at)
	r.departures.NotifyOne()
	if w.streak++; w.streak > streaming {
		w.head.records.Prefetch(c.pos()+ahead, end-c.pos())
	}
	shm.Step(shm.Plain)
	return w.clone(w.head.records.Bytes(c.pos()+wordSize, h.size())), true
}

// Take takes up to most messages, and returns them in place, with their number.
func (g *Grip) Take(mode Mode, most int) (shm.Memory, int) {
	w := &g.V.Local
	s := &w.head
	if s.quick == 0 || mode&Leased != 0 && len(w.spare) == 0 {
		return shm.Memory{}, Declined
	}
	for looks := 0; looks < 8; looks++ {
		c := s.head.Load()
		pos := c.pos()
		if pos >= s.quick {
			break
		}
		word := s.header(pos)
		h := word.Load()
		if w.root.returns.Load() != w.returns {
			break
		}
		at, size, end, n := pos+wordSize, h.size(), c.end(h), 1
		to := makeCursor(end, c.index()+1)
		switch {
		case h&^sizeMask == makeHeader(published, c.index(), 1, 0) && end < s.quick && (w.width < 0 || size == shm.Offset(w.width)):
		case h.phase() == published:
			skip := c.index() - h.first()
			if n = min(most, h.count()-skip); skip < 0 || n <= 0 || end >= s.quick || int(size) != h.count()*w.width {
				return shm.Memory{}, Declined
			}
			at, size, to = at+shm.Offset(skip*w.width), shm.Offset(n*w.width), c.take(h, n)
		case h == header(vacant) && mode&Block == 0:
			w.streak = 0
			return shm.Memory{}, Empty
		case h.phase() == reserved && mode&Block == 0 && !shm.Simulated, h.phase() <= reserved && w.await(word, h):
			continue
		default:
			return shm.Memory{}, Declined
		}
		if c.lease() != 0 && c != w.claimed {
			if !w.mem.Contains(c.lease(), leaseSize) {
				break
			}
			w.confirm(s, c)
		}
		if mode&Leased == 0 && s.head.CompareAndSwap(c, to) {
			w.root.departures.NotifyOne()
		} else if mode&Leased == 0 || !w.claimLeased(c, to) {
			shm.Pause(backoff)
			continue
		}
		shm.RaceAcquire(w.at)
		if w.streak++; size >= ahead/2 {
			s.records.Prefetch(at, min(size, 4*ahead))
		} else if pos^end >= shm.CacheLine && w.streak > streaming {
			s.records.Prefetch(pos+ahead, end-pos)
		}
		return s.records.Part(at, size), n
	}
	return shm.Memory{}, Declined
}

// clone copies a message to the Go heap. The allocator would take half of a
// consumer's time over short ones, so it serves sixteen at once.
func (w *worker) clone(message []byte) []byte {
	const short, together = 256, 16
	n := len(message)
	if n == 0 || n > short || w.streak < streaming {
		return append([]byte(nil), message...)
	}
	if len(w.clones)-w.cloned < n {
		w.clones, w.cloned = make([]byte, together*n), 0
	}
	clone := w.clones[w.cloned : w.cloned+n : w.cloned+n]
	w.cloned += n
	copy(clone, message)
	return clone
}

// Ticket returns the ticket for the message that Take has just leased.
func (g *Grip) Ticket() Ticket { return Ticket{lease: g.V.Local.claimed.lease(), Attempts: 1} }

// await spins until a header changes, and reports whether to look again.
//
// A consumer that has caught up with a stream would take each cache line from
// under the producer. So it stays away in proportion to its last streak; after a
// single message, as in request and reply, not at all.
func (w *worker) await(word *shm.Word[header], h header) bool {
	const awayPerRecord, maxAway = 4, 512 // units of shm.Pause
	streak := w.streak
	if w.streak = 0; streak > 1 && !shm.Simulated {
		shm.Pause(min(awayPerRecord*streak, maxAway))
		return true
	}
	return w.arrivals.Spin(func() bool { return word.Load() != h })
}

// Ack ends a delivery.
func (q *Queue) Ack(t Ticket) error {
	if g := q.Grip(); g != nil {
		w := &g.V.Local
		quick := !t.big && len(w.spare) < maxSpare
		if quick {
			w.settle(t)
		}
		if g.Release(); quick {
			return nil
		}
	}
	return q.Wrap(q.do(func(w *worker) error {
		w.settle(t)
		return nil
	}))
}
