//go:build !sim

package crash_test

import (
	"context"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/cache"
)

const (
	churnedBytes = 4 * env.MiB
	largestValue = 200_000
)

func openChurned(s *segment.Segment, opts ...cache.Option) *cache.Cache[uint64, []byte] {
	return env.Must(cache.Open[uint64, []byte](s, "cache", churnedBytes, opts...))
}

var cacheWriter = env.NewRole("cache-writer", func(args []string) {
	c, value := openChurned(testseg.Inherited(0)), make([]byte, env.Must(strconv.Atoi(args[0])))
	for range 2 {
		go func() {
			for {
				env.Check(c.Store(rand.N[uint64](100_000), value, 0))
			}
		}()
	}
	env.Say("writing")
	env.Await()
})

// A tally that deaths put out would fail Check, or leave the cache too full or too empty.
func TestCacheKeepsToItsBoundThroughKills(t *testing.T) {
	s := testseg.New(t, 64*env.MiB)
	c := openChurned(s)
	for k := range uint64(2 * churnedBytes / 1000) {
		env.OK(t, c.Store(k, make([]byte, 1000), 0))
	}
	for round := range max(*soakKills/2, env.Scale(30, 6)) {
		size := strconv.Itoa([...]int{100, largestValue, 3000, 100, 20_000}[round%5])
		writers := [...]*env.Child{cacheWriter.Start(t, s, size), cacheWriter.Start(t, s, size)}
		for _, w := range writers {
			w.Expect("writing")
			time.Sleep(rand.N(3 * time.Millisecond))
			w.Kill()
		}
		used, stats := testseg.Rest(t, s).Used, env.Must(c.Stats())
		env.Equal(t, "Entries", stats.Entries, int64(env.Must(c.Len())))
		if used > churnedBytes || stats.Bytes < churnedBytes/2 {
			t.Fatalf("round %d has left %d bytes in use, and %+v", round, used, stats)
		}
	}
	for k := range uint64(churnedBytes / 1000) {
		env.OK(t, c.Store(1<<32+k, make([]byte, 1000), 0))
	}
	if used := testseg.Rest(t, s).Used; used > churnedBytes || used < churnedBytes*9/10 {
		t.Errorf("at the end %d bytes are in use", used)
	}
}

var cacheComputer = env.NewRole("cache-computer", func(args []string) {
	c := openChurned(testseg.Inherited(0), cache.WithComputeTimeout(env.Must(time.ParseDuration(args[0]))))
	env.Say(string(env.Must(c.LoadOrCompute(context.Background(), 1, func(context.Context) ([]byte, time.Duration, error) {
		env.Say("computing")
		env.Await()
		return []byte("child"), 0, nil
	}))))
})

func TestAnotherComputesAfterAKillOrAStop(t *testing.T) {
	compute := func(t *testing.T, c *cache.Cache[uint64, []byte]) func() error {
		return env.Go(func() error {
			v, err := c.LoadOrCompute(t.Context(), 1, func(context.Context) ([]byte, time.Duration, error) { return []byte("parent"), 0, nil })
			env.Require(err != nil || string(v) == "parent", "it gave %q", v)
			return err
		})
	}
	t.Run("killed", func(t *testing.T) {
		s := testseg.New(t, env.MiB)
		child := cacheComputer.Start(t, s, "1h").Expect("computing")
		wait := compute(t, openChurned(s))
		env.AwaitSleepers(t, 1)
		child.Kill()
		env.OK(t, wait())
	})
	t.Run("stopped", func(t *testing.T) {
		s := testseg.New(t, env.MiB)
		child, c := cacheComputer.Start(t, s, "100ms").Expect("computing"), openChurned(s)
		child.Stop()
		env.OK(t, compute(t, c)())
		child.Continue()
		child.Resume()
		child.Expect("child").Wait()
		env.OK(t, compute(t, c)())
	})
}
