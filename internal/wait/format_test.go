//go:build !sim

package wait

import (
	"testing"

	"github.com/casement/casement/internal/testing/formattest"
)

func TestFormat(t *testing.T) {
	formattest.Struct[Signal](t, 8, "word@0")
	formattest.Number(t, "the sleepers' bit", sleepers, 1)
}
