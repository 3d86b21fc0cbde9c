//go:build !sim

package sync

import (
	"context"
	"testing"
	"time"
)

func TestLimitEndsAWaitInLine(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute) // for a hang
	defer cancel()
	q := NewWaitQueue(ctx, new(plainHost), new(EventCount))
	q.lead <- struct{}{}
	w := Waiter{Queue: q, Limit: time.Microsecond}
	defer w.Done()
	for range 2 {
		if err := w.Wait(ctx, 1); err != nil || w.AboutToPark() {
			t.Fatalf("behind a leader that stays: error %v, about to park %t", err, w.AboutToPark())
		}
	}
}
