//go:build !sim

package sync

import (
	"context"
	"runtime"
	"testing"
	"weak"

	env "github.com/casement/casement/internal/testing/testenv"
)

func TestLineKeepsNoHostAlive(t *testing.T) {
	type owningHost struct {
		plainHost
		queue *WaitQueue
	}
	h := new(owningHost)
	h.queue = NewWaitQueue(context.Background(), h, &h.count)
	gone := weak.Make(h)
	env.Eventually(t, "a host that leads to its own line is collected", func() bool {
		runtime.GC() // one is not enough if the cleanup of an earlier line at that address looks meanwhile
		return gone.Value() == nil
	})
}
