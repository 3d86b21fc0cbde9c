//go:build !sim

package offptr

import (
	"testing"

	"github.com/casement/casement/internal/segment"
	"github.com/casement/casement/internal/testing/formattest"
)

func TestFormat(t *testing.T) {
	formattest.Struct[GuardList](t, segment.GuardListSize, "first@0 orphans@8")
	formattest.Struct[Block](t, 8, "nextRetired@0")
	formattest.Struct[Record](t, 128, "commitHazard@0 next@8 object@16 owner@24 retired@32 freeing@48 activity@56 "+
		"hazards@64 allocating@96 unlinking@112")
	formattest.Struct[objectRecord](t, ObjectGuardSize, "Record@0 span@128 commit@136 tally@144")
	formattest.Struct[Tally](t, 72, "bytes@0 elements@8 bytesBefore@16 elementsBefore@24 keys@32 Events@40")
	formattest.Struct[commitRecord](t, 80, "isMet@16 status@24 patience@32 room@40 bytes@48 elements@56 keys@64 joint@72")
	formattest.Struct[place](t, 24, "at@0 old@8 new@16")
	formattest.Number(t, "an object's guard", ObjectGuardSize, 256)
	formattest.Number(t, "a staged value", stagedValue(0x120, 3), 1<<63|3<<36|0x12)
	formattest.Number(t, "committed", committed, 1)
	formattest.Number(t, "aborted", aborted, 2)
	formattest.Number(t, "a shared status", jointStatus(0).next(3).in(jointCommitted), 1<<10|3<<2|2)
	formattest.Number(t, "the shared statuses' place", segment.StatusesAt, 1024)
	formattest.Number(t, "their number", segment.Statuses, 48)
	formattest.Number(t, "visiting", visiting, 1<<62)
	formattest.Number(t, "fresh", fresh, 1)
	formattest.Number(t, "a guard's room in a pool", segment.GuardSize, 128)
	formattest.Number(t, "the room for a pool's list", segment.GuardListSize, 16)
	formattest.Number(t, "linking", linking, 1)
}
