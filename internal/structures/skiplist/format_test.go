//go:build !sim

package skiplist

import (
	"testing"

	"github.com/casement/casement/internal/testing/formattest"
)

func TestFormat(t *testing.T) {
	formattest.Struct[root](t, 136, "seed@0 upper@8 head@128")
	formattest.Number(t, "the most levels", maxHeight, 16)
	formattest.Number(t, "the size of a tower of height 3", towerSize(3), 24)
	formattest.Number(t, "the mark", mark, 1<<63)
	formattest.Number(t, "the link of a node that has left", left, 1<<63|1)
}
