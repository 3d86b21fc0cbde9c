package cache_test

import (
	"errors"
	"io/fs"
	"math"
	"net/netip"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/casement/casement/codec"
	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/cache"
	"github.com/casement/casement/structures/hashmap"
)

func TestMain(m *testing.M) { env.Main(m) }

type blobs = cache.Cache[int, []byte]

func open(s *segment.Segment, maxBytes int64, opts ...cache.Option) *blobs {
	return env.Must(cache.Open[int, []byte](s, "c", maxBytes, opts...))
}

func has[K comparable, V any](c *cache.Cache[K, V], k K) bool {
	_, ok, err := c.Load(k)
	env.Check(err)
	return ok
}

func left[K comparable, V any](c *cache.Cache[K, V], k K) (d time.Duration) {
	env.Must(c.Update(k, func(v V, left time.Duration, _ bool) (V, time.Duration, cache.Op) {
		d = left
		return v, 0, cache.Keep
	}))
	return d
}

func TestOpenChecksItsArguments(t *testing.T) {
	s := testseg.New(t, 2*env.MiB)
	for _, maxBytes := range []int64{math.MinInt64, 0, env.MiB - 1} {
		env.Is(t, env.Err(cache.Open[int, int](s, "c", maxBytes)), fs.ErrInvalid, `cache "c"`, "at least 1048576")
	}
	env.Is(t, env.Err(cache.Open[int, int](s, "c", env.MiB, cache.WithComputeTimeout(0))), fs.ErrInvalid, "timeout")
	env.Is(t, env.Err(cache.Open[*int, int](s, "c", env.MiB)), fs.ErrInvalid)
	env.Is(t, env.Err(cache.Lookup[int, int](s, "c")), fs.ErrNotExist)

	c := env.Must(cache.Open[int, int](s, "c", math.MaxInt64, nil))
	env.OK(t, c.Store(1, 2, math.MaxInt64))
	env.Equal(t, "found by Lookup", has(env.Must(cache.Lookup[int, int](s, "c")), 1), true)
	env.Must(cache.Open[int, int](s, "c", env.MiB))
	env.Equal(t, "the bound", testseg.Rest(t, s).Objects[0].Limit, math.MaxInt64)
	env.Is(t, env.Err(cache.Open[int, string](s, "c", env.MiB)), segment.ErrTypeMismatch, "value")
	env.Is(t, env.Err(hashmap.Open[int, int](s, "c")), segment.ErrTypeMismatch, "belongs to a cache")
	env.Is(t, cache.Remove(s, "c"), segment.ErrBusy)
}

func TestCallsOnAClosedHandleFail(t *testing.T) {
	c := open(testseg.New(t, 2*env.MiB), env.MiB)
	env.OK(t, c.Close())
	_, _, loadErr := c.Load(1)
	for _, err := range []error{
		loadErr, c.Store(1, nil, 0), c.Delete(1), c.Clear(), c.Range(nil), c.Close(), env.Err(c.Len()), env.Err(c.Stats()),
		env.Err(c.Update(1, nil)), env.Err(c.LoadOrCompute(t.Context(), 1, nil)),
	} {
		env.Is(t, err, segment.ErrClosed, `cache "c"`)
	}
}

func TestAnEntryThatIsTooLargeLeavesNoOldValue(t *testing.T) {
	c := env.Must(cache.Open[string, string](testseg.New(t, 4*env.MiB), "c", env.MiB))
	largest := strings.Repeat("x", env.MiB/8-len("k"))
	env.OK(t, errors.Join(c.Store("other", "", 0), c.Store("k", largest, 0)))
	err := c.Store("k", largest+"x", 0)
	env.Is(t, err, cache.ErrTooLarge, "131073", "131072")
	env.Is(t, err, segment.ErrNeverFits)
	env.Is(t, err, fs.ErrInvalid)
	env.Equal(t, "the old value is there", has(c, "k"), false)
	env.Is(t, c.Store(largest+"xx", "", 0), cache.ErrTooLarge)

	env.OK(t, c.Store("k", "old", 0))
	_, err = c.Update("k", func(string, time.Duration, bool) (string, time.Duration, cache.Op) {
		return largest + "x", 0, cache.Set
	})
	env.Is(t, err, cache.ErrTooLarge)
	env.Equal(t, "the old value is there", has(c, "k"), false)
	env.Equal(t, "the other is there", has(c, "other"), true)
}

