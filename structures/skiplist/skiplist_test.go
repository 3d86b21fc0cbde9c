package skiplist_test

// What the skip list shares with the list is tested in fuzz/model and the internal packages.

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/casement/casement/codec"
	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/skiplist"
)

func TestMain(m *testing.M) { env.Main(m) }

func both[K comparable, V any](t *testing.T, s *segment.Segment) [2]*skiplist.Map[K, V] {
	return [...]*skiplist.Map[K, V]{env.Must(skiplist.Open[K, V](s, "m")), env.Must(skiplist.Open[K, V](testseg.Attach(t, s), "m"))}
}

func failure[K, V any](_ K, _ V, _ bool, err error) error { return err }

func TestBadKeysAndClosedHandles(t *testing.T) {
	type key struct{ Weight [2]float32 }
	s := testseg.New(t, env.MiB)
	env.Is(t, env.Err(skiplist.Open[struct{ Open bool }, int](s, "m")), fs.ErrInvalid, `skiplist "m"`, "field Open", "no order")
	m, nan := env.Must(skiplist.Open[key, int](s, "m", nil)), key{[2]float32{1: float32(math.NaN())}}
	for _, err := range []error{m.Store(nan, 0), m.RangeFrom(nan, nil), m.ReverseRangeFrom(nan, nil)} {
		env.Is(t, err, fs.ErrInvalid, `skiplist "m"`, "field Weight[1]: NaN")
	}
	env.OK(t, m.Close())
	for _, err := range []error{failure(m.Min()), failure(m.Max()), failure(m.PopMin()), m.ReverseRange(nil)} {
		env.Is(t, err, segment.ErrClosed, `skiplist "m"`)
	}
}

func TestTimesAreInstants(t *testing.T) {
	m, now := env.Must(skiplist.Open[time.Time, int](testseg.New(t, env.MiB), "m")), time.Now()
	for i, k := range []time.Time{now, {}, now.In(time.FixedZone("", -3600)), now.Add(-1)} {
		env.OK(t, m.Store(k, i))
	}
	k, v, _, err := m.Max()
	env.Equal(t, "the greatest, and the length", [4]any{k, v, err, env.Must(m.Len())}, [4]any{now.Round(0).UTC(), 2, nil, 3})
}

func TestMaxOfKeysThatBeginWithTheHighestBytes(t *testing.T) {
	m := env.Must(skiplist.Open[string, int](testseg.New(t, 4*env.MiB), "m"))
	for _, n := range []int{0, 7, 8, 9, 10, 100, 100_000} {
		env.OK(t, m.Store(strings.Repeat("\xff", n), n))
		k, v, ok, err := m.Max()
		env.Equal(t, "the greatest", [4]any{len(k), v, ok, err}, [4]any{n, n, true, nil})
	}
}

func TestUndecodableValuesAreKeptAndReported(t *testing.T) {
	s := testseg.New(t, env.MiB)
	m := env.Must(skiplist.Open[int, int](s, "m", skiplist.WithCodec(codec.JSON)))
	raw := env.Must(skiplist.Lookup[int, []byte](s, "m"))
	env.OK(t, errors.Join(raw.Store(1, []byte(`"one"`)), m.Store(2, 20), raw.Store(3, []byte("{")), m.Store(4, 40), raw.Store(5, nil)))
	for _, c := range []struct {
		call func() (int, int, bool, error)
		key  int
	}{{m.Min, 1}, {m.PopMin, 1}, {m.Max, 5}} {
		k, _, ok, err := c.call()
		env.Is(t, err, codec.ErrDecode, `skiplist "m"`)
		env.Equal(t, "key and ok", [2]any{k, ok}, [2]any{c.key, false})
	}
	var values []int
	env.Is(t, m.ReverseRange(func(_, v int) bool {
		values = append(values, v)
		return true
	}), codec.ErrDecode)
	env.Same(t, "values", values, []int{40, 20})
	env.OK(t, errors.Join(m.Delete(1), failure(m.PopMin())))
	env.Equal(t, "length", testseg.Rest(t, s).Objects[0].Len, 3)
}

func TestHundredsPopEachKeyOnceAndInOrder(t *testing.T) {
	s, keys := testseg.New(t, 64*env.MiB), env.Scale(50_000, 5000)
	maps, popped := both[int, int](t, s), make([]atomic.Int32, keys)
	for _, k := range rand.Perm(keys) {
		env.OK(t, maps[0].Store(k, -k))
	}
	env.OK(t, env.Together(300, func(i int) error {
		for last := -1; ; {
			k, v, ok, err := maps[i%2].PopMin()
			if !ok {
				return err
			}
			env.Require(k > last && v == -k && popped[k].Add(1) == 1, "%d: %d came after %d, or twice", k, v, last)
			last = k
		}
	})())
	for k := range popped {
		env.Equal(t, "pops", popped[k].Load(), 1)
	}
	env.Equal(t, "length", testseg.Rest(t, s).Objects[0].Len, 0)
	env.Equal(t, "estimated length", env.Must(s.QuickStats()).Objects[0].Len, 0)
}

