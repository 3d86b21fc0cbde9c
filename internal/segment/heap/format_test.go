//go:build !sim && !race

package heap

import (
	"fmt"
	"strings"
	"testing"

	"github.com/casement/casement/internal/testing/formattest"
)

func TestFormat(t *testing.T) {
	formattest.Struct[Header](t, 64, "committed@0 rebuilt@8 trimmer@16 trimmerSeenAt@24 punchedAt@32 shortages@40 fixedZone@48")
	formattest.Struct[group](t, 1536, "descriptors@0 owners@512 hints@1024")
	formattest.Struct[struct{ bits summary }](t, 512, "bits@0")
	for i, r := range []role{free, building, slab, run, continuation, hollow, punching} {
		formattest.Number(t, "a descriptor", descriptor(5<<29).next(r, 9), 6<<29|9<<3|descriptor(i))
	}
	formattest.Number(t, "a loose block's state", LooseState, 0xb10cca5e7a3e0001)
	formattest.Number(t, "a live block's state", GuardedState(Live, 0x1000), 0x1002)
	formattest.Number(t, "a retired block's state", GuardedState(Retired, 0x1000), 0x1003)
	formattest.Number(t, "an orphan's state", GuardedState(Orphaned, 0x1000), 0x1004)
	formattest.Number(t, "the hint of orphans", orphanHint, 60)
	formattest.Number(t, "the hint of hollow pages", hollowHint, 61)
	formattest.Number(t, "the hint of free pages", freeHint, 62)
	formattest.Number(t, "the hint of empty pages", emptyHint, 63)
	formattest.Number(t, "the reserve's pages", reservePages, 2)
	formattest.Number(t, "the start of a run's block", descriptor(0).next(run, 1).layout().first, 64)

	want := Geometry{SummariesAt: 364544, GroupsAt: 888832, PagesAt: 101564416, PageCount: 4188105}
	if got := NewGeometry(364544, 64<<30); got != want {
		t.Errorf("a heap of 64 GiB lies as %+v; the format says %+v", got, want)
	}
}

func TestFormatOfSlabs(t *testing.T) {
	var got []string
	for _, f := range slabLayouts {
		got = append(got, fmt.Sprintf("%dx%d@%d", f.count, f.size, f.first))
	}
	const want = "680x16@5440 408x32@3264 292x48@2368 227x64@1856 185x80@1536 157x96@1280 136x112@1088 120x128@960 " +
		"97x160@832 81x192@704 70x224@576 62x256@512 49x320@448 41x384@384 35x448@320 31x512@256 " +
		"25x640@256 21x768@192 18x896@192 15x1024@128 14x1152@128 12x1344@128 10x1600@128 8x1984@64 " +
		"7x2304@64 6x2688@64 5x3264@64 4x4032@64 3x5440@64 2x8128@64 62x256@512"
	if got := strings.Join(got, " "); got != want {
		t.Errorf("slabs hold\n%s; the format says\n%s", got, want)
	}
}
