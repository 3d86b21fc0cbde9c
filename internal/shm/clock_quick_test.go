//go:build !sim

package shm_test

import (
	"testing"
	"time"

	"github.com/casement/casement/internal/shm"
)

func TestHasComeAgreesWithNow(t *testing.T) {
	for range 10_000 {
		if now := shm.Now(); !now.HasCome() || now.Add(time.Hour).HasCome() {
			t.Fatalf("at %d", now)
		}
	}
}
