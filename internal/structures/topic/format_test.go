//go:build !sim

package topic

import (
	"testing"

	"github.com/casement/casement/internal/testing/formattest"
)

func TestFormat(t *testing.T) {
	formattest.Struct[root](t, 328, "retention@0 arrivals@8 positions@16 cleared@24 Ends@64 First@128")
	formattest.Struct[namedPosition](t, 16, "owner@0 next@8")
	formattest.Number(t, "forgotten", forgotten, 1)
	formattest.Number(t, "the least that a message counts for", uint64(leastCharge), 8)
}
