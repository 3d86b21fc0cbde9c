//go:build !sim

package object

import (
	"testing"

	"github.com/casement/casement/internal/testing/formattest"
)

func TestFormat(t *testing.T) {
	formattest.Struct[entryHeader](t, 48, "state@0 tag@8 typesSize@16 bodySize@24 guards@32")
	formattest.Struct[patrolCounts](t, 16, "asked@0 done@8")
	formattest.Number(t, "creatorLeft", creatorLeft, 1)
	formattest.Number(t, "removed", removed, 1<<64-1)
	formattest.Number(t, `the order of "abc"`, keyOf("abc").Order, 0x44bc2cf5ad770999)
}
