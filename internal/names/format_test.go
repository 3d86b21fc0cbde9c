//go:build !sim

package names

import (
	"testing"

	"github.com/casement/casement/internal/testing/formattest"
)

func TestFormat(t *testing.T) {
	formattest.Struct[header](t, 48, "state@0 kind@8 layoutSize@16 bodySize@24 guards@32")
	for i, kind := range []Kind{Value, Domain, Queue, List, Map} {
		formattest.Number(t, kind.String(), kind, 1<<32|Kind(i+1))
	}
	formattest.Number(t, "removed", removed, 1<<64-1)
	formattest.Number(t, `the order of "abc"`, keyOf("abc").Order, 0x44bc2cf5ad770999)
}
