//go:build !sim

package skiplist

import (
	"testing"

	"github.com/casement/casement/internal/structures/leaves"
	"github.com/casement/casement/internal/testing/formattest"
)

func TestFormat(t *testing.T) {
	formattest.Struct[Root](t, 32, "table@0 top@24")
	formattest.Struct[nodeHeader](t, nodeHeaderSize, "kind@8 count@9 prefixSize@12")
	formattest.Number(t, "the most children", fanout, 32)
	formattest.Number(t, "a leaf's height", leafHeight, 1)
	formattest.Number(t, "a short head", leaves.HeadOf([]byte{1, 2}), 0x0102<<48)
	formattest.Number(t, "a long head", leaves.HeadOf([]byte{1, 2, 3, 4, 5, 6, 7, 8, 9}), 0x0102030405060708)
}