func TestAValueLargerThanTheSegmentIsTooLargeToo(t *testing.T) {
	c := env.Must(cache.Open[int, []string](testseg.New(t, 2*env.MiB), "c", env.MiB))
	env.OK(t, c.Store(1, nil, 0))
	env.Is(t, c.Store(1, []string{strings.Repeat("x", 3*env.MiB)}, 0), cache.ErrTooLarge)
	env.Equal(t, "the old value is there", has(c, 1), false)
}

func TestValuesGoThroughACodec(t *testing.T) {
	s, asJSON := testseg.New(t, 2*env.MiB), cache.WithCodec(codec.JSON)
	anything := env.Must(cache.Open[netip.Addr, any](s, "c", env.MiB, asJSON))
	numbers, raw := env.Must(cache.Lookup[netip.Addr, int](s, "c", asJSON)), env.Must(cache.Lookup[netip.Addr, []byte](s, "c"))
	good, bad := netip.MustParseAddr("192.0.2.1"), netip.IPv6Loopback()
	env.OK(t, errors.Join(anything.Store(good, 7, 0), anything.Store(bad, "seven", 0)))
	env.Is(t, anything.Store(good, func() {}, 0), fs.ErrInvalid)
	env.Equal(t, "the raw bytes", string(env.Must(raw.LoadOrCompute(t.Context(), bad, nil))), `"seven"`)

	_, found, err := numbers.Load(bad)
	env.Equal(t, "found", found, false)
	seen := map[netip.Addr]int{}
	for _, err := range []error{
		err, env.Err(numbers.Update(bad, nil)), env.Err(numbers.LoadOrCompute(t.Context(), bad, nil)),
		numbers.Range(func(k netip.Addr, n int) bool { seen[k] = n; return true }),
	} {
		env.Is(t, err, codec.ErrDecode, `cache "c"`)
	}
	env.Same(t, "what Range saw", seen, map[netip.Addr]int{good: 7})
	env.OK(t, numbers.Delete(bad))
	env.Equal(t, "Len", testseg.Rest(t, s).Objects[0].Len, 1)
}

func TestBadKeysAndOpsChangeNothing(t *testing.T) {
	c := env.Must(cache.Open[float64, int](testseg.New(t, 2*env.MiB), "c", env.MiB))
	env.OK(t, c.Store(0, 1, 0))
	env.Is(t, c.Store(math.NaN(), 1, 0), fs.ErrInvalid, "NaN")
	env.Is(t, env.Err(c.LoadOrCompute(t.Context(), math.NaN(), nil)), fs.ErrInvalid, "NaN")
	_, err := c.Update(0, func(int, time.Duration, bool) (int, time.Duration, cache.Op) { return 0, -1, 7 })
	env.Is(t, err, fs.ErrInvalid, "7")
	env.Equal(t, "-0 is there", has(c, math.Copysign(0, -1)), true)
}

func TestUpdateKeepsAnExpiryExactly(t *testing.T) {
	c := env.Must(cache.Open[int, int](testseg.New(t, 2*env.MiB), "c", env.MiB))
	env.OK(t, c.Store(1, 0, time.Hour))
	latest := time.Now().Add(time.Hour + time.Millisecond).Round(0) // on the wall clock, whose steps Windows fills in
	for range 3 {
		env.Must(c.Update(1, func(n int, left time.Duration, _ bool) (int, time.Duration, cache.Op) {
			time.Sleep(2 * time.Millisecond)
			return n + 1, left, cache.Set
		}))
	}
	if most, got := time.Until(latest), left(c, 1); got > most || got < time.Minute {
		t.Errorf("%v are left, of at most %v", got, most)
	}
}

func TestUpdateIsAtomicAmongManyGoroutines(t *testing.T) {
	const goroutines, each = 300, 20
	s := testseg.New(t, 4*env.MiB)
	caches := [...]*cache.Cache[string, int]{
		env.Must(cache.Open[string, int](s, "c", env.MiB)), env.Must(cache.Lookup[string, int](testseg.Attach(t, s), "c")),
	}
	increment := func(n int, left time.Duration, _ bool) (int, time.Duration, cache.Op) { return n + 1, left, cache.Set }
	env.OK(t, env.Together(goroutines, func(i int) (err error) {
		for n := range each {
			err = errors.Join(err, env.Err(caches[i%2].Update("count", increment)), caches[i%2].Store(strconv.Itoa(i*each+n), 0, 0))
		}
		return err
	})())
	n, _, err := caches[0].Load("count")
	env.OK(t, err)
	env.Equal(t, "the count", n, goroutines*each)
}

