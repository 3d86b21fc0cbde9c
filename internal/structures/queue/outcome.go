package queue

import "github.com/casement/casement/internal/shm"

// outcome is what a lease's owner has recorded of one delivery of its message. From the high
// bits to the low:
//
//	| the message's sequence number (30) | the lease's attempts (32) | ending (2) |
//
// The first release delivers messages and reuses leases without touching the word. So it counts
// only while the low bits of both numbers are the lease's own. Today's claims also clear it,
// so that a sequence number that has wrapped cannot bring it back.
type outcome uint64

// ending says how a delivery has ended.
type ending uint8

const (
	unexplained ending = iota // not yet, or by a death, or in the first release
	givenBack                 // by a Nack or a Close
	delayed                   // by a NackAfter: the message is not delivered before the lease's due
)

const (
	endingBits    = 2
	sequenceShift = 34
)

// outcomeNow returns the outcome that says this of the lease's latest delivery.
func (l *lease) outcomeNow(e ending) outcome {
	seq, attempts := l.state.Load().sequence(), uint32(l.attempts.Load())
	return outcome(seq)<<sequenceShift | outcome(attempts)<<endingBits | outcome(e)
}

// ending returns how a held lease's latest delivery has ended.
func (l *lease) ending() ending {
	o := l.outcome.Load()
	e := ending(o & (1<<endingBits - 1))
	if o != l.outcomeNow(e) {
		return unexplained
	}
	return e
}

// recordEnding precedes the giving back of a held lease, which is ours. A due of zero is no delay.
func (l *lease) recordEnding(due shm.Instant) {
	e := givenBack
	if due != 0 {
		e = delayed
		l.due.StoreRelease(due)
	}
	l.outcome.StoreRelease(l.outcomeNow(e))
}
