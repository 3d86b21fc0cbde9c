//go:build !sim

package queue

import (
	"testing"

	"github.com/casement/casement/internal/structures/chunklog"
	"github.com/casement/casement/internal/testing/formattest"
)

func TestFormat(t *testing.T) {
	formattest.Struct[root](t, 328, "limit@0 returns@8 aborts@16 closing@24 arrivals@32 departures@40 leases@48 "+
		"requests@56 Ends@64 ringTable@80 changes@88 notice@96 recovered@104 creator@112 First@128")
	formattest.Struct[leaseTable](t, 32, "next@8 kind@16 count@24")
	formattest.Struct[lease](t, 64, "owner@0 state@8 chunk@16 place@24 attempts@32 outcome@40 due@48 slot@56")
	formattest.Number(t, "leaseSize", leaseSize, 64)
	formattest.Number(t, "a table's kind", leaseBlock, 1)
	formattest.Number(t, "returned", returned, 1)
	for i, flag := range []requests{watched, leaseWanted, memoryWanted, oneWatch} {
		formattest.Number(t, "a request", flag, 1<<i)
	}
	formattest.Number(t, "a ring's entry", makeEntry(5, 7*64), 5<<35|7)
	formattest.Number(t, "a notice", makeNotice(5<<10, 7), 5<<38|7)
	formattest.Number(t, "a cursor", withLease(chunklog.MakeCursor(5*8, 6), 7*64), 7<<29|5<<14|6)
	var l lease
	l.state.Store(stateOf(held, 5))
	l.attempts.Store(6)
	for i, e := range []ending{unexplained, givenBack, delayed, onTrial} {
		formattest.Number(t, "an outcome", l.outcomeNow(e, 7), 5<<34|7<<18|6<<2|outcome(i))
	}
	for i, p := range []leasePhase{pending, held, spent} {
		formattest.Number(t, "a lease's state", stateOf(p, 5), 5<<2|leaseState(i+1))
	}
}
