//go:build !sim

package queue

import (
	"testing"

	"github.com/casement/casement/internal/testing/formattest"
)

func TestFormat(t *testing.T) {
	formattest.Struct[root](t, 728, "revision@0 closing@8 arrivals@16 departures@24 limit@32 maxBytes@40 holdOff@48 leases@64 "+
		"Ends@384 aborts@400 isMemoryShort@408 creator@416 First@448 pushedToMap@648 turn@656 delayed@664")
	formattest.Struct[holdOff](t, 16, "demand@0 until@8")
	formattest.Number(t, "a demand", demandOf(5<<10, 7), 5<<20|7)
}
