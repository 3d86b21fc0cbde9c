//go:build !sim

package sync

import (
	"errors"
	"testing"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/segment"
	"github.com/casement/casement/internal/shm"
)

// A Release and a Close that miss each other leave the context idle in a closed pool.
func TestClosedPoolLendsNoIdleContext(t *testing.T) {
	var p Pool[int]
	p.Init(new(segment.Gate), new(Call[int]), nil, func([]*Call[int]) {})
	c := p.TryAcquire()
	p.closed.Store(true)
	p.drain()
	shm.StoreRelease(&c.state, idle) // Release's store, which arrives after its load
	if p.TryAcquire() != nil {
		t.Fatal("TryAcquire lent a context after Close")
	}
	if _, err := p.Acquire(); !errors.Is(err, fault.ErrClosed) {
		t.Fatalf("Acquire after Close: %v", err)
	}
}
