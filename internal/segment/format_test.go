//go:build !sim

package segment

import (
	"testing"

	"github.com/casement/casement/internal/testing/formattest"
)

func TestFormat(t *testing.T) {
	formattest.Struct[header](t, 128, "Magic@0 Version@8 Placement@12 Required@16 Optional@24 Size@32 Address@40 Checksum@124")
	formattest.Struct[root](t, 320, "peers@128 heap@256")
	for i, p := range []Placement{Anywhere, PreferSymmetric, RequireSymmetric} {
		formattest.Number(t, "a placement", p, Placement(i))
	}
	directory, readOnly := PoolPlace{320, 4096}, PoolPlace{336, 20480}
	formattest.Number(t, "SweepsAt", SweepsAt, readOnly.ListAt+GuardListSize)
	for size, want := range map[uint64]Geometry{
		1 << 20:   {directory, readOnly, 36864, 1088, 89088, 256, 91136},
		9_000_001: {directory, readOnly, 36864, 2197, 142320, 2197, 159936},
		64 << 30:  {directory, readOnly, 36864, 4096, 233472, 16384, 364544},
	} {
		if got := newGeometry(size); got != want {
			t.Errorf("a segment of %d bytes lies as %+v; the format says %+v", size, got, want)
		}
	}
}
