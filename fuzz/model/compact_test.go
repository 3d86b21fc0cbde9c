package model_test

import (
	"errors"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/hashmap"
)

// Whatever the history of sizes and deletions, if the segment ends up at most half full,
// values of one size fill three quarters of the rest.
func TestAnyHistoryLeavesRoom(t *testing.T) {
	const ceiling, largest = 8 * env.MiB, 8 * env.MiB / 64
	size := rapid.Custom(func(t *rapid.T) int { // evenly spread over the powers of two
		return rapid.IntRange(largest/2, largest).Draw(t, "size") >> rapid.IntRange(0, 7).Draw(t, "halvings")
	})
	zeroes := make([]byte, largest)
	rapid.Check(t, func(t *rapid.T) {
		s := testseg.New(t, ceiling)
		maps := [...]*hashmap.Map[int, []byte]{env.Must(hashmap.Open[int, []byte](s, "a")), env.Must(hashmap.Open[int, []byte](s, "b"))}
		var keys []int
		next := 0
		fill := func(sizes ...int) {
			for ; ; next++ {
				err := maps[next%2].Store(next, zeroes[:sizes[next%len(sizes)]])
				if errors.Is(err, segment.ErrNoSpace) {
					return
				}
				env.OK(t, err)
				keys = append(keys, next)
			}
		}
		deleteIf := func(doomed func(key int) bool) {
			keys = slices.DeleteFunc(keys, func(key int) bool {
				if !doomed(key) {
					return false
				}
				_, found, err := maps[key%2].LoadAndDelete(key)
				env.OK(t, err)
				env.Equal(t, "found", found, true)
				return true
			})
		}
		random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		for range rapid.IntRange(1, 3).Draw(t, "phases") {
			sizes := rapid.SliceOfN(size, 1, 4).Draw(t, "sizes")
			fill(sizes...)
			if rapid.Bool().Draw(t, "delete one size") {
				deleteIf(func(key int) bool { return key%len(sizes) == 0 })
			}
			percent := rapid.IntRange(0, 90).Draw(t, "percent deleted")
			deleteIf(func(int) bool { return random.IntN(100) < percent })
		}
		for testseg.Rest(t, s).Used > ceiling/2 {
			deleteIf(func(int) bool { return random.IntN(10) == 0 })
		}

		before := testseg.Rest(t, s).Used
		fill(size.Draw(t, "last size"))
		if gained, rest := testseg.Rest(t, s).Used-before, ceiling-before; gained < rest*3/4 {
			t.Fatalf("%d of %d bytes were filled", gained, rest)
		}
	})
}
