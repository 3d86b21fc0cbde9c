//go:build !sim

package cache

import (
	"testing"

	"github.com/casement/casement/internal/testing/formattest"
)

func TestFormat(t *testing.T) {
	formattest.Struct[root](t, 1600, "index@0 maxBytes@272 rows@280 history@288 ringTail@448 inserted@456 "+
		"ringHead@512 hand@520 sweep@528 sweptAt@536 overdrawn@544 due@576 resolved@1088")
	formattest.Struct[header](t, headerSize, "usage@0 expiry@8")
	formattest.Struct[claim](t, claimSize, "round@0 holder@16 running@32 failures@36")
	formattest.Struct[ticket](t, 16, "peer@0 serial@8")
	formattest.Struct[row](t, rowSize, "order@0 probationStart@8 ghosts@16")
	formattest.Number(t, "a header's size", headerSize, 16)
	formattest.Number(t, "the rows in a page", rowsPerPage, 509)
	formattest.Number(t, "the flag of a claim", claimFlag, 1<<63)
	formattest.Number(t, "the most uses", maxUses, 3)
	formattest.Number(t, "a stretch", stretchOf(0xfb<<56), 62)
	formattest.Number(t, "a fingerprint", int(fingerprint(0x1234<<48|1)), 0x1234)
	formattest.Number(t, "the least fingerprint", int(fingerprint(1)), 1)
	for want, e := range []event{hit, miss, eviction, expiration} {
		formattest.Number(t, "an event", int(e), want)
	}
}
