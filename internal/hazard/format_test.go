//go:build !sim

package hazard

import (
	"testing"

	"github.com/casement/casement/internal/testing/formattest"
)

func TestFormat(t *testing.T) {
	formattest.Struct[Shared](t, 16, "guards@0 leftovers@8")
	formattest.Struct[Record](t, 128, "next@8 object@16 owner@24 retired@32 span@40 leftover@48 Tally@56 "+
		"hazards@64 fresh@96 leaving@104 freeing@112 activity@120")
	formattest.Number(t, "RecordSize", RecordSize, 128)
	formattest.Number(t, "ObjectAt", ObjectAt, 16)
	formattest.Number(t, "offered", offered, 1)
}
