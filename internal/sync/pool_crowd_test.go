//go:build !sim

package sync

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/casement/casement/internal/segment"
	"github.com/casement/casement/internal/shm"
)

// The waiter may hold a lock that others want, and then a fake clock would never end its sleep.
func TestCrowdAwaitsMaintenanceWithoutAFakeClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var p Pool[int]
		p.Init(new(segment.Gate), new(Call[int]), nil, nil)
		p.shortage.waiters.Store(100)
		start, result := time.Now(), make(chan error)
		p.EachIdle(func(*int) {
			go func() {
				_, err := p.Acquire()
				result <- err
			}()
			watch := shm.StartStopwatch()
			watch.Sleep(time.Millisecond)
		})
		if err := <-result; err != nil || time.Since(start) != 0 {
			t.Errorf("Acquire has given %v after %v", err, time.Since(start))
		}
	})
}
