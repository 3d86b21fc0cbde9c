//go:build !sim

package chain

import (
	"testing"

	"github.com/casement/casement/internal/testing/formattest"
)

func TestFormat(t *testing.T) {
	formattest.Struct[header](t, 32, "next@8 order@16 sizes@24")
	formattest.Number(t, "the mark", mark, 1<<63)
	formattest.Number(t, "the stop flag", stop, 1<<62)
	formattest.Number(t, "the bits of a value's size", valueBits, 40)
	formattest.Number(t, "the place of the value after a key of 9 bytes", ValueAt(9), 48)
	formattest.Number(t, "the slot that pins", Pin, 3)
}
