//go:build !sim

package shm

import (
	"testing"

	"github.com/casement/casement/internal/testing/formattest"
)

func TestFormat(t *testing.T) {
	formattest.Struct[Counter](t, 8, "v@0")
	formattest.Number(t, "a cache line", CacheLine, 64)
}
