//go:build !sim

package peer

import (
	"testing"

	"github.com/casement/casement/internal/testing/formattest"
)

func TestFormat(t *testing.T) {
	formattest.Struct[Header](t, 128, "serial@16 used@24 lastLeg@32 nextSlot@40 population@48 deaths@64")
	formattest.Struct[Slot](t, 48, "id@0 touched@8 status@16 program@24")
	formattest.Number(t, "an ID's slot bits", slotBits, 12)
	formattest.Number(t, "the largest ID", maxID, 1<<62-1)
	formattest.Number(t, "a status", (status(3)<<scopeShift | trusts | 5).nextPulse(), 0x3_01_800005)
	formattest.Number(t, "Ready", Ready, 1<<22)
	formattest.Number(t, "Paused", Paused, 1<<31)
	formattest.Number(t, "reaping", reaping, 1<<63)
	formattest.Number(t, "a vacant slot", Vacant, 1)
}
