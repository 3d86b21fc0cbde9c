package skiplist_test

import (
	"io/fs"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/skiplist"
)

func TestRankCountsTheLowerKeys(t *testing.T) {
	for name, prefix := range map[string]string{"short keys": "", "long keys": strings.Repeat("k", 200)} {
		t.Run(name, func(t *testing.T) {
			handles, random := both[string, int](t, testseg.New(t, 16*env.MiB)), rand.New(rand.NewPCG(1, 1))
			keys, isThere := []string{""}, map[string]bool{}
			for i := range env.Scale(3000, 1000) { // many are a start of others, as a fence is
				keys = append(keys, prefix+strconv.Itoa(i))
			}
			slices.Sort(keys)
			for _, percent := range []int{0, 100, 50, 2} {
				for _, i := range random.Perm(len(keys)) {
					isThere[keys[i]] = random.IntN(100) < percent
					if isThere[keys[i]] {
						env.OK(t, handles[0].Store(keys[i], 0))
					} else {
						env.OK(t, handles[0].Delete(keys[i]))
					}
				}
				lower := 0
				for _, k := range slices.Concat(keys, []string{"z"}) {
					env.Equal(t, "the rank of "+k, env.Must(handles[1].Rank(k)), lower)
					if isThere[k] {
						lower++
					}
				}
			}
		})
	}
}

// The keys that come and go above it split and merge its leaf, and the nodes over that.
func TestRankIsExactWhileOnlyHigherKeysChange(t *testing.T) {
	const lower = 500
	handles := both[int, int](t, testseg.New(t, 16*env.MiB))
	for k := range lower {
		env.OK(t, handles[0].Store(k, 0))
	}
	var isDone atomic.Bool
	churn := env.Go(func() (err error) {
		defer isDone.Store(true)
		for n := 0; n < env.Scale(100_000, 5000) && err == nil; n++ {
			if k := 2*lower - n%lower; n/lower%2 == 0 {
				err = handles[1].Store(k, 0)
			} else {
				err = handles[1].Delete(k)
			}
		}
		return err
	})
	for more := true; more; more = !isDone.Load() {
		env.Equal(t, "rank", env.Must(handles[0].Rank(lower)), lower)
	}
	env.OK(t, churn())
}

func TestRankOfABadKeyOrOnAClosedHandle(t *testing.T) {
	m := env.Must(skiplist.Open[float64, int](testseg.New(t, env.MiB), "m"))
	env.Is(t, env.Err(m.Rank(math.NaN())), fs.ErrInvalid, `skiplist "m"`, "NaN")
	env.OK(t, m.Close())
	env.Is(t, env.Err(m.Rank(1)), segment.ErrClosed)
}
