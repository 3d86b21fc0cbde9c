package queue

// An ack deadline is local to the holder's process, which fails a delivery that is overdue. So a lease is
// never taken from a live owner, and a stopped process keeps its deliveries.
//
// Reading the clock would take a third of a Receive's time. So a receiver only marks its ticket, and
// a timer, which runs while the handle owns leases, starts the deadline when it first sees that ticket.
// A deadline is thus never early, and is late by two of the timer's periods at most.

import (
	"cmp"
	"math"
	"time"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/shm"
)

var processStart = time.Now()

// monotonicNow is a clock that nobody can set. Under the scheduler it is the test's.
func monotonicNow() time.Duration {
	if shm.Simulated {
		return shm.Now().Sub(0)
	}
	return time.Since(processStart)
}

func deadlineAfter(now, d time.Duration) time.Duration { return now + min(d, math.MaxInt64-now) }

// overdue is how the timer ends a delivery.
var overdue = ending{isFailure: true, cause: missedDeadline}

// StartDeadline starts the ack deadline, if the handle has one. The delivery may be failed at any
// time after that, so its message must have been read.
func (d *Delivery) StartDeadline() {
	if d.holding.queue.ackDeadline != 0 {
		d.ticket |= hasDeadline
		d.holding.ticket.Store(d.ticket)
	}
}

// Extend starts the ack deadline again, if there is one.
func (d *Delivery) Extend() error {
	h, q := d.holding, d.holding.queue
	closed := q.do(func(*call) error { return nil })
	q.owned.mu.Lock()
	defer q.owned.mu.Unlock()
	if h.ticket.Load()&^isCommitting != d.ticket || closed != nil {
		return d.refusal(closed)
	}
	h.timed, h.deadline = d.ticket, deadlineAfter(monotonicNow(), q.ackDeadline)
	return nil
}

// watchDeadlines starts the timer, if it is needed and not running. The caller holds the mutex of the holdings.
func (q *Queue) watchDeadlines() {
	const shortest, longest, perLease = 500 * time.Microsecond, 25 * time.Millisecond, 200 * time.Nanosecond
	o := &q.owned
	if q.ackDeadline == 0 || o.timer != nil || len(o.all) == 0 || shm.Simulated {
		return
	}
	period := max(min(q.ackDeadline/8, longest), shortest, time.Duration(len(o.all))*perLease)
	o.timer = time.AfterFunc(period, func() {
		expired := q.expire()
		o.mu.Lock()
		o.timer = nil
		q.watchDeadlines()
		o.mu.Unlock()
		q.failOverdue(expired)
	})
}

// startDeadlines sets the deadlines of the deliveries that have none yet, and returns the time. The caller holds the mutex.
func (q *Queue) startDeadlines() (now time.Duration) {
	for _, h := range q.owned.all {
		if ticket := h.ticket.Load() &^ isCommitting; ticket != h.timed {
			h.timed, h.deadline = ticket, 0
		}
	}
	now = monotonicNow() // only now, so that each of those deliveries has begun
	for _, h := range q.owned.all {
		h.deadline = cmp.Or(h.deadline, deadlineAfter(now, q.ackDeadline))
	}
	return now
}

// expire takes the overdue deliveries from their receivers.
func (q *Queue) expire() (expired []*holding) {
	q.owned.mu.Lock()
	defer q.owned.mu.Unlock()
	now := q.startDeadlines()
	for _, h := range q.owned.all {
		if h.timed&ticketFlags == hasDeadline && h.deadline <= now && h.ticket.CompareAndSwap(h.timed, h.timed|hasExpired) {
			expired = append(expired, h)
		}
	}
	return expired
}

func (q *Queue) failOverdue(expired []*holding) {
	for _, h := range expired {
		if h.onExpiry != nil {
			h.onExpiry(fault.ErrExpired)
		}
	}
	hasContext := true
	for _, h := range expired {
		e := overdue
		e.delay = q.backoff(h.failures + 1)
		hasBegun := false
		if hasContext {
			_ = q.doInBackground(func(c *call) error { // the calls that meet the same damage report it
				hasBegun = true
				c.end(h, e)
				return nil
			})
		}
		hasContext = hasBegun
		if !hasContext {
			_ = fault.Try(func() { q.returnOverdue(h, e) })
		}
	}
}

// returnOverdue does without a per-call context. Handlers that hang in ReceiveInPlace may have the last of
// those in a full segment, or keep a closed handle from finishing. It leaves a dead letter for the next consumer to move.
func (q *Queue) returnOverdue(h *holding, e ending) {
	q.finishing.Lock()
	defer q.finishing.Unlock()
	if q.isFinished {
		return
	}
	if h.isOnTrial {
		q.trials.leave(h)
	}
	h.recordEnd(h.history.Load().unpack().after(e), dueAfter(e.delay))
	q.disown(h)
}
