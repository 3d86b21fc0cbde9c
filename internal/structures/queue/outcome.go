package queue

import "github.com/casement/casement/internal/shm"

// outcome is what a lease's owners have recorded of its message's deliveries. From the high
// bits to the low:
//
//	| the message's sequence number (30) | failures (16) | the lease's attempts (16) | ending (2) |
//
// The failures count only while the low bits of the sequence number are the lease's own, and the
// ending only while those of the attempts are too. A claim clears the word, so a number that has
// wrapped does no harm.
type outcome uint64

// ending says how a delivery has ended.
type ending uint8

const (
	unexplained ending = iota // not yet, or by a death
	givenBack                 // by a Nack, a deadline or a Close
	delayed                   // likewise, and the message is not delivered before the lease's due
	onTrial                   // as unexplained, and a death is a failure: see trial.go
)

const (
	attemptsShift = 2
	failuresShift = 18
	sequenceShift = 34

	endingMask   = 1<<attemptsShift - 1
	attemptsMask = 1<<failuresShift - 1<<attemptsShift
	maxFailures  = 1<<(sequenceShift-failuresShift) - 1
)

// outcomeNow returns the outcome that says this of the lease's latest delivery.
func (l *lease) outcomeNow(e ending, failures int) outcome {
	seq := outcome(l.state.Load().sequence()) << sequenceShift
	attempts := outcome(l.attempts.Load()) << attemptsShift & attemptsMask
	return seq | outcome(min(failures, maxFailures))<<failuresShift | attempts | outcome(e)
}

// history returns how a held lease's latest delivery has ended, and how often its message has failed.
func (l *lease) history() (_ ending, failures int) {
	o := l.outcome.Load()
	changed := o ^ l.outcomeNow(unexplained, 0)
	if changed>>sequenceShift != 0 {
		return unexplained, 0
	}
	failures = int(o >> failuresShift & maxFailures)
	if changed&attemptsMask != 0 {
		return unexplained, failures
	}
	return ending(o & endingMask), failures
}

// record sets the ending of a held lease, which is ours. It adds to the failures, and returns them.
func (l *lease) record(e ending, moreFailures int) (failures int) {
	_, failures = l.history()
	failures += moreFailures
	l.outcome.StoreRelease(l.outcomeNow(e, failures))
	return failures
}

// recordReturn is record for a lease that is about to be given back. A due of zero is no delay.
func (l *lease) recordReturn(due shm.Instant, moreFailures int) (failures int) {
	if due == 0 {
		return l.record(givenBack, moreFailures)
	}
	l.due.StoreRelease(due)
	return l.record(delayed, moreFailures)
}
