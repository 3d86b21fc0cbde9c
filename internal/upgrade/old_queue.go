package upgrade

import (
	"cmp"
	"math"
	"slices"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/queue"
)

// A queue's body, a table of leases, and a lease.
const (
	queueLimitAt   = 0
	queueLeasesAt  = 48
	queueCreatorAt = 112

	tableNextAt  = 8
	tableKindAt  = 16
	tableCountAt = 24
	tableKind    = 1

	leaseSize       = 64
	leaseStateAt    = 8
	leaseChunkAt    = 16
	leasePlaceAt    = 24
	leaseAttemptsAt = 32
	leaseOutcomeAt  = 40
	leaseDueAt      = 48

	pendingLease = 1
	heldLease    = 2
)

// How a lease's latest delivery has ended.
const (
	unexplained = iota
	givenBack
	delayed
	onTrial
)

// isAbandoned reports whether an object was to end with its creator, who has gone like every peer.
func (o *oldObject) isAbandoned() bool {
	return o.kind == queueKind && o.word(askedAt) != 0 && o.word(o.body+queueCreatorAt) != 0
}

// oldQueue is a queue whose blocks have been claimed.
type oldQueue struct {
	oldLog
	limit  int
	front  cursor  // of the first message that has never been delivered
	leases []lease // of the messages that have been delivered, and are not acknowledged, oldest first
}

// lease is a lease's bytes.
type lease []byte

func (l lease) sequence() uint64 { return wordIn(l, leaseStateAt) >> 2 }

func (o *oldObject) claimQueue() *oldQueue {
	q := &oldQueue{oldLog: o.claimLog(), limit: o.setting("limit", queueLimitAt, 0)}
	q.front = cursorOf(q.chunks[0].field(chunkHeadCursorAt))
	var cycle shm.CycleCheck
	for at := o.link(o.body + queueLeasesAt); at != 0; at = o.link(at + tableNextAt) {
		cycle.Visit(at)
		q.readTable(o.claim(at))
	}
	slices.SortFunc(q.leases, func(a, b lease) int { return cmp.Compare(a.sequence(), b.sequence()) })
	for i, l := range q.leases {
		if l.sequence() >= q.frontSequence() || i > 0 && l.sequence() == q.leases[i-1].sequence() {
			fault.Corrupt("message %d is in the queue twice", l.sequence())
		}
	}
	return q
}

func (q *oldQueue) frontSequence() uint64 { return q.chunks[0].field(chunkBaseAt) + q.front.index }

// readTable notes the leases that hold a message. A pending lease holds one if its receiver has moved the head cursor.
func (q *oldQueue) readTable(table block) {
	header := q.read(table, 0, leaseSize)
	count := shm.Size(wordIn(header, tableCountAt))
	if wordIn(header, tableKindAt) != tableKind || count != table.Size/leaseSize-1 {
		fault.Corrupt("the block at %#x is no table of leases", table.At)
	}
	for i := range count {
		within := (1 + i) * leaseSize
		l := lease(q.read(table, within, leaseSize))
		phase := wordIn(l, leaseStateAt) & 3
		hasWon := q.front.lease == table.At.Plus(within) && l.sequence()+1 == q.frontSequence()
		if phase == heldLease || phase == pendingLease && hasWon {
			q.leases = append(q.leases, l)
		}
	}
}

// messageOf returns the message of a lease, whose chunk may have been unlinked.
func (q *oldQueue) messageOf(l lease) []byte {
	b := q.blockAt(shm.Offset(wordIn(l, leaseChunkAt)))
	if !q.guards[b.state.guard()] {
		fault.Corrupt("the chunk of message %d is not one of its blocks", l.sequence())
	}
	c, place := q.chunkIn(b), cursorOf(wordIn(l, leasePlaceAt))
	if c.field(chunkBaseAt)+place.index != l.sequence() {
		fault.Corrupt("the lease of message %d points to another", l.sequence())
	}
	r := q.messagesFrom(c, place)
	return r.payload[:len(r.payload)/r.count]
}

// history reads the outcome, which counts only as far as it is of the lease's own message and attempt.
func (l lease) history() queue.History {
	outcome, attempts := wordIn(l, leaseOutcomeAt), wordIn(l, leaseAttemptsAt)
	if attempts == 0 || attempts > math.MaxInt64 {
		fault.Corrupt("message %d has had %d attempts", l.sequence(), attempts)
	}
	if outcome>>34 != l.sequence()&(1<<30-1) {
		outcome = 0
	}
	ending := outcome & 3
	if uint16(outcome>>2) != uint16(attempts) {
		ending = unexplained
	}
	h := queue.History{Attempts: int(attempts), Failures: int(uint16(outcome >> 18))}
	switch ending {
	case unexplained:
		h.Deaths = 1
	case delayed:
		h.Due = shm.Instant(wordIn(l, leaseDueAt))
	case onTrial: // its holder has died since
		h.Failures, h.Deaths = h.Failures+1, 2
	}
	return h
}

// walkWaiting visits the messages that have never been delivered. It returns how many messages were ever pushed.
func (q *oldQueue) walkWaiting(visit func(run)) (added uint64) {
	return q.walk(q.front, func(_ chunk, r run) { visit(r) })
}
