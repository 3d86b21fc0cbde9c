package list_test

// What the list shares with the hash map is tested in fuzz/model and the internal packages.

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/hashmap"
	"github.com/casement/casement/structures/list"
)

// checkOrder stores rising keys in a random order, and ranges from each.
func checkOrder[K cmp.Ordered](t *testing.T, keys ...K) {
	t.Helper()
	l := env.Must(list.Open[K, int](testseg.New(t, env.MiB), "l"))
	for _, i := range rand.Perm(len(keys)) {
		env.OK(t, l.Store(keys[i], i))
	}
	var got []K
	collect := func(k K, _ int) bool {
		got = append(got, k)
		return true
	}
	env.OK(t, l.Range(collect))
	for i, k := range keys {
		if !slices.Equal(got, keys[i:]) {
			t.Fatalf("got %#v, want %#v", got, keys[i:])
		}
		got = nil
		_, _, err := l.LoadAndDelete(k)
		env.OK(t, cmp.Or(err, l.RangeFrom(k, collect)))
	}
}

func TestKeysRise(t *testing.T) {
	checkOrder[int8](t, math.MinInt8, -1, 0, 1, math.MaxInt8)
	checkOrder[uint64](t, 0, 1, 1<<62, 1<<63, math.MaxUint64)
	checkOrder[time.Duration](t, math.MinInt64, -time.Second, 0, math.MaxInt64)
	checkOrder(t, float32(math.Inf(-1)), -1, -math.SmallestNonzeroFloat32, 0, math.MaxFloat32, float32(math.Inf(1)))
	checkOrder(t, "", "\x00", "\x00\x00", "12345678", "12345678\x00", "123456789", "2", "\xff\xff\xff\xff\xff\xff\xff\xff\xff")
}

func TestManyKeysWithOnePrefix(t *testing.T) {
	var keys []string
	for r := range rune(400) {
		keys = append(keys, "/usr/share/"+string(r))
	}
	checkOrder(t, keys...)
}

func TestOpenAndRangeFromRefuseBadInput(t *testing.T) {
	s := testseg.New(t, env.MiB)
	l := env.Must(list.Open[float64, int](s, "l"))
	env.Equal(t, "NaN is refused", l.RangeFrom(math.NaN(), nil) != nil, true)
	env.Is(t, env.Err(list.Open[float64, uint](s, "l")), segment.ErrTypeMismatch, "value", "uint")
	env.Is(t, env.Err(hashmap.Open[float64, int](s, "l")), segment.ErrTypeMismatch, "list")
}
