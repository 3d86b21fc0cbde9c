//go:build !sim

package lease

import (
	"testing"

	"github.com/casement/casement/internal/structures/chunklog"
	"github.com/casement/casement/internal/testing/formattest"
)

func TestFormat(t *testing.T) {
	formattest.Struct[Root](t, 320, "Announced@0 tables@8 isWanted@16 recovered@24 lastReturned@32 firstTable@64 firstLeases@128")
	formattest.Struct[tableHeader](t, 64, "next@8 kind@16 count@24 total@32 returns@40")
	formattest.Struct[Lease](t, Size, "owner@0 state@8 block@16 message@24 History@32 errorText@40 due@48 table@56")
	formattest.Struct[Tally](t, 16, "messages@0 units@8")
	formattest.Number(t, "Size", Size, 64)
	formattest.Number(t, "a table's kind", tableBlock, 1)
	formattest.Number(t, "Returned", Returned, 1)
	formattest.Number(t, "a count and a lease", pack(-2, 7*64), (1<<29-2)<<34|7)
	formattest.Number(t, "a count that has wrapped", int(countIn(plus(pack(-2, 7*64), 5))), 3)
	formattest.Number(t, "a cursor", Ref{At: 7 * 64}.Tag(chunklog.MakeCursor(5*8, 6)), 7<<29|5<<14|6)
	formattest.Number(t, "a pending lease", logState(pending, 5), 1<<62|5<<2|1)
	formattest.Number(t, "an extent", MakeExtent(5, 7), 7<<18|5)
	formattest.Number(t, "a text's place", makeTextRef(16, 5, 7), 16<<24|5<<11|7)
	for i, h := range []History{IsDelivered, IsSuspect, IsAlone} {
		h = h.With(Attempts, 5).With(Failures, 6).With(Deaths, 99).With(Cause, HolderDied)
		formattest.Number(t, "a history", h, 5<<25|6<<9|15<<5|2<<3|1<<i)
	}
	e := Envelope{History(0).With(Cause, MissedDeadline), []byte("no"), []byte("job")}
	if got, want := string(e.AppendTo(nil)), "\x02\x40\x00\x00\x00\x00\x00\x00no\x00\x00\x00\x00\x00\x00job"; got != want {
		t.Errorf("a delayed message is %q, not %q", got, want)
	}
}
