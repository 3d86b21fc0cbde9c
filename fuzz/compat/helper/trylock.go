//go:build !firstrelease

package main

import (
	"context"
	"sync/atomic"

	"github.com/casement/casement/sync"
)

// Every other lock begins with a TryLock.
func init() {
	var calls atomic.Uint64
	lock = func(ctx context.Context, m *sync.Mutex) (bool, error) {
		if calls.Add(1)%2 == 0 {
			locked, ownerDied, err := m.TryLock(seg)
			if locked || err != nil {
				return ownerDied, err
			}
		}
		return m.Lock(ctx, seg)
	}
}
