//go:build sim

package queue_test

import (
	"time"

	"github.com/casement/casement/internal/testing/simtest"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/queue"
)

// simNackAfter delays the client's oldest delivery by an hour.
func simNackAfter[T any](c *simClient[T]) {
	nackAfter := func(d *queue.Delivery[T]) error { return d.NackAfter(time.Hour) }
	simSettle(c, "NackAfter", nackAfter, func(n simLease, r simtest.Result) (next []simLease) {
		for now := simHourOf(r.Earliest); now <= simHourOf(r.Latest); now++ {
			n.due = now + 1
			next = append(next, n.givenTo(simNobody))
			if r.Killed { // the delay may be in force before the lease is returned
				next = append(next, n)
			}
		}
		return next
	})
}

func simDelaySubject() simtest.Suite {
	type T = uint64
	type C = simClient[T]
	type ops = []simOp[T]
	seq, times, move := simtest.Seq[*simQueue[T], simModel], simtest.Times[*simQueue[T], simModel], simtest.MoveClock[*simQueue[T], simModel]
	push, closeSend, tryPop, pop := simTryPush[T], simCloseSend[T], simTryPop[T], simPop[T]
	tryReceive, ack, nackAfter := simTryReceive[T], simAck[T], simNackAfter[T]
	leased, later, earlier := seq(push, tryReceive), move(time.Hour), move(-time.Hour)

	s := simSubject("delay", 3, simEncodeNumber, simDecodeNumber,
		nackAfter, seq(tryReceive, nackAfter), seq(leased, nackAfter), later, later, earlier)
	open := s.Open
	s.Open = func(s *segment.Segment) (*simQueue[T], error) {
		q, err := open(s)
		q.isTimed = true
		return q, err
	}
	s.Drain = seq(tryPop, move(48*time.Hour), s.Drain)
	s.Scenarios = []simtest.Scenario[*simQueue[T], simModel]{
		{Name: "due", Small: true, Before: ops{seq(leased, push)}, Race: ops{nackAfter, seq(tryPop, later, tryReceive)}},
		{Name: "again", Small: true, Before: ops{seq(leased, nackAfter, later)}, Race: ops{tryReceive, seq(tryReceive, nackAfter)}},
		{Name: "clock-back", Before: ops{seq(move(3*time.Hour), leased, nackAfter, later, tryReceive, move(-4*time.Hour))}, Race: ops{nackAfter, seq(later, tryPop, earlier)}},
		{Name: "clock-swings", Small: true, Before: ops{seq(leased, nackAfter)}, Race: ops{times(2, tryReceive), seq(later, earlier, later)}},
		{Name: "outlives", Dead: 1, Before: ops{2: seq(leased, nackAfter)}, Race: ops{seq(tryPop, (*C).Close), seq(later, tryReceive, ack)}},
		{Name: "eof", Before: ops{seq(leased, closeSend)}, Race: ops{seq(nackAfter, later, tryPop), times(2, pop)}},
	}
	return s
}
