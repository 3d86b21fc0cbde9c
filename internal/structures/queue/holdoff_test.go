//go:build !sim

package queue

import (
	"slices"
	"testing"
	"time"

	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/structures/chunklog"
)

func TestHoldOffOutranksShorterMessagesUntilItLapses(t *testing.T) {
	const size = 2 << 20
	for isInForce := false; !isInForce; {
		now := shm.Now()
		fresh := makeHoldOff(size, now.Add(consumersHoldOff))
		isInForce = fresh.outranks(size / 2)
		if !isInForce && shm.Now().Sub(now) < time.Second {
			t.Fatal("a fresh hold-off does not outrank a shorter message")
		}
		if fresh.outranks(size) {
			t.Error("a hold-off outranks its own message")
		}
		if makeHoldOff(size, now.Add(-time.Millisecond)).outranks(0) || makeHoldOff(size, now.Add(time.Hour)).outranks(0) {
			t.Error("a hold-off that is old, or from the future, is in force")
		}
	}
}

// postingTimes makes a look every tenth of a second, and returns those at which the posting began or ended.
func postingTimes(looks int, logAt func(look uint64) progress) (changes []int) {
	var s starvation
	start, isPosting := time.Unix(1, 0), false
	for look := range looks {
		now := start.Add(time.Duration(look) * 100 * time.Millisecond)
		if s.isStarving(now, logAt(uint64(look))) != isPosting {
			isPosting = !isPosting
			changes = append(changes, look)
		}
	}
	return changes
}

func TestWhenAWaitingPushPosts(t *testing.T) {
	for name, c := range map[string]struct {
		logAt func(look uint64) progress
		want  []int
	}{
		"nobody consumes":       {func(uint64) progress { return progress{0, 1, 9} }, nil},
		"a long backlog drains": {func(i uint64) progress { return progress{chunklog.Sequence(i), i, 1000} }, []int{1}},
		"the consumers stall":   {func(i uint64) progress { return progress{chunklog.Sequence(min(i, 20)), 1, 9} }, []int{1, 30}},
		"draining does not help": {
			func(i uint64) progress { return progress{chunklog.Sequence(i), i, i} }, []int{1, 11, 51, 71, 151, 191},
		},
	} {
		if got := postingTimes(200, c.logAt); !slices.Equal(got, c.want) {
			t.Errorf("%s: the posting changes at looks %v, not %v", name, got, c.want)
		}
	}
}
