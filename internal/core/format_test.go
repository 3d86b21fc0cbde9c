//go:build !sim

package core

import (
	"testing"

	"github.com/casement/casement/internal/testing/formattest"
)

func TestFormat(t *testing.T) {
	formattest.Struct[header](t, 128, "Magic@0 Version@8 Placement@12 Required@16 Optional@24 Size@32 Address@40 Checksum@124")
	formattest.Struct[root](t, 352, "peers@128 heap@256 writers@320 eyes@336")
	for i, p := range []Placement{Anywhere, PreferSymmetric, RequireSymmetric} {
		formattest.Number(t, "a placement", p, Placement(i))
	}
	for size, want := range map[uint64]geometry{
		1 << 20:   {4096, 20480, 36864, 89088, 91136, 1088, 256},
		9_000_001: {4096, 20480, 36864, 142320, 159936, 2197, 2197},
		64 << 30:  {4096, 20480, 36864, 233472, 364544, 4096, 16384},
	} {
		if got := lay(size); got != want {
			t.Errorf("a segment of %d bytes lies as %+v; the format says %+v", size, got, want)
		}
	}
}
