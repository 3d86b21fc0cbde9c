//go:build !sim

package damage_test

import (
	"context"
	"time"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/structures/cache"
)

type blobs = cache.Cache[int, []byte]

const claimedKey = -1

// fillCache stores entries that are used or not and that expire or not, and holds a claim until end is called.
func fillCache(c *blobs) (end func()) {
	for k := range 24 {
		env.Check(c.Store(k, []byte{byte(k)}, [...]time.Duration{0, time.Hour, time.Millisecond}[k%3]))
		_, _, err := c.Load(k / 2 * 3)
		env.Check(err)
	}
	claimed, ended := make(chan struct{}), make(chan struct{})
	wait := env.Go(func() error {
		return env.Err(c.LoadOrCompute(context.Background(), claimedKey, func(context.Context) ([]byte, time.Duration, error) {
			close(claimed)
			<-ended
			return nil, 0, nil
		}))
	})
	<-claimed
	return func() {
		close(ended)
		env.Check(wait())
	}
}

func readCache(c *blobs) {
	if c == nil {
		return
	}
	_, _ = c.Len()
	_, _ = c.Stats()
	n := 0
	_ = c.Range(func(k int, _ []byte) bool {
		n++
		env.Require(n < endless, "a range never ends")
		_, _, _ = c.Load(k)
		return true
	})
}

var largeValue = make([]byte, 120_000)

// writeCache stores enough for the ring and then the hand to evict.
func writeCache(c *blobs) {
	if c == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), briefly)
	defer cancel()
	_, _ = c.LoadOrCompute(ctx, claimedKey, func(context.Context) ([]byte, time.Duration, error) { return nil, time.Hour, nil })
	for k := range 10 {
		_, _ = c.Update(k, func(old []byte, left time.Duration, _ bool) ([]byte, time.Duration, cache.Op) {
			return old, left, cache.Set
		})
		_, _ = c.Delete(10+k), c.Store(100+k, largeValue, time.Duration(k%4))
		_ = c.Store(100+k, largeValue, 0)
	}
	_ = c.SetMaxBytes(env.MiB)
	n := 0
	_ = c.DeleteFunc(func(k int) bool {
		n++
		env.Require(n < endless, "DeleteFunc never ends")
		return k%2 != 0
	})
}
