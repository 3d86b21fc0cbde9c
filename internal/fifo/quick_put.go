package fifo

import (
	"github.com/casement/casement/internal/shm"
)

// Reserve returns zeroed room for count messages, size bytes in all, if it can.
// Publish must follow.
func (g *Grip) Reserve(size, count int) (shm.Memory, bool) {
	return g.V.Local.reserveHere(shm.Offset(size), count)
}

// Publish completes a push, unless a consumer has cancelled it.
func (g *Grip) Publish() bool { return g.V.Local.publish() }

// Producers tell each other where they are seldom enough to keep the hint's cache
// line quiet, and often enough to catch up in a few hops.
const hintEvery = 512 >> (5 * shm.Tiny)

// ReserveNext is Reserve for one message of fixed width. It returns the record, or
// nil. The message goes at Payload, and PublishNext must follow.
func (g *Grip) ReserveNext() *Record {
	w := &g.V.Local
	c := w.place
	to := c + w.step
	if to >= makeCursor(w.tail.quick, 0) || c.index() == maxIndex || w.tail.sequence(c) >= w.bound {
		return nil
	}
	r := (*Record)(w.tail.records.Part(c.pos(), w.step.pos()).Base())
	if w.record = w.single.at(c).as(reserved); !r.header.CompareAndSwap(0, w.record) {
		return nil
	}
	if w.place = to; c^to >= makeCursor(hintEvery, 0) {
		w.tail.hint.Publish(to)
	}
	return r
}

// PublishNext is Publish for ReserveNext.
func (g *Grip) PublishNext(r *Record) bool { return g.V.Local.publishAt(&r.header) }

// reserveHere reserves a record at the worker's place, if it fits, is within the
// limit as last seen, and nobody has got there first.
func (w *worker) reserveHere(size shm.Offset, count int) (shm.Memory, bool) {
	pos, index := w.place.pos(), w.place.index()
	end := pos + wordSize + (size+wordSize-1)&^(wordSize-1)
	if end >= w.tail.quick || size > maxRecords || index+count > maxIndex || w.tail.seq+sequence(index+count) > w.bound {
		return shm.Memory{}, false
	}
	word, h := w.tail.header(pos), makeHeader(reserved, index, count, size)
	if !word.CompareAndSwap(0, h) {
		return shm.Memory{}, false
	}
	w.recordAt, w.record, w.place = pos, h, makeCursor(end, index+count)
	if pos^end >= hintEvery {
		w.tail.hint.Publish(w.place)
	}
	return w.tail.records.Part(pos+wordSize, size), true
}

func (w *worker) publish() bool { return w.publishAt(w.tail.header(w.recordAt)) }

func (w *worker) publishAt(word *shm.Word[header]) bool {
	shm.RaceRelease(w.at)
	if !word.CompareAndSwap(w.record, w.record.as(published)) {
		return false
	}
	w.root.arrivals.NotifyOne()
	return true
}

func (w *worker) abort() {
	w.tail.header(w.recordAt).CompareAndSwap(w.record, w.record.as(cancelled))
	w.root.aborts.Add(1)
	w.root.departures.NotifyOne()
}
