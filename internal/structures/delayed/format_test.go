//go:build !sim

package delayed

import (
	"testing"

	"github.com/casement/casement/internal/testing/formattest"
)

func TestFormat(t *testing.T) {
	formattest.Struct[Root](t, 64, "Earliest@0 entered@8 left@16 serial@24 tree@32")
	formattest.Number(t, "a key's time", dueOf([]byte("\x00\x00\x00\x00\x00\x00\x01\x02serial 8")), 0x102)
}
