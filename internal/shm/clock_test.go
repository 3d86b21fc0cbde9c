package shm_test

import (
	"math"
	"testing"
	"time"

	"github.com/casement/casement/internal/shm"
)

func TestInstantsDoNotWrap(t *testing.T) {
	for _, c := range []struct {
		from shm.Instant
		d    time.Duration
		want shm.Instant
	}{
		{100, 23, 123},
		{100, -23, 77},
		{100, math.MinInt64, 0},
		{100, math.MaxInt64, math.MaxInt64},
		{math.MaxUint64, math.MaxInt64, math.MaxInt64},
	} {
		if got := c.from.Add(c.d); got != c.want {
			t.Errorf("%d and %d make %d, not %d", c.from, c.d, got, c.want)
		}
	}
	if got := shm.Instant(100).Sub(123); got != -23 {
		t.Errorf("from 123 to 100 is %d", got)
	}
	if got := shm.Instant(math.MaxUint64).Sub(0); got != math.MaxInt64 {
		t.Errorf("from the first instant to past the last is %d", got)
	}
}
