package cache_test

import (
	"math/rand/v2"
	"testing"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/offptr"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/hashmap"
	"github.com/casement/casement/structures/topic"
)

// bytesEvictedBy returns how many bytes of other entries a Store has cost.
func bytesEvictedBy(c *blobs, k int, value []byte) (evicted int64, err error) {
	before := env.Must(c.Stats()).Bytes
	err = c.Store(k, value, 0)
	if err == nil {
		before += int64(len(value))
	}
	return before - env.Must(c.Stats()).Bytes, err
}

func TestALargeValueEvictsThreeTimesItsSizeAtMost(t *testing.T) {
	const maxBytes = 32 * env.MiB
	for name, neighbour := range map[string]func(*segment.Segment) (step func(int) error){
		"beside a topic": func(s *segment.Segment) func(int) error {
			events := env.Must(topic.Open[[]byte](s, "events", topic.WithRetention(maxBytes/8)))
			return func(int) error { return events.Publish(zeroes[:5000]) }
		},
		"beside a map": func(s *segment.Segment) func(int) error {
			m := env.Must(hashmap.Open[int, []byte](s, "m"))
			return func(k int) error { return m.Store(k*7919%2000, zeroes[:k%1000*3]) }
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := testseg.New(t, maxBytes*14/10)
			c, step := open(s, maxBytes), neighbour(s)
			random, large, k := rand.New(rand.NewPCG(1, 1)), make([]byte, maxBytes/9), 0
			for range env.Scale(12, 3) {
				for range 2 * maxBytes / 100_000 {
					k++
					use(c, k, random.IntN(100_000))
					has(c, k)
					env.OK(t, step(k))
				}
				for range 3 {
					k++
					evicted, err := bytesEvictedBy(c, k, large)
					if err != nil || evicted > 3*int64(len(large)) || !has(c, k) {
						t.Fatalf("a value of %d bytes has evicted %d: %v", len(large), evicted, err)
					}
				}
			}
			testseg.Rest(t, s)
		})
	}
}

// leaveOnlyShortRows puts a block that cannot move in every 25th page. It takes all the pages first,
// since otherwise the blocks would land in whichever low pages a tick had just freed.
func leaveOnlyShortRows(t *testing.T, s *segment.Segment) {
	var pages []offptr.Slice[byte]
	for {
		page, err := offptr.MakeSlice[byte](s, 10_000)
		if err != nil {
			env.Is(t, err, segment.ErrNoSpace)
			break
		}
		pages = append(pages, page)
	}
	for i, page := range pages {
		if i%25 != 0 {
			env.OK(t, offptr.FreeSlice(s, page))
		}
	}
}

func TestAValueThatNoRowOfPagesCanHoldSparesTheCache(t *testing.T) {
	const ceiling, size = 16 * env.MiB, env.MiB
	s := testseg.New(t, ceiling)
	c := open(s, ceiling)
	leaveOnlyShortRows(t, s)
	for k := 0; env.Must(c.Stats()).Evictions == 0; k++ {
		use(c, k, 10_000)
	}
	evicted, err := bytesEvictedBy(c, -1, make([]byte, size))
	env.Is(t, err, segment.ErrNoSpace, "in a row")
	if evicted > 3*size {
		t.Errorf("it has evicted %d bytes", evicted)
	}
}

// The entries that make way lie in every page, so no page comes free for the new size by itself.
func TestAShiftOfSizesCostsEachStoreFewEvictions(t *testing.T) {
	env.SkipUnderRace(t)
	maxBytes := int64(env.Scale(32, 16)) * env.MiB
	s := testseg.New(t, maxBytes)
	c := open(s, maxBytes)
	for k := 0; k%100 != 0 || env.Must(c.Stats()).Evictions == 0; k++ {
		env.OK(t, c.Store(k, zeroes[:8], 0))
	}
	for k := range int(maxBytes) / 3000 {
		evicted, err := bytesEvictedBy(c, -1-k, zeroes[:1000])
		if err != nil || evicted > 600*env.KiB || !has(c, -1-k) {
			t.Fatalf("store %d has evicted %d bytes: %v", k, evicted, err)
		}
	}
	if stats := env.Must(c.Stats()); stats.Bytes < maxBytes*7/10 {
		t.Errorf("%+v", stats)
	}
	testseg.Rest(t, s)
}
