//go:build !sim

package sync

import (
	"testing"

	"github.com/casement/casement/internal/testing/formattest"
)

func TestFormat(t *testing.T) {
	formattest.Struct[EventCount](t, 8, "word@0")
	formattest.Struct[Mutex](t, 16, "owner@0 unlocked@8")
	formattest.Number(t, "the sleepers' bit", mayHaveSleepers, 1)
	formattest.Number(t, "the first bit of a mutex's hint", hintShift, 32)
}
