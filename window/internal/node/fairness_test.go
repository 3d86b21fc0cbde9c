//go:build !sim

package node

import (
	"testing"
	"time"

	env "github.com/casement/casement/internal/testing/testenv"
)

func TestStarvingWaiterSetsAHintAndClearsIt(t *testing.T) {
	all, ctx := allocate(t, 0, 0), env.Context(t)
	hog, waiter, hint := all[0], all[1], &all[0].controls[0].starving
	env.Must(hog.Lock(ctx, ctx, 0, Hold{}))
	locked := env.Go(func() error { return env.Err(waiter.Lock(ctx, ctx, 0, Hold{Shared: true})) })
	env.Eventually(t, "it starves", func() bool { return hint.Load() != 0 })
	env.OK(t, hog.Unlock(0, Hold{}))
	env.OK(t, locked())
	env.Equal(t, "the hint", hint.Load(), 0)
}

func TestNewcomerDefersToAHintButNotForEver(t *testing.T) {
	r, ctx := allocate(t, 0)[0], env.Context(t)
	r.controls[0].starving.Store(1) // as a dead waiter leaves it
	before := time.Now()
	env.Must(r.Lock(ctx, ctx, 0, Hold{}))
	env.Equal(t, "it has deferred", time.Since(before) >= starvationTime, true)
	env.Equal(t, "the hint", r.controls[0].starving.Load(), 0)
}
