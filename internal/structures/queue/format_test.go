//go:build !sim

package queue

import (
	"testing"

	"github.com/casement/casement/internal/structures/chunklog"
	"github.com/casement/casement/internal/testing/formattest"
)

func TestFormat(t *testing.T) {
	formattest.Struct[root](t, 400, "news@0 revision@8 earliest@16 closing@24 arrivals@32 departures@40 leases@48 requests@56 "+
		"Ends@64 limit@80 maxBytes@88 aborts@96 holdOff@104 recovered@112 creator@120 First@128 "+
		"entered@328 left@336 serial@344 pushedToMap@352 turn@360 tree@368")
	formattest.Struct[leaseTable](t, 56, "next@8 kind@16 count@24 total@32 summary@40 scans@48")
	formattest.Struct[lease](t, 64, "owner@0 state@8 block@16 message@24 history@32 errorText@40 due@48 table@56")
	formattest.Number(t, "leaseSize", leaseSize, 64)
	formattest.Number(t, "a table's kind", leaseBlock, 1)
	formattest.Number(t, "returned", returned, 1)
	formattest.Number(t, "the requests", leaseWanted<<4|memoryWanted, 1<<4|2)
	formattest.Number(t, "a summary", validSummary|hasReturned|5<<heldShift|7<<bytesShift, 7<<13|5<<2|3)
	formattest.Number(t, "a hold-off", makeHoldOff(5<<10, 7e6), 5<<38|7)
	formattest.Number(t, "a cursor", withLease(chunklog.MakeCursor(5*8, 6), 7*64), 7<<29|5<<14|6)
	formattest.Number(t, "a pending lease", logState(pending, 5), 1<<62|5<<2|1)
	formattest.Number(t, "a lease from the map", mapState(5), 5<<2|2)
	formattest.Number(t, "an extent", makeExtent(5, 7), 7<<18|5)
	formattest.Number(t, "a text's place", makeTextRef(16, 5, 7), 16<<24|5<<11|7)
	for i, h := range []history{{isDelivered: true}, {isSuspect: true}, {isAlone: true}} {
		h.attempts, h.failures, h.deaths, h.cause = 5, 6, 7, holderDied
		formattest.Number(t, "a history", h.pack(), 5<<25|6<<9|7<<5|2<<3|1<<i)
	}
	e := envelope{history{cause: missedDeadline}, []byte("no"), []byte("job")}
	if got, want := string(e.appendTo(nil)), "\x02\x40\x00\x00\x00\x00\x00\x00no\x00\x00\x00\x00\x00\x00job"; got != want {
		t.Errorf("a delayed message is %q, not %q", got, want)
	}
}
