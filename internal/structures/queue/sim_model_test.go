//go:build sim

package queue_test

import (
	"context"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/testing/sim"
	"github.com/casement/casement/internal/testing/simtest"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/queue"
)

// simModel is the model of a queue. A message is a byte.
type simModel struct {
	waiting string // never delivered, oldest first
	leases  string // each simLease as its bytes, sorted by message; a string is comparable
	closed  bool
}

// simLease is a message that has been delivered and not acked, or has been pushed with a delay.
type simLease struct {
	message, holder, attempts byte
	due                       simHour // zero, unless it has been delayed
	deadline                  simHour // zero, unless its holder has one
}

const simLeaseSize = 5

// simNobody is the holder of a message that has come back.
const simNobody = 0xff

// simHour is a time. The clock starts at 100, and moves by whole hours.
type simHour byte

func simHourOf(t shm.Instant) simHour { return simHour(100 + t.Sub(sim.Epoch)/time.Hour) }

// simMaxBatch is the most messages that one call moves.
const simMaxBatch = 4

func (q simModel) length() int { return len(q.waiting) + len(q.leases)/simLeaseSize }

func (q simModel) heldBy(holder int) (found []simLease) {
	for b := range slices.Chunk([]byte(q.leases), simLeaseSize) {
		if int(b[1]) == holder {
			found = append(found, simLease{b[0], b[1], b[2], simHour(b[3]), simHour(b[4])})
		}
	}
	return found
}

// withLease replaces a message's lease by n, or by none if n has only its message.
func (q simModel) withLease(n simLease) simModel {
	i := 0
	for i < len(q.leases) && q.leases[i] < n.message {
		i += simLeaseSize
	}
	before, after := q.leases[:i], q.leases[i:]
	if after != "" && after[0] == n.message {
		after = after[simLeaseSize:]
	}
	if n != (simLease{message: n.message}) {
		before += string([]byte{n.message, n.holder, n.attempts, byte(n.due), byte(n.deadline)})
	}
	q.leases = before + after
	return q
}

// givenTo returns n with another holder.
func (n simLease) givenTo(holder int) simLease {
	n.holder, n.deadline = byte(holder), 0
	return n
}

// dueBy returns the messages that have come back, and are not delayed past a time.
func (q simModel) dueBy(t shm.Instant) []simLease {
	return slices.DeleteFunc(q.heldBy(simNobody), func(n simLease) bool { return n.due > simHourOf(t) })
}

// deliverable returns what a call may deliver: any message that has come back and was due at
// some time during it, or the oldest of the rest unless one has come back with no delay.
func (q simModel) deliverable(r simtest.Result) []simLease {
	back := q.dueBy(r.Latest)
	if q.waiting == "" || slices.ContainsFunc(back, func(n simLease) bool { return n.due == 0 }) {
		return back
	}
	return append(back, simLease{message: q.waiting[0]})
}

// mayLookEmpty reports whether a call may find nothing to deliver.
func (q simModel) mayLookEmpty(r simtest.Result) bool {
	return q.waiting == "" && len(q.dueBy(r.Earliest)) == 0
}

func (n simLease) isInLog() bool { return n.attempts == 0 && n.due == 0 }

// takenUnseen returns what may become of a message outside the log, whose taker dies before it has handed it out.
// That attempt need not count. One that has left the map is due whatever the clock says.
func (q simModel) takenUnseen(n simLease, peer int) []simModel {
	if n.isInLog() {
		return nil
	}
	fromMap := n
	fromMap.due = min(n.due, 1)
	return []simModel{q.withLease(n.givenTo(peer)), q.withLease(fromMap.givenTo(peer))}
}

func (q simModel) take(candidate simLease) simModel {
	if candidate.isInLog() {
		q.waiting = q.waiting[1:]
	}
	return q.withLease(simLease{message: candidate.message})
}

// release returns one of the messages that a peer holds to the queue.
func (q simModel) release(peer int) (next []simModel) {
	for _, n := range q.heldBy(peer) {
		next = append(next, q.withLease(n.givenTo(simNobody)))
	}
	if next == nil {
		return []simModel{q}
	}
	return next
}

// simNotAhead returns the messages that cannot have been waiting ahead of m, since no
// call had begun to take them when m came out. The model would find that too, but
// only after trying every order of the pushes in between.
func simNotAhead(history []*simtest.Entry, m int) (behind [256]bool) {
	out := slices.IndexFunc(history, func(e *simtest.Entry) bool { return slices.Contains(e.Values, m) })
	if out < 0 || m >= simtest.FirstReusedValue {
		return behind
	}
	for other := range behind {
		behind[other] = true
	}
	for _, e := range history {
		if e.Begin > history[out].End {
			break
		}
		if e.Killed && (strings.Contains(e.Name, "Pop") || strings.Contains(e.Name, "Receive")) {
			return [256]bool{}
		}
		for _, other := range e.Values {
			behind[byte(other)] = false
		}
	}
	return behind
}

