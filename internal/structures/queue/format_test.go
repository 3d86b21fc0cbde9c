//go:build !sim

package queue

import (
	"testing"

	"github.com/casement/casement/internal/testing/formattest"
)

func TestFormat(t *testing.T) {
	formattest.Struct[root](t, 328, "limit@0 returns@8 aborts@16 closing@24 arrivals@32 departures@40 leases@48 "+
		"requests@56 head@64 tail@72 ringTable@80 changes@88 notice@96 recovered@104 first@128 firstSeal@320")
	formattest.Struct[chunk](t, 192, "next@8 kind@16 prev@24 serial@32 base@40 recordsSize@48 soloSize@56 "+
		"tailHint@64 resting@72 headCursor@128")
	formattest.Struct[leaseTable](t, 32, "next@8 kind@16 count@24")
	formattest.Struct[lease](t, 64, "owner@0 state@8 chunk@16 place@24 attempts@32 outcome@40 due@48 slot@56")
	formattest.Number(t, "firstAt", firstAt, 128)
	formattest.Number(t, "chunkHeaderSize", chunkHeaderSize, 192)
	formattest.Number(t, "leaseSize", leaseSize, 64)
	formattest.Number(t, "a chunk's kind", chunkBlock, 0)
	formattest.Number(t, "a table's kind", leaseBlock, 1)
	formattest.Number(t, "closed", closed, 1)
	formattest.Number(t, "returned", returned, 1)
	for i, flag := range []requests{watched, leaseWanted, memoryWanted, oneWatch} {
		formattest.Number(t, "a request", flag, 1<<i)
	}
	formattest.Number(t, "a ring's entry", makeEntry(5, 7*64), 5<<35|7)
	formattest.Number(t, "a notice", makeNotice(5<<10, 7), 5<<38|7)
	for i, p := range []phase{vacant, reserved, published, cancelled, sealed} {
		formattest.Number(t, "a header", makeHeader(p, 5, 6, 7), 7<<31|5<<17|6<<3|header(i))
	}
	formattest.Number(t, "a cursor", makeCursor(5*8, 6).withLease(7*64), 7<<29|5<<14|6)
	var l lease
	l.state.Store(stateOf(held, 5))
	l.attempts.Store(6)
	for i, e := range []ending{unexplained, givenBack, delayed} {
		formattest.Number(t, "an outcome", l.outcomeNow(e), 5<<34|6<<2|outcome(i))
	}
	for i, p := range []leasePhase{pending, held, spent} {
		formattest.Number(t, "a lease's state", stateOf(p, 5), 5<<2|leaseState(i+1))
	}
}
