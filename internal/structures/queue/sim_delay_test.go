//go:build sim

package queue_test

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/casement/casement/internal/offptr"
	"github.com/casement/casement/internal/testing/simtest"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/queue"
)

// simDelay ends the client's oldest delivery, by a call that delays it by so many hours.
func simDelay[T any](c *simClient[T], name string, hours simHour, call func(*queue.Delivery[T]) error) {
	simSettle(c, name, call, func(n simLease, r simtest.Result) (next []simLease) {
		if hours == 0 { // a message that stays on its lease then has no time
			next = append(next, n.givenTo(simNobody))
		}
		for now := simHourOf(r.Earliest); now <= simHourOf(r.Latest); now++ {
			n.due = now + hours
			next = append(next, n.givenTo(simNobody))
			if r.Killed { // the delay may be in force before the lease is returned
				next = append(next, n)
			}
		}
		return next
	})
}

func simNackAfter[T any](c *simClient[T]) {
	simDelay(c, "NackAfter", 1, func(d *queue.Delivery[T]) error { return d.NackAfter(time.Hour) })
}

// simFail leaves an error that names the message. It first checks the error of an earlier call.
func simFail[T any](c *simClient[T]) {
	simDelay(c, "Fail", 0, func(d *queue.Delivery[T]) error {
		text := fmt.Sprint("error ", c.Handle.decode(d.Value()))
		if last := d.LastError(); last != text && last != "" && !strings.HasPrefix(last, "the ") {
			c.Failf("the last error is %q, not %q", last, text)
		}
		return d.Fail(errors.New(text))
	})
}

func simPushAfter[T any](size int) simOp[T] {
	return func(c *simClient[T]) {
		m := c.NewValue()
		c.Call(fmt.Sprint("PushAfter ", m), func(q *simQueue[T]) (r simtest.Result) {
			r.N, r.Err = simCountOne(q.PushAfter(q.pushContext(c.Context()), q.encode(m, size), time.Hour))
			return r
		}, func(r simtest.Result) []simtest.Transition[simModel] {
			return simPushedAfter(c.History(), r, c.Handle.limit, m)
		})
	}
}

// simTimedSubject is simSubject for a queue whose messages are delayed.
func simTimedSubject[T any](name string, limit int, encode func(int, int) T, decode func(T) int, more ...simOp[T]) simtest.Subject[*simQueue[T], simModel] {
	seq, move := simtest.Seq[*simQueue[T], simModel], simtest.MoveClock[*simQueue[T], simModel]
	tryReceive, nackAfter, pushAfter := simTryReceive[T], simNackAfter[T], simPushAfter[T](simSmall)
	s := simSubject(name, limit, encode, decode, append(more, nackAfter, seq(tryReceive, nackAfter), seq(tryReceive, simFail[T]),
		seq(simTryPush[T], tryReceive, nackAfter), pushAfter, pushAfter, move(time.Hour), move(time.Hour), move(-time.Hour))...)
	s.Open = func(s *segment.Segment) (*simQueue[T], error) {
		q, err := queue.Open[T](s, "queue", queue.WithLimit(limit), queue.WithBackoff(simNoBackoff))
		return &simQueue[T]{Queue: q, limit: limit, encode: encode, decode: decode, isTimed: true}, err
	}
	s.Drain = seq(simTryPop[T], move(48*time.Hour), s.Drain)
	return s
}

