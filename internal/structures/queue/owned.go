package queue

// An ack deadline is local to the holder's process, which fails a delivery that is overdue. So a lease is
// never taken from a live owner, and a stopped process keeps its deliveries.
//
// Reading the clock would take a third of a Receive's time. So a receiver only marks its ticket, and
// a timer, which runs while the handle owns leases, starts the deadline when it first sees that ticket.
// A deadline is thus never early, and is late by two of the timer's periods at most.
//
// In a segment in memory, whose clock may be fake, such a timer would make a long sleep slow. In such a segment the receiver
// reads the clock, and the timer runs only until the next deadline.

import (
	"cmp"
	"context"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/segment"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/lease"
)

// ownedLease is a lease that a handle owns, with what only its process knows of it. It serves one
// delivery after another, until it is given up.
type ownedLease struct {
	lease.Ref
	queue *Queue

	// ticket identifies the current delivery. Whoever changes it by CAS has the right to end the delivery: its receiver, a
	// transaction, or the timer of the deadlines.
	ticket atomic.Uint64

	// The consumer writes these fields before it hands the delivery out.
	isOnTrial bool
	isPacked  bool // of a first delivery: a later message of the same batch has the record's header
	onExpiry  context.CancelCauseFunc

	// The mutex of the handle's ownedSet guards these fields.
	timed    uint64 // the ticket for which the deadline has been set
	deadline time.Duration
	index    int
}

// A ticket has the number of the lease's delivery in its high bits, and these flags in its low bits.
const (
	hasDeadline = 1 << iota
	isCommitting
	hasExpired
	oneDelivery

	ticketFlags = oneDelivery - 1
)

func ticketAfter(ticket uint64) uint64 { return ticket&^ticketFlags + oneDelivery }

// isLarge reports whether the message is not worth copying, and its block is worth freeing at once.
func (l *ownedLease) isLarge() bool { return l.MessageSize() > l.queue.MaxChunk }

// ownedSet is the leases that a handle owns. The segment records only their peer, which may have other handles.
type ownedSet struct {
	queue           *Queue
	mu              sync.Mutex // guards the next three
	all             []*ownedLease
	timer           *time.Timer // of the deadlines; nil unless it is running
	isClosedByPanic bool

	finishing  sync.Mutex // keeps disownAll away from a timer that has no per-call context, and guards isFinished
	isFinished bool
}

// add lists a lease that its peer has just taken for this handle.
func (o *ownedSet) add(taken lease.Ref) *ownedLease {
	o.mu.Lock()
	defer o.mu.Unlock()
	l := &ownedLease{Ref: taken, queue: o.queue, index: len(o.all)}
	o.all = append(o.all, l)
	o.startTimer()
	return l
}

// disown gives a lease up, with its message if it has one.
func (o *ownedSet) disown(l *ownedLease) {
	o.mu.Lock()
	last := len(o.all) - 1
	o.all[l.index], o.all[last].index = o.all[last], l.index
	o.all[last], o.all = nil, o.all[:last]
	o.mu.Unlock()
	if o.queue.leases.GiveUp(l.Ref) {
		o.queue.leases.Announce(l.At)
	}
}

// noteClosing runs in the goroutine that closes the handle or its segment.
func (o *ownedSet) noteClosing() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.isClosedByPanic = len(o.all) > 0 && object.IsPanicking()
}

// disownAll runs when the last call has left a closed handle. A Close that a panic has run is to look like a death.
func (o *ownedSet) disownAll() {
	o.finishing.Lock()
	defer o.finishing.Unlock()
	o.mu.Lock()
	all, isDeath := o.all, o.isClosedByPanic
	o.all, o.isFinished = nil, true
	if o.timer != nil {
		o.timer.Stop()
	}
	o.mu.Unlock()
	o.queue.trials.leaveAll(o.queue, isDeath)
	hasReturned := false
	for _, l := range all {
		switch {
		case l.ticket.Load()&hasExpired != 0: // the timer has taken the ticket, but has not ended the delivery
			l.Record(l.History.Load().After(overdue), 0)
		case isDeath:
			l.RecordDeath()
		default:
			l.Record(l.History.Load().After(lease.Nack{}), 0)
		}
		hasReturned = o.queue.leases.GiveUp(l.Ref) || hasReturned
	}
	if hasReturned {
		o.queue.leases.Announce(0)
	}
}

// overdue is how the timer ends a delivery.
var overdue = lease.Nack{IsFailure: true, Cause: lease.MissedDeadline}

