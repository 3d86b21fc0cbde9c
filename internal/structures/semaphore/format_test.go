//go:build !sim

package semaphore

import (
	"testing"

	"github.com/casement/casement/internal/testing/formattest"
)

func TestFormat(t *testing.T) {
	formattest.Struct[root](t, 56, "limit@0 releases@8 likely@16 released@24 first@32")
	formattest.Struct[table](t, 24, "next@8 size@16")
	formattest.Number(t, "a limit", uint64(makeLimit(1, 2, 3)), 1|2<<17|3<<34)
	formattest.Number(t, "the most slots", MaxPermits, 65536)
}