// The even keys stay, though their nodes are replaced. The odd ones come and go.
func TestReverseRangeAndTheEndsUnderChurn(t *testing.T) {
	const greatest = 100
	maps := both[int, int](t, testseg.New(t, 16*env.MiB))
	for k := range greatest + 1 {
		env.OK(t, maps[0].Store(k, k))
	}
	var stop atomic.Bool
	defer stop.Store(true)
	churn := env.Together(2, func(int) (err error) {
		for err == nil && !stop.Load() {
			k := rand.N(greatest + 1)
			err = errors.Join(maps[1].Store(k, k), maps[1].Delete(rand.N(greatest)|1))
		}
		return err
	})
	for range env.Scale(3000, 200) {
		last := greatest + 2
		env.OK(t, maps[0].ReverseRange(func(k, v int) bool {
			env.Require(v == k && k < last && k >= (last-1)&^1, "%d: %d came after %d", k, v, last)
			last = k
			return true
		}))
		least, _, _, _ := maps[0].Min()
		most, _, _, _ := maps[0].Max()
		env.Equal(t, "the ends", [3]int{last, least, most}, [3]int{0, 0, greatest})
	}
	stop.Store(true)
	env.OK(t, churn())
}

func TestAFullSegmentCanBeReadAndDrained(t *testing.T) {
	s := testseg.New(t, env.MiB)
	m, n := env.Must(skiplist.Open[int, int](s, "m")), 0
	for m.Store(n, n) == nil {
		n++
	}
	testseg.Fill(t, s)
	env.OK(t, env.Together(100, func(int) error { return failure(m.Max()) })())
	for want := range n / 2 {
		k, _, _, err := m.PopMin()
		env.Equal(t, "the least", [2]any{k, err}, [2]any{want, nil})
	}
	testseg.Fill(t, s)
	env.OK(t, m.ReverseRange(func(k, _ int) bool { return m.Delete(k) == nil }))
	env.Equal(t, "length", testseg.Rest(t, s).Objects[0].Len, 0)
}

func TestBytesAndAllocationsPerEntry(t *testing.T) {
	const entries, bytesEach = 50_000, 64 // of 16 bytes
	s := testseg.New(t, env.GiB)
	m, before := env.Must(skiplist.Open[uint64, uint64](s, "m")), testseg.Rest(t, s).Used
	for k := range uint64(entries) {
		env.Check(m.Store(k, k))
	}
	if each := (testseg.Rest(t, s).Used - before) / entries; each > bytesEach {
		t.Errorf("each entry takes %d bytes", each)
	}
	env.Equal(t, "estimated length", env.Must(s.QuickStats()).Objects[0].Len, entries)
	if env.Race { // which allocates
		return
	}
	env.AllocatesNothing(t, "pops, stores and loads", func() {
		for range 1000 {
			k, v, _, err := m.PopMin()
			env.Check(err)
			env.Check(m.Store(k+entries, v))
			_, _, err = m.Load(k + 10)
			env.Check(err)
			env.Check(failure(m.Max()))
		}
	})
}

const players = 4

var scorer = env.NewRole("scorer", func([]string) {
	b := env.Must(openBoard(testseg.Inherited(0)))
	for i := 0; ; i++ {
		env.Check(b.award(context.Background(), fmt.Sprint(rand.N(players)), rand.N(11)-5))
		if i == 100 {
			env.Say("scoring")
		}
	}
})

func TestTheLeaderboardSurvivesRivalsAndKills(t *testing.T) {
	s := testseg.New(t, 16*env.MiB)
	b := env.Must(openBoard(s))
	env.OK(t, env.Together(8, func(i int) (err error) {
		for n := 0; n < 1000 && err == nil; n++ {
			err = b.award(t.Context(), fmt.Sprint(n%players), i%2+1)
		}
		return err
	})())
	for _, standing := range env.Must(b.top(t.Context(), players)) {
		env.Equal(t, "score", -standing.Minus, 12*1000/players)
	}
	for range env.Scale(10, 3) {
		first, second := scorer.Start(t, s), scorer.Start(t, s)
		first.Expect("scoring").Kill()
		second.Expect("scoring")
		for range 100 {
			env.Equal(t, "players ranked", len(env.Must(b.top(t.Context(), players+1))), players)
		}
		second.Kill()
	}
	env.Equal(t, "standings left", env.Must(b.ranked.Len()), players)
}
