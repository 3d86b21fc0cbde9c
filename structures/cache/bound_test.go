package cache_test

import (
	"bytes"
	"math/rand/v2"
	"testing"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/cache"
)

var zeroes = make([]byte, 200_000)

// shiftSizes stores twice so many bytes in each of several sizes, and uses half of the keys again.
// From the second size on it calls check after each store.
func shiftSizes(t *testing.T, c *blobs, bytes int, check func(cache.Stats)) {
	random, k := rand.New(rand.NewPCG(1, 1)), 0
	for phase, sizes := range [][2]int{{1000, 1000}, {200_000, 200_000}, {100, 100}, {3000, 3000}, {100, 200_000}, {20_000, 20_000}} {
		for stored := 0; stored < 2*bytes; k++ {
			size := sizes[0] + random.IntN(sizes[1]-sizes[0]+1)>>random.IntN(10)
			env.OK(t, c.Store(k, zeroes[:size], 0))
			if k%2 == 0 {
				env.Equal(t, "the key just stored is there", has(c, k), true)
			}
			if phase > 0 {
				check(env.Must(c.Stats()))
			}
			stored += size + 60
		}
	}
}

func TestItNearlyFillsItsBoundWhileSizesShift(t *testing.T) {
	const maxBytes = 6 * env.MiB
	s := testseg.New(t, 64*env.MiB)
	shiftSizes(t, open(s, maxBytes), maxBytes, func(stats cache.Stats) {
		if stats.Bytes > maxBytes || stats.Bytes < maxBytes-2*int64(len(zeroes)) {
			t.Fatalf("%+v", stats)
		}
	})
	if used := testseg.Rest(t, s).Used; used > maxBytes {
		t.Errorf("the segment has %d bytes in use", used)
	}
}

func TestItNearlyFillsASmallerSegmentWhileSizesShift(t *testing.T) {
	env.SkipUnderRace(t)
	const ceiling = 6 * env.MiB
	s := testseg.New(t, ceiling)
	var sum, samples int64
	shiftSizes(t, open(s, env.GiB), ceiling, func(stats cache.Stats) {
		if stats.Bytes < ceiling/2 {
			t.Fatalf("%+v", stats)
		}
		sum, samples = sum+stats.Bytes, samples+1
	})
	if mean := sum / samples; mean < ceiling*8/10 {
		t.Errorf("it had %d bytes on average", mean)
	}
	testseg.Rest(t, s)
}

func TestHundredsOfWritersKeepToTheBound(t *testing.T) {
	const maxBytes, goroutines = 2 * env.MiB, 200
	for name, ceiling := range map[string]int64{"roomy": 64 * env.MiB, "full": maxBytes} {
		t.Run(name, func(t *testing.T) {
			s := testseg.New(t, ceiling)
			caches := [...]*blobs{open(s, maxBytes), open(testseg.Attach(t, s), maxBytes)}
			env.OK(t, env.Together(goroutines, func(i int) error {
				for range env.Scale(200, 40) {
					k := rand.N(10_000)
					value, found, err := caches[i%2].Load(k)
					env.Require(err == nil && (!found || bytes.Equal(value, env.Pattern(uint64(k), k%2000))), "key %d: %v", k, err)
					env.Check(caches[i%2].Store(k, env.Pattern(uint64(k), k%2000), 0))
				}
				return nil
			})())
			if stats := env.Must(caches[0].Stats()); stats.Bytes > maxBytes || stats.Bytes < maxBytes/2 {
				t.Errorf("%+v", stats)
			}
			testseg.Rest(t, s)
		})
	}
}

// Most of these handles are dormant at any time, and share the guards of the rest.
func TestHundredsOfHandlesKeepToTheBound(t *testing.T) {
	const maxBytes = 8 * env.MiB
	s := testseg.New(t, 32*env.MiB)
	var handles [600]*blobs
	for i := range handles {
		handles[i] = open(s, maxBytes)
	}
	useAll(handles[0], 0, maxBytes/1000, 1000)
	for k := range 4 * len(handles) {
		c := handles[k%len(handles)]
		env.OK(t, c.Store(-1-k, zeroes[:1000], 0))
		if stats := env.Must(c.Stats()); stats.Bytes > maxBytes {
			t.Fatalf("after %d stores: %+v", k, stats)
		}
	}
}