// simPushesOverlap reports whether a push has overlapped another, or has been cut short.
func simPushesOverlap(history []*simtest.Entry) bool {
	end := 0
	for _, e := range history {
		if !strings.Contains(e.Name, "Push") {
			continue
		}
		if e.Begin < end || e.Killed {
			return true
		}
		end = e.End
	}
	return false
}

// simPushed is the model of a call that has pushed r.N of the messages.
func simPushed(history []*simtest.Entry, r simtest.Result, limit int, messages ...int) (transitions []simtest.Transition[simModel]) {
	// A push that has been cut short may count until its death is noticed.
	unsure := simMaxBatch * (r.Overlaps + r.Unrecovered)
	for i, m := range messages {
		if i == r.N && !r.Killed {
			return append(transitions, simtest.AtomicUnlessFull(r, func(q simModel) (simModel, bool) {
				if r.Is(queue.ErrSendClosed) {
					return q, q.closed
				}
				atLimit := limit > 0 && q.length()+unsure >= limit
				return q, r.Is(queue.ErrFull) && atLimit || r.Is(context.Canceled) && (atLimit || r.HeapFull && q.length() > 0) && !q.closed
			})...)
		}
		var behind [256]bool
		if r.Overlaps > 0 {
			behind = simNotAhead(history, m)
		}
		transitions = append(transitions, func(q simModel) []simModel {
			if slices.ContainsFunc([]byte(q.waiting), func(other byte) bool { return behind[other] }) {
				return nil
			}
			if q.refusesPush(history, r, limit) {
				return nil
			}
			q.waiting += string([]byte{byte(m)})
			return []simModel{q}
		})
	}
	return transitions
}

// simPushedAfter is the model of a call that has pushed r.N messages, for an hour later.
func simPushedAfter(history []*simtest.Entry, r simtest.Result, limit, m int) (transitions []simtest.Transition[simModel]) {
	if r.N == 0 && !r.Killed {
		return simPushed(history, r, limit, m)
	}
	return []simtest.Transition[simModel]{func(q simModel) (next []simModel) {
		if q.refusesPush(history, r, limit) {
			return nil
		}
		for now := simHourOf(r.Earliest); now <= simHourOf(r.Latest); now++ {
			next = append(next, q.withLease(simLease{message: byte(m), holder: simNobody, due: now + 1}))
		}
		return next
	}}
}

func (q simModel) refusesPush(history []*simtest.Entry, r simtest.Result, limit int) bool {
	overshoot := 0
	if r.Contended && simPushesOverlap(history) {
		overshoot = simMaxBatch
	}
	return q.closed || limit > 0 && q.length() >= limit+overshoot
}

// simFoundNothing is the model of a consumer that has returned an error.
func simFoundNothing(r simtest.Result) []simtest.Transition[simModel] {
	return simtest.Atomic(r, func(q simModel) (simModel, bool) {
		ended := q.closed && q.length() == 0
		if r.Is(io.EOF) {
			return q, ended
		}
		// An overlapping Pop of a message that has come back holds a lease on it for a
		// moment, and so may withhold io.EOF.
		empty := (r.Is(queue.ErrEmpty) || r.Is(context.Canceled)) && (!ended || r.Overlaps > 0)
		return q, empty && q.mayLookEmpty(r)
	})
}

// simPopped is the model of a call that has popped r.Values, and had room for most.
func simPopped(r simtest.Result, peer, most int) (transitions []simtest.Transition[simModel]) {
	if r.Err != nil {
		return simFoundNothing(r)
	}
	for i := 0; i < len(r.Values) || r.Killed && i < most; i++ {
		transitions = append(transitions, func(q simModel) (next []simModel) {
			for _, candidate := range q.deliverable(r) {
				if r.Killed || int(candidate.message) == r.Values[i] {
					next = append(next, q.take(candidate))
				}
				if r.Killed {
					next = append(next, q.takenUnseen(candidate, peer)...)
				}
			}
			return next
		})
	}
	if len(transitions) < most {
		transitions = append(transitions, simtest.Atomic(r, func(q simModel) (simModel, bool) { return q, q.mayLookEmpty(r) })...)
	}
	return transitions
}

// simReceived is the model of a call that has received r.Values[0], at attempt r.N.
func simReceived(r simtest.Result, peer int, waits, hasDeadline bool) []simtest.Transition[simModel] {
	// In a full heap, idle peers may have every free lease until their next tick.
	if r.HeapFull && (waits && r.Is(context.Canceled) || !waits && r.Is(segment.ErrNoSpace)) {
		return nil
	}
	if r.Err != nil {
		return simFoundNothing(r)
	}
	return []simtest.Transition[simModel]{func(q simModel) (next []simModel) {
		for _, candidate := range q.deliverable(r) {
			if r.Killed || int(candidate.message) == r.Values[0] && int(candidate.attempts)+1 == r.N {
				leases := []simLease{{message: candidate.message, holder: byte(peer), attempts: candidate.attempts + 1}}
				if hasDeadline {
					leases = leases[0].withDeadlines(r)
				}
				for _, n := range leases {
					next = append(next, q.take(candidate).withLease(n))
				}
			}
			if r.Killed {
				next = append(next, q.takenUnseen(candidate, peer)...)
			}
		}
		return next
	}}
}
