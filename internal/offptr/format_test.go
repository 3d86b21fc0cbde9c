//go:build !sim

package offptr

import (
	"testing"

	"github.com/casement/casement/internal/segment"
	"github.com/casement/casement/internal/testing/formattest"
)

func TestFormat(t *testing.T) {
	formattest.Struct[GuardList](t, segment.GuardListSize, "first@0 hasOrphans@8")
	formattest.Struct[Record](t, 128, "next@8 object@16 owner@24 retired@32 span@40 hasOrphans@48 CountDelta@56 "+
		"hazards@64 allocating@96 unlinking@104 freeing@112 activity@120")
	formattest.Struct[Tally](t, 64, "bytes@0 elements@8 bytesBefore@16 elementsBefore@24 Events@32")
	formattest.Number(t, "a guard's room in a pool", segment.GuardSize, 128)
	formattest.Number(t, "the room for a pool's list", segment.GuardListSize, 16)
	formattest.Number(t, "linking", linking, 1)
}
