//go:build sim

package queue_test

import (
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/casement/casement/internal/shm"
	iqueue "github.com/casement/casement/internal/structures/queue"
	"github.com/casement/casement/internal/testing/simtest"
)

func TestSim(t *testing.T) {
	slog.SetDefault(slog.New(slog.DiscardHandler)) // which would report each refused dead letter
	defer iqueue.UseClock(func() time.Duration { return shm.Now().Sub(0) })()
	workers := []simtest.Suite{simDelaySubject(), simLargeDelaySubject(), simDeadlineSubject(), simDeadLetterSubject(), simMoveSubject(), simAnySubject(), simAutoRemoveSubject()}
	simtest.Run(t, slices.Concat(simNumberSubjects(), simBytesSubjects(), workers)...)
}

// simNumberSubjects are queues of fixed width. The first chunk holds three of their messages, and
// later ones seven. The first table has three leases, and the second six.
func simNumberSubjects() []simtest.Suite {
	type T = uint64
	type C = simClient[T]
	type ops = []simOp[T]
	seq, times := simtest.Seq[*simQueue[T], simModel], simtest.Times[*simQueue[T], simModel]
	push, tryPush, pushBatch, closeSend := simPush[T](simSmall), simTryPush[T], simPushBatch[T], simCloseSend[T]
	pop, tryPop, popBatch := simPop[T], simTryPop[T], simPopBatch[T]
	receive, tryReceive, ack, nack := simReceive[T], simTryReceive[T], simAck[T], simNack[T]
	leased := seq(push, receive)
	grown := simRequireBlock[T](320)

	// In the "baton" scenarios, a waiter that is woken must pass the wake-up on.
	plain := simSubject("queue", 0, simEncodeNumber, simDecodeNumber)
	plain.Scenarios = []simtest.Scenario[*simQueue[T], simModel]{
		{Name: "first", Small: true, Race: ops{push, tryPop}},
		{Name: "wake", Small: true, Before: ops{seq(push, pop)}, Race: ops{pop, push}},
		{Name: "baton", Small: true, Before: ops{seq(push, pop)}, Race: ops{pop, pop, pushBatch(2)}},
		{Name: "baton-return", Long: true, Before: ops{2: times(2, leased)}, Race: ops{receive, pop, (*C).Close}},
		{Name: "baton-eof", Long: true, Before: ops{2: leased}, Race: ops{pop, receive, seq(closeSend, ack)}},
		{Name: "cancel", Small: true, Before: ops{seq(push, pop)}, Race: ops{push, seq(push, pop, tryPop)}},
		{Name: "extend", Small: true, Before: ops{times(3, push)}, Race: ops{push, push}},
		{Name: "unlink", Small: true, Before: ops{seq(times(5, push), times(3, pop))}, Race: ops{pop, seq(pop, tryPop)}},
		{Name: "turnover", Small: true, Before: ops{seq(times(3, push), times(3, pop))}, Race: ops{push, seq(tryPop, push)}},
		{Name: "batch", Small: true, Before: ops{pushBatch(3)}, Race: ops{pushBatch(simMaxBatch), seq(popBatch, push)}},
		{Name: "receive", Small: true, Before: ops{seq(times(4, push), receive, ack)}, Race: ops{seq(receive, ack), seq(receive, pop)}},
		{Name: "nack", Small: true, Before: ops{seq(leased, push)}, Race: ops{seq(nack, tryReceive), seq(pop, tryPop)}},
		{Name: "redeliver", Before: ops{push}, Race: ops{seq(receive, nack, receive), seq(receive, ack)}},
		{Name: "pinned", Before: ops{seq(leased, times(5, push))}, Race: ops{nack, seq(popBatch, popBatch, tryPop)}},
		{Name: "leases", Before: ops{seq(times(5, push), times(3, receive))}, Race: ops{receive, receive}},
		{Name: "closesend", Small: true, Before: ops{push}, Race: ops{push, seq(closeSend, pop, pop)}},
		{Name: "eof", Small: true, Before: ops{leased}, Race: ops{seq(closeSend, ack), pop}},
		{Name: "close", Before: ops{times(2, leased), leased}, Race: ops{(*C).Close, seq(receive, (*C).Detach)}},
		{Name: "three", Long: true, Before: ops{times(3, push)}, Race: ops{times(2, push), seq(receive, pop), seq(push, popBatch, simLen[T])}},
		{Name: "audit", Before: ops{seq(leased, times(3, push))}, Race: ops{(*C).Audit, seq(popBatch, push)}},
		{Name: "create", Cold: true, Race: ops{push, tryPop}},
		{Name: "remove", Cold: true, Before: ops{seq(leased, times(5, push), (*C).Close), (*C).Attach}, Race: ops{(*C).Remove, tryPop}},
		{Name: "remove-orphan", Cold: true, Dead: 1, Before: ops{(*C).Attach, seq(leased, times(5, push))}, Race: ops{(*C).Remove}},
		{Name: "full", Full: true, Before: ops{times(6, push)}, Race: ops{seq(tryPush, push), seq(receive, ack, popBatch)}},
		{Name: "reserve", Small: true, Full: true, Before: ops{times(3, push)}, Race: ops{tryReceive, tryReceive, tryReceive}},
		{Name: "full-open", Cold: true, Full: true, Before: ops{push}, Race: ops{(*C).Close, seq(receive, (*C).Close, (*C).Remove)}},
		{Name: "grow", Before: ops{times(3, push)}, Race: ops{seq(times(4, push), grown, pushBatch(simMaxBatch)), times(2, popBatch)}},
		{Name: "shrink", Small: true, Before: ops{seq(push, pop)}, Race: ops{(*C).Close, seq(push, pop)}},
		{Name: "no-lease", Full: true, Before: ops{seq(times(3, leased), push)}, Race: ops{seq(ack, nack), seq(receive, receive)}},

		{Name: "second-table", Before: ops{seq(times(4, leased), times(2, ack), nack), receive}, Race: ops{nack, times(2, tryReceive)}},

		// A dead client's guard may get a new owner before its lease does.
		{Name: "heir", Cold: true, Dying: simDyingAfterClaim[T], Before: ops{tryPop, (*C).Attach}, Race: ops{simRecover[T], seq(push, tryReceive, ack)}},

		// A handle takes a fast path only in a chunk that it has used. So in the "fast"
		// scenarios each client uses the first chunk beforehand, and they race for its rest.
		{Name: "fast-pop", Small: true, Before: ops{seq(push, pop), seq(tryPop, push, push)}, Race: ops{pop, pop}},
		{Name: "fast-pair", Small: true, Before: ops{seq(push, pop), seq(push, pop)}, Race: ops{seq(push, tryPop), push}},
		{Name: "fast-pop-batch", Small: true, Before: ops{seq(push, pop), seq(tryPop, pushBatch(2))}, Race: ops{popBatch, tryPop}},
		{Name: "fast-push-batch", Small: true, Before: ops{seq(push, pop)}, Race: ops{pushBatch(2), seq(push, popBatch)}},
		{Name: "fast-receive", Small: true, Before: ops{seq(leased, ack), seq(tryPop, push, push)}, Race: ops{seq(receive, ack), pop}},
		{Name: "fast-return", Small: true, Before: ops{leased, seq(push, pop, push)}, Race: ops{nack, pop}},
	}
	limited := simSubject("limit", 2, simEncodeNumber, simDecodeNumber)
	limited.Scenarios = []simtest.Scenario[*simQueue[T], simModel]{
		{Name: "wait", Small: true, Before: ops{times(2, push)}, Race: ops{push, pop}},
		{Name: "baton", Before: ops{times(2, push)}, Race: ops{push, push, popBatch}},
		{Name: "baton-closed", Long: true, Before: ops{times(2, push)}, Race: ops{push, push, closeSend}},
		{Name: "overlap", Small: true, Before: ops{push}, Race: ops{tryPush, seq(tryPush, tryPush, pop)}},
		{Name: "ack", Before: ops{push, leased}, Race: ops{pushBatch(3), seq(ack, popBatch)}},
		{Name: "tally", Small: true, Before: ops{seq(leased, ack, times(2, push))}, Race: ops{seq(receive, ack), times(2, tryPush)}},
	}
	return []simtest.Suite{plain, limited}
}

