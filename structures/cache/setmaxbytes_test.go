package cache_test

import (
	"fmt"
	"io/fs"
	"log/slog"
	"math"
	"strings"
	"testing"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/cache"
)

func requireNearlyFull(t *testing.T, c *blobs, maxBytes int64) {
	t.Helper()
	if stats := env.Must(c.Stats()); stats.Bytes > maxBytes || stats.Bytes < maxBytes*8/10 {
		t.Fatalf("with a bound of %d: %+v", maxBytes, stats)
	}
}

func TestSetMaxBytesRefusesTooSmallABound(t *testing.T) {
	s := testseg.New(t, 4*env.MiB)
	c := open(s, 2*env.MiB)
	for _, maxBytes := range []int64{math.MinInt64, 0, env.MiB - 1} {
		env.Is(t, c.SetMaxBytes(maxBytes), fs.ErrInvalid, `cache "c"`, "at least 1048576")
	}
	env.Equal(t, "the bound", testseg.Rest(t, s).Objects[0].Limit, 2*env.MiB)
	env.OK(t, c.Close())
	env.Is(t, c.SetMaxBytes(env.MiB), segment.ErrClosed)
}

var boundSetter = env.NewRole("bound-setter", func([]string) {
	env.Check(env.Must(cache.Lookup[int, []byte](testseg.Inherited(0), "c")).SetMaxBytes(env.MiB))
	env.Say("set")
	env.Await()
})

func TestOthersFollowANewBound(t *testing.T) {
	s := testseg.New(t, 32*env.MiB)
	c, other := open(s, 2*env.MiB), open(testseg.Attach(t, s), 2*env.MiB)
	env.Is(t, c.Store(0, make([]byte, env.MiB/2), 0), cache.ErrTooLarge)

	env.OK(t, other.SetMaxBytes(8*env.MiB))
	env.OK(t, c.Store(0, make([]byte, env.MiB/2), 0))
	env.OK(t, c.Delete(0)) // evicting it later would leave the small cache half empty
	useAll(c, 1, 10_000, 1000)
	requireNearlyFull(t, c, 8*env.MiB)

	boundSetter.Command(t, []env.Shared{s}).Start().Expect("set")
	for k := range 2000 { // the first would be within the allowance that the old bound gave
		requireNearlyFull(t, c, env.MiB)
		env.OK(t, c.Store(-1-k, zeroes[:1000], 0))
	}
	env.Is(t, c.Store(0, zeroes, 0), cache.ErrTooLarge)
	env.Equal(t, "the bound", testseg.Rest(t, s).Objects[0].Limit, env.MiB)
}

func TestOpenRaisesTheBoundAndLogsALowerOne(t *testing.T) {
	var logged strings.Builder
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.NewTextHandler(&logged, nil)))
	s := testseg.New(t, 32*env.MiB)
	c, other := open(s, 2*env.MiB), testseg.Attach(t, s)
	useAll(c, 0, 3000, 1000)

	open(other, 8*env.MiB)
	open(other, 8*env.MiB)
	env.Must(cache.Lookup[int, []byte](other, "c"))
	env.Is(t, env.Err(cache.Open[int, int](other, "c", 16*env.MiB)), segment.ErrTypeMismatch)
	env.Equal(t, "the log", logged.String(), "")
	useAll(c, 3000, 10_000, 1000)
	requireNearlyFull(t, c, 8*env.MiB)

	open(other, env.MiB)
	env.Equal(t, "the log names both bounds", strings.Contains(logged.String(), "cache=c bound=8388608 asked=1048576"), true)
	env.Equal(t, "MaxBytes", testseg.Rest(t, s).Objects[0].MaxBytes, 8*env.MiB)
	useAll(c, 0, 1000, 1000)
	requireNearlyFull(t, c, 8*env.MiB)
}

// The cells and the history of the large cache alone are more than the new bound.
func TestAMuchLowerBoundLeavesAWorkingCache(t *testing.T) {
	for size, maxBytes := range map[int]int{1000: env.Scale(256, 32) * env.MiB, 8: env.Scale(12, 3) * env.MiB} {
		t.Run(fmt.Sprint(size, " bytes"), func(t *testing.T) {
			s := testseg.New(t, 512*env.MiB)
			c, fresh := open(s, int64(maxBytes)), open(testseg.New(t, 8*env.MiB), env.MiB)
			useAll(c, 0, maxBytes/(size+40), size)
			useAll(fresh, 0, env.MiB/size/4+1000, size)
			fits := env.Must(fresh.Len())

			env.OK(t, c.SetMaxBytes(env.MiB))
			requireNearlyFull(t, c, env.MiB)
			if n := env.Must(c.Len()); n < fits/2 {
				t.Errorf("%d entries are left, where a new cache has %d", n, fits)
			}
			hot := fits / 2
			for range 6 {
				useAll(c, -hot, hot, size)
			}
			if hits := useAll(c, -hot, hot, size); hits < hot*9/10 {
				t.Errorf("%d of %d hit", hits, hot)
			}
			if used := testseg.Rest(t, s).Used; used > env.MiB {
				t.Errorf("the segment has %d bytes in use", used)
			}
		})
	}
}

func TestTheBoundChangesBesideWriters(t *testing.T) {
	s := testseg.New(t, 32*env.MiB)
	caches := [...]*blobs{open(s, 8*env.MiB), open(testseg.Attach(t, s), 8*env.MiB)}
	env.OK(t, env.Together(8, func(i int) (err error) {
		for k := 0; k < env.Scale(8000, 1000) && err == nil; k++ {
			err = caches[i%2].Store(k*8+i, zeroes[:k%1000], 0)
			if i == 0 && k%500 == 499 && err == nil {
				err = caches[0].SetMaxBytes([...]int64{4 * env.MiB, env.MiB}[k/500%2])
			}
		}
		return err
	})())
	requireNearlyFull(t, caches[0], env.MiB)
	testseg.Rest(t, s)
}
