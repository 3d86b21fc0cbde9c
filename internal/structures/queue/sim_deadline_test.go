//go:build sim

package queue_test

import (
	"fmt"
	"slices"
	"time"

	"github.com/casement/casement/internal/testing/simtest"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/queue"
)

// withDeadlines returns n with each deadline that a call may have given it: an hour after some time during the call.
func (n simLease) withDeadlines(r simtest.Result) (next []simLease) {
	for now := simHourOf(r.Earliest); now <= simHourOf(r.Latest); now++ {
		n.deadline = now + 1
		next = append(next, n)
	}
	return next
}

// overdue returns a peer's leases whose deadline has come by this time.
func (q simModel) overdue(peer int, now simHour) []simLease {
	return slices.DeleteFunc(q.heldBy(peer), func(n simLease) bool { return n.deadline > now })
}

// simTimers fires the client's timers. They must nack all that is overdue, and nothing else.
func simTimers[T any](c *simClient[T]) {
	held := c.Held
	c.Call("timers", func(q *simQueue[T]) simtest.Result {
		q.inner().Untyped.FailOverdue()
		return simtest.Result{}
	}, func(r simtest.Result) []simtest.Transition[simModel] {
		nackOne := func(q simModel) []simModel {
			next := []simModel{q}
			for _, n := range q.overdue(c.Index, simHourOf(r.Latest)) {
				next = append(next, q.withLease(n.givenTo(simNobody)))
			}
			return next
		}
		noneLeft := simtest.Atomic(r, func(q simModel) (simModel, bool) { return q, len(q.overdue(c.Index, simHourOf(r.Earliest))) == 0 })
		return append(slices.Repeat([]simtest.Transition[simModel]{nackOne}, held), noneLeft...)
	})
}

// simExtend extends the client's oldest delivery, if it has one.
func simExtend[T any](c *simClient[T]) {
	if !c.IsOpen || len(c.Handle.held) == 0 {
		return
	}
	d := c.Handle.held[0]
	simChangeLease(c, fmt.Sprint("Extend ", c.Handle.decode(d.Value())), d, (*queue.Delivery[T]).Extend, simLease.withDeadlines)
}

func simNoBackoff(int) time.Duration { return 0 }

func simDeadlineSubject() simtest.Suite {
	type T = uint64
	type C = simClient[T]
	type ops = []simOp[T]
	seq, times, move := simtest.Seq[*simQueue[T], simModel], simtest.Times[*simQueue[T], simModel], simtest.MoveClock[*simQueue[T], simModel]
	push, pop, tryReceive, ack, nack := simTryPush[T], simPop[T], simTryReceive[T], simAck[T], simNack[T]
	timers, extend := simTimers[T], simExtend[T]
	leased, later, earlier := seq(push, tryReceive), move(time.Hour), move(-time.Hour)

	s := simSubject("deadline", 0, simEncodeNumber, simDecodeNumber, timers, extend, seq(leased, later, timers), later, earlier)
	s.Open = func(s *segment.Segment) (*simQueue[T], error) {
		q, err := queue.Open[T](s, "queue", queue.WithAckDeadline(time.Hour), queue.WithBackoff(simNoBackoff))
		return &simQueue[T]{Queue: q, encode: simEncodeNumber, decode: simDecodeNumber, hasDeadline: true}, err
	}
	s.Refusals = append(s.Refusals, queue.ErrExpired)
	s.Scenarios = []simtest.Scenario[*simQueue[T], simModel]{
		{Name: "expire", Small: true, Before: ops{seq(times(2, leased), later)}, Race: ops{seq(timers, ack, nack), seq(pop, tryReceive, ack)}},
		{Name: "same-lease", Before: ops{seq(leased, later)}, Race: ops{seq(timers, tryReceive, extend, ack, ack), tryReceive}},
		{Name: "extend", Small: true, Before: ops{leased}, Race: ops{seq(extend, timers, ack), seq(later, later, earlier)}},
		{Name: "clock-back", Before: ops{seq(leased, earlier, leased, later)}, Race: ops{seq(timers, ack, (*C).Close), seq(tryReceive, earlier)}},
	}
	return s
}
