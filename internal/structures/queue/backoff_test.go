//go:build !sim

package queue

import (
	"testing"
	"time"
)

func TestDefaultBackoff(t *testing.T) {
	for failures, least := range map[int]time.Duration{
		1: 0, 2: 100 * time.Millisecond, 3: 200 * time.Millisecond, 10: 25600 * time.Millisecond, 11: 48 * time.Second, 1 << 16: 48 * time.Second,
	} {
		seen := map[time.Duration]bool{}
		for range 100 {
			delay := DefaultBackoff(failures)
			seen[delay] = true
			if delay < least || delay > least*5/4 {
				t.Fatalf("the delay after %d failures is %v", failures, delay)
			}
		}
		if least > 0 && len(seen) == 1 {
			t.Errorf("the delay after %d failures has no jitter", failures)
		}
	}
}
