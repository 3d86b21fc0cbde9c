//go:build sim

package cache_test

import (
	"errors"
	"testing"

	"github.com/casement/casement/internal/shm"
	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/cache"
)

// A Store that stops between two tallies sees the keys that came meanwhile, and not that they went.
func TestSimStoppedStoreDoesNotGrowTheIndex(t *testing.T) {
	want, steps := bytesAfterStops(t, -1)
	for step := range steps {
		if got, _ := bytesAfterStops(t, step); got != want {
			t.Errorf("after stops at step %d an empty cache has %d bytes, and otherwise %d", step, got, want)
		}
	}
}

// bytesAfterStops stops some Stores at a step, while other keys come and go one at a time. It returns
// the size of the cache once it is empty again, and how many steps the longest Store took.
func bytesAfterStops(t *testing.T, stopAt int) (bytes int64, mostSteps int) {
	const stores, visitors = 12, 60
	s := env.Must(segment.Anonymous(4 * env.MiB))
	defer s.Close()
	open := func() *cache.Cache[int, int] { return env.Must(cache.Open[int, int](s, "cache", env.MiB)) }
	storer, stopped, deleter := open(), open(), open() // a sum reads the newest guard first
	env.OK(t, stopped.Store(0, 0, 0))
	for range stores {
		env.OK(t, stopped.Delete(0))
		steps := 0
		shm.Hook = func(shm.Op, *uint64) {
			if steps == stopAt {
				shm.Hook = nil
				for range visitors {
					env.Check(errors.Join(storer.Store(1, 0, 0), deleter.Delete(1)))
				}
			}
			steps++
		}
		err := stopped.Store(0, 0, 0)
		shm.Hook = nil
		env.OK(t, err)
		mostSteps = max(mostSteps, steps)
	}
	env.OK(t, stopped.Clear())
	return env.Must(stopped.Stats()).Bytes, mostSteps
}

// A walk that searched for each key again would take more steps than there are keys.
func TestSimWalksSearchOnceForEachLeaf(t *testing.T) {
	const keys = 2000
	s := env.Must(segment.Anonymous(4 * env.MiB))
	defer s.Close()
	c := env.Must(cache.Open[int, int](s, "cache", 2*env.MiB))
	for k := range keys {
		env.OK(t, c.Store(k, k, 0))
	}
	for name, walk := range map[string]func() error{
		"Range":      func() error { return c.Range(func(int, int) bool { return true }) },
		"DeleteFunc": func() error { return c.DeleteFunc(func(int) bool { return false }) },
	} {
		steps := 0
		shm.Hook = func(shm.Op, *uint64) { steps++ }
		err := walk()
		shm.Hook = nil
		env.OK(t, err)
		if steps > keys {
			t.Errorf("%s has taken %d steps for %d keys", name, steps, keys)
		}
	}
}
