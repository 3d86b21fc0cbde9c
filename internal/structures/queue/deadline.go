package queue

// An ack deadline is local to the holder's process, which nacks a delivery that is overdue.
// To other processes that is an ordinary Nack. So a lease is still never taken from a live owner,
// and a stopped process keeps its deliveries.
//
// Invariant: a delivery with a deadline is settled by whoever removes it from the handle's agenda,
// be that its holder or the timer. The other finds it gone, and does not touch the lease, which
// may hold another delivery by then.

import (
	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/shm"
)

// StartDeadline starts the ack deadline, if the handle has one. The delivery may be nacked at any
// time after that, so its message must have been read.
func (d *Delivery) StartDeadline() {
	if d.queue.ackDeadline != 0 {
		d.startDeadline()
	}
}

func (d *Delivery) startDeadline() {
	if d.terms == nil {
		d.terms = new(terms)
	}
	d.terms.isTimed = true
	d.queue.deadlines.add(d.receipt, shm.Now().Add(d.queue.ackDeadline))
}

// Extend starts the ack deadline again, if there is one.
func (d *Delivery) Extend() error {
	q := d.queue
	err := q.do(func(*call) error {
		if d.terms.hasDeadline() && !q.deadlines.reschedule(d.receipt, shm.Now().Add(q.ackDeadline)) {
			return fault.ErrExpired
		}
		return nil
	})
	if d.settled.Load() {
		return d.errSettled()
	}
	return q.Wrap(err)
}

// stopDeadline makes a delivery the holder's to settle, unless it has expired.
func (q *Queue) stopDeadline(r receipt) error {
	if r.terms.hasDeadline() && !q.deadlines.remove(r) {
		return fault.ErrExpired
	}
	return nil
}

// nackOverdue attends to the agenda of deadlines.
func (q *Queue) nackOverdue() error {
	err := q.doInBackground(func(c *call) error {
		q.deadlines.eachDue(func(r receipt) { c.consumer.fail(r, 0) })
		return nil
	})
	if err == nil {
		return nil
	}
	return fault.Try(q.returnOverdue)
}

// returnOverdue is nackOverdue without a per-call context. Handlers that hang in ReceiveInPlace may
// have the last of those in a full segment, or keep a closed handle from finishing. It leaves
// a dead letter for the next consumer to forward.
func (q *Queue) returnOverdue() {
	q.finishing.Lock()
	defer q.finishing.Unlock()
	q.deadlines.eachDue(func(r receipt) {
		r.lease.Deref(q.mem).recordReturn(0, 1)
		q.disown(r.lease)
		q.endTrial(r)
	})
}