// simDelaySubject has a map whose leaves hold two messages.
func simDelaySubject() simtest.Suite {
	type T = uint64
	type C = simClient[T]
	type ops = []simOp[T]
	seq, times, move := simtest.Seq[*simQueue[T], simModel], simtest.Times[*simQueue[T], simModel], simtest.MoveClock[*simQueue[T], simModel]
	push, pushAfter, closeSend, tryPop, pop := simTryPush[T], simPushAfter[T](simSmall), simCloseSend[T], simTryPop[T], simPop[T]
	tryReceive, ack, nackAfter, fail := simTryReceive[T], simAck[T], simNackAfter[T], simFail[T]
	leased, later, earlier := seq(push, tryReceive), move(time.Hour), move(-time.Hour)
	stagingMove := func(c *C) { // a lease's state is the first word that a move stages
		leased(c)
		simDieAfter(c, offptr.IsStaged[uint64])
		nackAfter(c)
	}

	s := simTimedSubject("delay", 4, simEncodeNumber, simDecodeNumber)
	s.Scenarios = []simtest.Scenario[*simQueue[T], simModel]{
		{Name: "due", Small: true, Before: ops{seq(leased, push)}, Race: ops{nackAfter, seq(tryPop, later, tryReceive)}},
		{Name: "again", Before: ops{seq(leased, nackAfter, later)}, Race: ops{tryReceive, seq(tryReceive, nackAfter)}},
		{Name: "clock-swings", Long: true, Before: ops{seq(leased, nackAfter)}, Race: ops{times(2, tryReceive), seq(later, earlier, later)}},
		{Name: "outlives", Dead: 1, Before: ops{2: seq(leased, nackAfter)}, Race: ops{seq(tryPop, (*C).Close), seq(later, tryReceive, ack)}},
		{Name: "eof", Small: true, Before: ops{seq(leased, closeSend)}, Race: ops{fail, seq(tryPop, tryPop)}},
		{Name: "eof-due", Before: ops{seq(pushAfter, closeSend, later)}, Race: ops{seq(tryReceive, ack), pop}},
		{Name: "wake", Long: true, Before: ops{leased}, Race: ops{fail, pop}},
		{Name: "closing", Small: true, Race: ops{pushAfter, seq(closeSend, tryPop)}},
		{Name: "earliest", Small: true, Before: ops{seq(pushAfter, later)}, Race: ops{tryPop, seq(pushAfter, later, times(2, tryPop))}},
		{Name: "split", Long: true, Before: ops{seq(times(2, pushAfter), later)}, Race: ops{pushAfter, seq(tryReceive, tryPop)}},
		{Name: "merge", Long: true, Before: ops{seq(times(2, pushAfter), later, pushAfter, tryPop)}, Race: ops{seq(tryPop, tryPop), seq(later, tryReceive)}},
		{Name: "limit", Long: true, Before: ops{seq(push, push), pushAfter}, Race: ops{seq(push, push), seq(later, tryReceive, nackAfter)}},
		{Name: "budget", Long: true, Before: ops{push, times(3, pushAfter)}, Race: ops{push, tryPop}},
		// One survivor may adopt the dead client's lease while the other has yet to end its commit.
		{Name: "staged", Dying: stagingMove, Race: ops{simRecover[T], seq(simRecover[T], later, tryReceive)}},
		{Name: "full", Full: true, Before: ops{seq(pushAfter, later, leased)}, Race: ops{nackAfter, seq(tryReceive, later, tryPop)}},
	}
	return s
}

// simLargeDelaySubject has messages with entries of their own in the map, and messages that wait on their leases.
func simLargeDelaySubject() simtest.Suite {
	type T = []byte
	type ops = []simOp[T]
	seq, times, move := simtest.Seq[*simQueue[T], simModel], simtest.Times[*simQueue[T], simModel], simtest.MoveClock[*simQueue[T], simModel]
	push, pushAfter, tryPop := simPush[T], simPushAfter[T], simTryPop[T]
	tryReceive, ack, nackAfter, fail := simTryReceive[T], simAck[T], simNackAfter[T], simFail[T]
	leased, later, earlier := seq(push(simLarge), tryReceive), move(time.Hour), move(-time.Hour)

	s := simTimedSubject("delay-bytes", 0, simEncodeBytes, simDecodeBytes, push(simMedium), push(simLarge), pushAfter(simMedium), pushAfter(simLarge))
	s.Scenarios = []simtest.Scenario[*simQueue[T], simModel]{
		{Name: "again", Before: ops{seq(leased, nackAfter, later)}, Race: ops{tryReceive, seq(tryReceive, nackAfter)}},
		{Name: "clock-back", Before: ops{seq(move(3*time.Hour), leased, nackAfter, later, tryReceive, move(-4*time.Hour))}, Race: ops{nackAfter, seq(later, tryPop, earlier)}},
		{Name: "error", Before: ops{leased}, Race: ops{seq(fail, simRecover[T]), seq(tryReceive, fail, tryReceive, ack)}},
		{Name: "inplace", Long: true, Before: ops{seq(times(2, pushAfter(simMedium)), later)}, Race: ops{simReceiveInPlace(true), seq(tryPop, simRecover[T])}},
	}
	return s
}
