//go:build !sim && !race

package chain

import (
	"testing"

	"github.com/casement/casement/internal/testing/formattest"
)

func TestFormat(t *testing.T) {
	formattest.Struct[Header](t, 32, "next@8 order@16 sizes@24")
	formattest.Number(t, "the mark", mark, 1<<63)
	formattest.Number(t, "the bits of a value's size", valueBits, 40)
	formattest.Number(t, "the place of the value after a key of 9 bytes", BeforeValue(9), 48)
	formattest.Number(t, "the target's slot", TargetSlot, 3)
}
