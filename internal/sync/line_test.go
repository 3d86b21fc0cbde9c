//go:build !sim

package sync

import (
	"context"
	"runtime"
	"testing"
	"weak"
)

func TestLineKeepsNoHostAlive(t *testing.T) {
	type owningHost struct {
		plainHost
		queue *WaitQueue
	}
	h := new(owningHost)
	h.queue = NewWaitQueue(context.Background(), h, &h.count)
	gone := weak.Make(h)
	runtime.GC()
	if gone.Value() != nil {
		t.Error("a host that leads to its own line has not been collected")
	}
}