func TestExpiredEntriesGiveUpTheirMemoryUnasked(t *testing.T) {
	const entries = 20_000
	s := testseg.New(t, 64*env.MiB)
	c, watcher := open(s, 32*env.MiB), testseg.Attach(t, s)
	for k := range entries {
		env.OK(t, c.Store(k, make([]byte, 500), [...]time.Duration{0, time.Hour, 20 * time.Millisecond, 100 * time.Millisecond}[k%4]))
	}
	const mostBytes = entries/2*640 + env.MiB // a leaf may keep the key of a deleted entry
	env.Eventually(t, "half of the entries are freed", func() bool {
		return env.Must(c.Stats()).Expirations == entries/2 && env.Must(watcher.Stats()).Used < mostBytes
	})
	env.Equal(t, "the estimate", env.Must(watcher.QuickStats()).Objects[0].Len, entries/2)
	stats := env.Must(c.Stats())
	env.Equal(t, "Stats", stats, cache.Stats{Entries: entries / 2, Bytes: stats.Bytes, Expirations: entries / 2})
	env.Equal(t, "Len", env.Must(c.Len()), entries/2)
}

func TestExpiredEntriesAreFreedAfterManyHandlesHaveClosed(t *testing.T) {
	s := testseg.New(t, 4*env.MiB)
	first := open(s, env.MiB)
	var others []*blobs
	for range 200 { // which makes the first give up its guard
		others = append(others, open(s, env.MiB))
	}
	env.OK(t, others[0].Store(1, nil, 200*time.Millisecond))
	for _, c := range others {
		env.OK(t, c.Close())
	}
	env.Eventually(t, "the entry is freed", func() bool { return env.Must(s.QuickStats()).Objects[0].Len == 0 })
	env.OK(t, first.Close())
}

func TestExpiredEntriesGoBeforeOthers(t *testing.T) {
	c, value := open(testseg.New(t, 4*env.MiB), env.MiB), make([]byte, 900)
	for k := range 450 {
		env.OK(t, errors.Join(c.Store(k, value, 0), c.Store(-1-k, value, time.Nanosecond)))
	}
	for k := 450; k < 900; k++ {
		env.OK(t, c.Store(k, value, 0))
	}
	env.Equal(t, "Evictions", env.Must(c.Stats()).Evictions, 0)
}

func TestStatsCountForAllAttachments(t *testing.T) {
	s := testseg.New(t, 4*env.MiB)
	other := testseg.Attach(t, s)
	first, second := open(s, env.MiB), open(other, env.MiB)
	const stores = 2000
	for k := range stores {
		env.OK(t, second.Store(k, make([]byte, 900), 0))
	}
	_, _, _ = has(first, stores-1), has(second, stores-1), has(second, -1)
	env.OK(t, other.Close())
	entries, object := int64(env.Must(first.Len())), testseg.Rest(t, s).Objects[0]
	stats := env.Must(first.Stats())
	env.Equal(t, "Stats", stats, cache.Stats{Entries: entries, Bytes: stats.Bytes, Hits: 2, Misses: 1, Evictions: stores - entries})
	// Only the object's figure counts guards. Each attachment has one, and another if a call has overlapped its tick.
	const guardSize = 256
	if rest := object.Bytes - stats.Bytes; rest%guardSize != 0 || rest < 2*guardSize || rest > 4*guardSize {
		t.Errorf("the cache counts %d bytes, and its object %d", stats.Bytes, object.Bytes)
	}
}

func TestCallbacksMayUseTheCacheInAFullSegment(t *testing.T) {
	s := testseg.New(t, env.MiB)
	c := open(s, env.MiB)
	for k := range 100 {
		env.OK(t, c.Store(k, nil, 0))
	}
	testseg.Fill(t, s)
	var nest func(depth int)
	nest = func(depth int) {
		env.OK(t, c.Range(func(k int, _ []byte) bool {
			env.Must(c.Update(k, func([]byte, time.Duration, bool) ([]byte, time.Duration, cache.Op) {
				if depth > 0 && env.Must(c.Len()) > 0 {
					nest(depth - 1)
				}
				return nil, 0, cache.Keep
			}))
			return false
		}))
	}
	nest(10)
	env.OK(t, c.Clear())
	env.Equal(t, "Len", env.Must(c.Len()), 0)
}