func TestStoreFailsOnlyWithNothingLeftToEvict(t *testing.T) {
	s := testseg.New(t, 2*env.MiB)
	c := open(s, env.GiB)
	const entries = 240 // enough that some of their pages adjoin, wherever the hash's seed puts the leaves
	for k := range entries {
		env.OK(t, c.Store(k, zeroes[:1000], 0))
	}
	env.Is(t, c.Store(0, make([]byte, 3*env.MiB), 0), segment.ErrNoSpace, "never fit")
	env.Equal(t, "Len after what can never fit", env.Must(c.Len()), entries-1)

	free := testseg.Fill(t, s)
	env.OK(t, c.Store(entries, zeroes[:30_000], 0))
	env.Equal(t, "some entries are left", env.Must(c.Len()) > 10, true)
	large := make([]byte, 600_000)
	env.Is(t, c.Store(entries, large, 0), segment.ErrNoSpace, `cache "c"`)
	env.Equal(t, "Len", env.Must(c.Len()), 0)
	free()
	env.OK(t, c.Store(entries, large, 0))
}

// use is what a caller of a cache does, and reports whether it was a hit.
func use(c *blobs, k, size int) bool {
	if has(c, k) {
		return true
	}
	env.Check(c.Store(k, zeroes[:size], 0))
	return false
}

func useAll(c *blobs, first, n, size int) (hits int) {
	for k := range n {
		if use(c, first+k, size) {
			hits++
		}
	}
	return hits
}

func TestAScanLeavesTheKeysInUse(t *testing.T) {
	const maxBytes, hot = 2 * env.MiB, 8000 // of about 12,000 entries
	for _, size := range []int{100, 50_000} {
		c := open(testseg.New(t, 16*env.MiB), maxBytes)
		useAll(c, 0, hot, 100)
		useAll(c, 0, hot, 100)
		useAll(c, hot, 5*maxBytes/(size+60), size)
		if kept := useAll(c, 0, hot, 100); kept < hot*98/100 {
			t.Errorf("a scan of %d-byte values has left %d of %d keys", size, kept, hot)
		}
	}
}

// LRU would hit nothing.
func TestALoopLongerThanTheCacheStillHits(t *testing.T) {
	const maxBytes, size, keys = env.MiB, 3900, 1000 // of which a quarter fit
	c := open(testseg.New(t, 16*env.MiB), maxBytes)
	useAll(c, 0, keys, size)
	if hits := useAll(c, 0, keys, size); hits < keys/6 {
		t.Errorf("%d of %d hit", hits, keys)
	}
}

// The new keys are used again only after their probation, so it takes the ghosts to let them in.
func TestNewKeysInUseReplaceOldOnes(t *testing.T) {
	const maxBytes, old, hot = 2 * env.MiB, 12_000, 6000
	c := open(testseg.New(t, 16*env.MiB), maxBytes)
	for range 4 {
		useAll(c, 0, old, 100)
	}
	for range 6 {
		useAll(c, old, hot, 100)
	}
	if hits := useAll(c, old, hot, 100); hits < hot*9/10 {
		t.Errorf("%d of %d hit", hits, hot)
	}
}

func TestTrimMovesEntriesWithTheirExpiry(t *testing.T) {
	const entries = 10_000
	s := testseg.New(t, 16*env.MiB)
	c := open(s, 8*env.MiB)
	for k := range entries {
		env.OK(t, c.Store(k, env.Pattern(uint64(k), 400), 1<<50))
	}
	for k := range entries {
		if k%10 != 0 {
			env.OK(t, c.Delete(k))
		}
	}
	before, committed := env.Must(c.Stats()), testseg.Committed(s)
	env.OK(t, s.Trim())
	after := env.Must(c.Stats())
	env.Equal(t, "its history has shrunk", after.Bytes < before.Bytes, true)
	after.Bytes = before.Bytes
	env.Equal(t, "the other Stats", after, before)
	if now := testseg.Committed(s); now > committed/3 {
		t.Errorf("%d of %d bytes are still committed", now, committed)
	}
	env.OK(t, c.Range(func(k int, v []byte) bool {
		env.Equal(t, "it is whole, and expires", bytes.Equal(v, env.Pattern(uint64(k), 400)) && left(c, k) > 1<<49, true)
		return true
	}))
	env.Equal(t, "Len", testseg.Rest(t, s).Objects[0].Len, entries/10)
}