// startTimer does nothing unless the timer is needed and not running. The caller holds the mutex.
func (o *ownedSet) startTimer() {
	const shortest, longest, perLease = 500 * time.Microsecond, 25 * time.Millisecond, 200 * time.Nanosecond
	if o.queue.ackDeadline == 0 || o.timer != nil || len(o.all) == 0 || shm.Simulated {
		return
	}
	period := max(min(o.queue.ackDeadline/8, longest), shortest, time.Duration(len(o.all))*perLease)
	if o.queue.isInMemory {
		next, found := o.nextDeadline()
		if !found {
			return
		}
		period = next - o.now()
		if period <= 0 { // a transaction has the delivery's ticket, or the delivery is being failed
			period = shortest
		}
	}
	o.timer = time.AfterFunc(period, o.failOverdue)
}

// nextDeadline returns the first deadline of a delivery that is still out. The caller holds the mutex.
func (o *ownedSet) nextDeadline() (next time.Duration, found bool) {
	for _, l := range o.all {
		isOut := l.timed&ticketFlags == hasDeadline && l.ticket.Load()&^isCommitting == l.timed
		if isOut && (!found || l.deadline < next) {
			next, found = l.deadline, true
		}
	}
	return next, found
}

// startExactly gives a delivery its ticket and its deadline at once. Earlier deliveries have earlier deadlines, so a timer
// that is running need not be set again.
func (o *ownedSet) startExactly(l *ownedLease, ticket uint64) {
	o.mu.Lock()
	defer o.mu.Unlock()
	l.ticket.Store(ticket)
	l.timed, l.deadline = ticket, o.deadlineFrom(o.now())
	o.startTimer()
}

// startDeadlines sets the deadlines of the deliveries that have no deadline yet, and returns the time. The caller holds the
// mutex.
func (o *ownedSet) startDeadlines() (now time.Duration) {
	for _, l := range o.all {
		if ticket := l.ticket.Load() &^ isCommitting; ticket != l.timed {
			l.timed, l.deadline = ticket, 0
		}
	}
	now = o.now() // only now, so that each of those deliveries has begun
	for _, l := range o.all {
		l.deadline = cmp.Or(l.deadline, o.deadlineFrom(now))
	}
	return now
}

// now is the deadlines' clock, which stands still during a backup's pause.
func (o *ownedSet) now() time.Duration {
	return monotonicNow() - o.gate().TimeShut()
}

func (o *ownedSet) gate() *segment.Gate { return &o.queue.handle.Attachment().Segment.Gate }

func (o *ownedSet) deadlineFrom(now time.Duration) time.Duration {
	return now + min(o.queue.ackDeadline, math.MaxInt64-max(now, 0)) // a fake clock begins before the process
}

// failOverdue takes the overdue deliveries from their receivers, and fails them.
func (o *ownedSet) failOverdue() {
	var expired []*ownedLease
	var counts []int // of each expired delivery's failures
	o.mu.Lock()
	now := o.startDeadlines()
	for _, l := range o.all {
		if l.timed&ticketFlags == hasDeadline && l.deadline <= now && l.ticket.CompareAndSwap(l.timed, l.timed|hasExpired) {
			expired, counts = append(expired, l), append(counts, l.History.Load().Get(lease.Failures)+1)
			if l.onExpiry != nil {
				l.onExpiry(fault.ErrExpired)
			}
		}
	}
	o.timer = nil
	o.startTimer()
	o.mu.Unlock()
	for i, l := range expired {
		n := overdue
		n.Delay = o.queue.backoff(counts[i])
		o.queue.handle.Calls.InBackground(func() { o.endOverdue(l, n) })
	}
}

// endOverdue waits for no per-call context. Handlers that hang in ReceiveInPlace may have the last contexts of a full
// segment, or keep a closed handle from finishing. Damage is left for the users' calls to report.
func (o *ownedSet) endOverdue(l *ownedLease, n lease.Nack) {
	if lent, err := o.queue.handle.Calls.AcquireAtOnce(); err == nil {
		_ = run(lent, func(c *call) error {
			l.end(c, n)
			return nil
		})
		return
	}
	o.gate().Enter()
	defer o.gate().Leave()
	o.finishing.Lock()
	defer o.finishing.Unlock()
	if !o.isFinished {
		_ = fault.Try(func() { l.end(nil, n) })
	}
}

var processStart = time.Now()

// monotonicNow is a clock that nobody can set. The scheduler's tests replace it.
var monotonicNow = func() time.Duration { return time.Since(processStart) }