// simBytesSubjects are queues whose messages vary in width.
func simBytesSubjects() []simtest.Suite {
	type T = []byte
	type ops = []simOp[T]
	seq, times := simtest.Seq[*simQueue[T], simModel], simtest.Times[*simQueue[T], simModel]
	push, tryPush, pushInPlace, abortPush, closeSend := simPush[T], simTryPush[T], simPushInPlace, simAbortPush, simCloseSend[T]
	pop, tryPop, popInPlace := simPop[T], simTryPop[T], simPopInPlace
	receive, ack, nack := simReceive[T], simAck[T], simNack[T]
	more := ops{push(simMedium), push(simLarge), pushInPlace(simSmall), pushInPlace(simLarge), abortPush(simSmall), abortPush(simMedium), popInPlace,
		simReceiveInPlace(true), simReceiveInPlace(false)}
	// After this a returned lease is all that pins a retired chunk.
	returnedAndRetired := seq(tryPush, push(simMedium), tryPush, times(2, receive), pop, ack, nack, simRecover[T])

	plain := simSubject("bytes", 0, simEncodeBytes, simDecodeBytes, more...)
	plain.Scenarios = []simtest.Scenario[*simQueue[T], simModel]{
		{Name: "inplace", Small: true, Before: ops{tryPush}, Race: ops{pushInPlace(simSmall), seq(tryPush, popInPlace, popInPlace)}},
		{Name: "solo", Small: true, Before: ops{tryPush}, Race: ops{push(simMedium), seq(pushInPlace(simMedium), closeSend)}},
		{Name: "large", Race: ops{pushInPlace(simLarge), popInPlace}},
		{Name: "large-lease", Before: ops{push(simLarge)}, Race: ops{seq(receive, nack), seq(receive, ack)}},
		{Name: "large-full", Full: true, Before: ops{push(simLarge)}, Race: ops{push(simLarge), pop}},
		{Name: "receive-inplace", Before: ops{seq(push(simMedium), tryPush)}, Race: ops{simReceiveInPlace(false), seq(times(2, tryPop), simRecover[T])}},
		{Name: "return-inplace", Small: true, Before: ops{returnedAndRetired}, Race: ops{simRecover[T], simReceiveInPlace(true)}},
		{Name: "fast-pop", Small: true, Before: ops{seq(tryPush, pop), seq(tryPop, tryPush, tryPush)}, Race: ops{pop, pop}},
		{Name: "fast-return", Small: true, Before: ops{seq(tryPush, receive), seq(tryPop, tryPush)}, Race: ops{nack, pop}},
	}
	limited := simSubject("bytes-limit", 2, simEncodeBytes, simDecodeBytes, more...)
	limited.Scenarios = []simtest.Scenario[*simQueue[T], simModel]{
		{Name: "large", Before: ops{times(2, push(simLarge))}, Race: ops{push(simSmall), pop}},
		{Name: "abort", Before: ops{tryPush}, Race: ops{seq(abortPush(simSmall), abortPush(simMedium)), seq(push(simSmall), popInPlace)}},
	}
	return []simtest.Suite{plain, limited}
}
