//go:build !sim

package queue

import (
	"slices"
	"testing"
	"time"

	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/chunklog"
)

func TestHoldOffStandsUntilItLapsesOrAGreaterComes(t *testing.T) {
	var h holdOff
	small, large := demandOf(1<<20, 5), demandOf(2<<20, 1)
	for isInForce := false; !isInForce; {
		start := time.Now()
		for _, d := range []demand{small, large, small} {
			h.post(d, consumersHoldOff)
		}
		isInForce = h.inForce() == large
		if !isInForce && time.Since(start) < time.Second {
			t.Fatalf("the demand in force is %#x", h.inForce())
		}
	}
	for _, left := range []time.Duration{-time.Millisecond, time.Hour} {
		if h.until.Store(shm.Now().Add(left)); h.inForce() != 0 {
			t.Errorf("a hold-off that ends in %v is in force", left)
		}
	}
}

// postingTimes makes a look every tenth of a second, and returns those at which the posting began or ended.
func postingTimes(looks int, logAt func(look int) (front, end int)) (changes []int) {
	var s starvation
	start, isPosting := time.Unix(1, 0), false
	for look := range looks {
		front, end := logAt(look)
		if s.isStarving(start.Add(time.Duration(look)*100*time.Millisecond), chunklog.Sequence(front), chunklog.Sequence(end)) != isPosting {
			isPosting = !isPosting
			changes = append(changes, look)
		}
	}
	return changes
}

func TestWhenAWaitingPushPosts(t *testing.T) {
	for name, c := range map[string]struct {
		logAt func(look int) (front, end int)
		want  []int
	}{
		"nobody consumes":        {func(int) (int, int) { return 0, 9 }, nil},
		"a long backlog drains":  {func(i int) (int, int) { return i, 1000 }, []int{1}},
		"the consumers stall":    {func(i int) (int, int) { return min(i, 20), 99 }, []int{1, 31}},
		"the consumers are slow": {func(i int) (int, int) { return i / 15, 99 }, []int{15, 26, 66}},
		"draining does not help": {func(i int) (int, int) { return i, i }, []int{1, 12, 52, 73, 153, 194}},
	} {
		if got := postingTimes(200, c.logAt); !slices.Equal(got, c.want) {
			t.Errorf("%s: the posting changes at looks %v, not %v", name, got, c.want)
		}
	}
}
