//go:build !sim

package segment

import (
	"testing"

	"github.com/casement/casement/internal/segment/heap"
	"github.com/casement/casement/internal/testing/formattest"
)

func TestFormat(t *testing.T) {
	formattest.Struct[header](t, 128, "Magic@0 Version@8 Placement@12 Required@16 Optional@24 Size@32 Address@40 SlotsAt@48 Slots@56 BucketsAt@64 Buckets@72 Heap@80 Checksum@124")
	formattest.Struct[heap.Geometry](t, 32, "SummariesAt@0 GroupsAt@8 PagesAt@16 PageCount@24")
	formattest.Number(t, "the version", Version, 2)
	formattest.Struct[root](t, 320, "peers@128 heap@256")
	formattest.Struct[usage](t, 16, "state@0 boot@8")
	formattest.Number(t, "usageAt", usageAt, 384)
	formattest.Number(t, "requestAt", requestAt, 448)
	formattest.Number(t, "a request", request(0).next(prepare).next(pause), 2<<2|2)
	formattest.Number(t, "the last state of usage", inUse, 2)
	for i, p := range []Placement{Anywhere, PreferSymmetric, RequireSymmetric} {
		formattest.Number(t, "a placement", p, Placement(i))
	}
	directory, readOnly := PoolPlace{320, 4096}, PoolPlace{336, 20480}
	formattest.Number(t, "PatrolsAt", PatrolsAt, readOnly.ListAt+GuardListSize)
	for size, want := range map[uint64]Geometry{
		1 << 20:   {directory, readOnly, 36864, 1088, 89088, 256, heap.Geometry{SummariesAt: 91136, GroupsAt: 91648, PagesAt: 98304, PageCount: 58}},
		9_000_001: {directory, readOnly, 36864, 2197, 142320, 2197, heap.Geometry{SummariesAt: 159936, GroupsAt: 160448, PagesAt: 180224, PageCount: 538}},
		64 << 30:  {directory, readOnly, 36864, 4096, 233472, 16384, heap.Geometry{SummariesAt: 364544, GroupsAt: 888832, PagesAt: 101564416, PageCount: 4188105}},
	} {
		if got := NewGeometry(size); got != want {
			t.Errorf("a segment of %d bytes lies as %+v; the format says %+v", size, got, want)
		}
	}
}
