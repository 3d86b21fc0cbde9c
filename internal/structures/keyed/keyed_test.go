package keyed_test

// The list, the skip list and the hash map make the same promises, and are held to them here.

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/hashmap"
	"github.com/casement/casement/structures/list"
	"github.com/casement/casement/structures/skiplist"
)

// kind is a list or a map.
type kind[Op ~int] struct {
	name    string
	ints    func(*segment.Segment, string) (env.Keyed[int, int, Op], error)
	floats  func(*segment.Segment, string) (env.Keyed[float64, int, Op], error)
	strings func(*segment.Segment, string) (env.Keyed[string, string, Op], error)
	remove  func(*segment.Segment, string) error
}

func openList[K int | float64 | string, V any](s *segment.Segment, name string) (env.Keyed[K, V, list.Op], error) {
	return list.Open[K, V](s, name)
}

func openMap[K comparable, V any](s *segment.Segment, name string) (env.Keyed[K, V, hashmap.Op], error) {
	return hashmap.Open[K, V](s, name)
}

func openSkipList[K comparable, V any](s *segment.Segment, name string) (env.Keyed[K, V, skiplist.Op], error) {
	return skiplist.Open[K, V](s, name)
}

var (
	skipListKind = kind[skiplist.Op]{"skiplist", openSkipList[int, int], openSkipList[float64, int], openSkipList[string, string], skiplist.Remove}
	listKind     = kind[list.Op]{"list", openList[int, int], openList[float64, int], openList[string, string], list.Remove}
	mapKind      = kind[hashmap.Op]{"map", openMap[int, int], openMap[float64, int], openMap[string, string], hashmap.Remove}
)

func TestSkipList(t *testing.T) { skipListKind.run(t) }
func TestList(t *testing.T)     { listKind.run(t) }
func TestMap(t *testing.T)      { mapKind.run(t) }

func (k kind[Op]) run(t *testing.T) {
	for name, test := range map[string]func(*testing.T, *segment.Segment){
		"life cycle": k.lifeCycle, "float keys": k.floatKeys, "long keys": k.longKeys, "bad callbacks": k.badCallbacks,
		"update is atomic": k.updateIsAtomic, "one winner": k.oneWinner, "range under churn": k.rangeUnderChurn,
		"range drains": k.rangeDrains, "full segment": k.fullSegment, "clear": k.clear, "clear under churn": k.clearUnderChurn,
	} {
		t.Run(name, func(t *testing.T) {
			s := testseg.New(t, 64*env.MiB)
			test(t, s)
			testseg.Rest(t, s)
		})
	}
}

func (k kind[Op]) both(t *testing.T, s *segment.Segment) [2]env.Keyed[int, int, Op] {
	return [...]env.Keyed[int, int, Op]{env.Must(k.ints(s, "t")), env.Must(k.ints(testseg.Attach(t, s), "t"))}
}

func failure[V any](_ V, _ bool, err error) error { return err }

// everyCall makes each call that takes a key.
func everyCall[K comparable, V any, Op ~int](h env.Keyed[K, V, Op], key K) []error {
	var v V
	return []error{
		h.Store(key, v), failure(h.Load(key)), failure(h.LoadOrStore(key, v)), failure(h.LoadAndDelete(key)), h.Delete(key),
		env.Err(h.Update(key, func(V, bool) (V, Op) { return v, env.OpSet })),
	}
}

func (k kind[Op]) lifeCycle(t *testing.T, s *segment.Segment) {
	handles, label := k.both(t, s), k.name+` "t"`
	env.Is(t, env.Err(k.floats(s, "t")), segment.ErrTypeMismatch, label, "key", "float64")
	env.OK(t, errors.Join(handles[0].Store(1, 1), handles[0].Close()))
	for _, err := range append(everyCall(handles[0], 1), handles[0].Close(), handles[0].Range(nil), handles[0].Clear(), env.Err(handles[0].Len())) {
		env.Is(t, err, segment.ErrClosed, label)
	}
	env.Is(t, k.remove(s, "t"), segment.ErrBusy, label)
	env.Equal(t, "length", env.Must(handles[1].Len()), 1)
	env.OK(t, errors.Join(handles[1].Close(), k.remove(s, "t")))
	env.Is(t, k.remove(s, "t"), fs.ErrNotExist, label)
	env.Equal(t, "length", env.Must(env.Must(k.floats(s, "t")).Len()), 0)
}

func (k kind[Op]) floatKeys(t *testing.T, s *segment.Segment) {
	h := env.Must(k.floats(s, "t"))
	for _, err := range everyCall(h, math.NaN()) {
		if err == nil || !strings.Contains(err.Error(), "NaN") {
			t.Errorf("NaN gave %v", err)
		}
	}
	env.OK(t, errors.Join(h.Store(0, 1), h.Store(math.Copysign(0, -1), 2)))
	v, _, _ := h.Load(0)
	env.Equal(t, "value and length", [2]int{v, env.Must(h.Len())}, [2]int{2, 1})
}

func (k kind[Op]) longKeys(t *testing.T, s *segment.Segment) {
	h, long := env.Must(k.strings(s, "t")), strings.Repeat("k", 16*env.MiB+8)
	env.Is(t, h.Store(long, ""), fs.ErrInvalid, "limit")
	env.OK(t, errors.Join(h.Store(long[:16*env.MiB-64], long), h.Store("", "")))
	v, _, _ := h.Load(long[:16*env.MiB-64])
	env.Equal(t, "intact", v == long, true)
	env.Equal(t, "length", env.Must(h.Len()), 2)
}

func (k kind[Op]) badCallbacks(t *testing.T, s *segment.Segment) {
	h := env.Must(k.ints(s, "t"))
	env.OK(t, h.Store(1, 1))
	before := testseg.Rest(t, s).Used
	for _, op := range []Op{-1, 3} {
		env.Is(t, env.Err(h.Update(1, func(int, bool) (int, Op) { return 2, op })), fs.ErrInvalid, fmt.Sprint(op))
	}
	mine := fmt.Errorf("the caller's own: %w", segment.ErrCorrupt)
	for _, call := range []func(){
		func() { _, _ = h.Update(1, func(int, bool) (int, Op) { panic(mine) }) },
		func() { _ = h.Range(func(int, int) bool { panic(mine) }) },
	} {
		env.Equal[any](t, "panic", env.Panics(t, "f", call), mine)
	}
	v, _, _ := h.Load(1)
	env.Equal(t, "value", v, 1)
	env.Equal(t, "bytes in use", testseg.Rest(t, s).Used, before)
}

func (k kind[Op]) updateIsAtomic(t *testing.T, s *segment.Segment) {
	const workers, keys = 6, 3
	handles, each := k.both(t, s), keys*env.Scale(10_000, 500)
	env.OK(t, env.Together(workers, func(i int) (err error) {
		for n := 0; n < each && err == nil; n++ {
			_, err = handles[i%2].Update(n%keys, func(old int, _ bool) (int, Op) { return old + 1, env.OpSet })
		}
		return err
	})())
	for key := range keys {
		v, _, _ := handles[0].Load(key)
		env.Equal(t, "count", v, workers*each/keys)
	}
}

// Each value that LoadOrStore puts in, LoadAndDelete takes out once.
func (k kind[Op]) oneWinner(t *testing.T, s *segment.Segment) {
	handles := k.both(t, s)
	var balance atomic.Int64
	env.OK(t, env.Together(4, func(i int) error {
		for range env.Scale(30_000, 1500) {
			if v, loaded, err := handles[i%2].LoadOrStore(rand.N(4), rand.N(1<<30)); err != nil {
				return err
			} else if !loaded {
				balance.Add(int64(v))
			}
			v, _, err := handles[i%2].LoadAndDelete(rand.N(4))
			if balance.Add(-int64(v)); err != nil {
				return err
			}
		}
		return nil
	})())
	env.OK(t, handles[0].Range(func(_, v int) bool {
		balance.Add(-int64(v))
		return true
	}))
	env.Equal(t, "balance", balance.Load(), 0)
}

// The even keys stay, though their values change. The odd ones come and go.
func (k kind[Op]) rangeUnderChurn(t *testing.T, s *segment.Segment) {
	const keys = 100
	handles := k.both(t, s)
	for key := range keys {
		env.OK(t, handles[0].Store(key, -key))
	}
	var stop atomic.Bool
	defer stop.Store(true)
	churn := env.Go(func() (err error) {
		for err == nil && !stop.Load() {
			key := rand.N(keys)
			err = errors.Join(handles[1].Store(key, -key), failure(handles[1].LoadAndDelete(rand.N(keys)|1)))
		}
		return err
	})
	for range env.Scale(10_000, 300) {
		var seen [keys]int
		env.OK(t, handles[0].Range(func(key, v int) bool {
			seen[key]++
			return v == -key
		}))
		for key, n := range seen {
			if n > 1 || key%2 == 0 && n == 0 {
				t.Fatalf("key %d was seen %d times", key, n)
			}
		}
	}
	stop.Store(true)
	env.OK(t, churn())
}

func (k kind[Op]) rangeDrains(t *testing.T, s *segment.Segment) {
	const keys = 2000
	h, seen := env.Must(k.ints(s, "t")), 0
	for key := range keys {
		env.OK(t, h.Store(-key, 0))
	}
	env.OK(t, h.Range(func(key, _ int) bool {
		seen++
		return failure(h.LoadAndDelete(key)) == nil
	}))
	env.Equal(t, "seen and left", [2]int{seen, env.Must(h.Len())}, [2]int{keys, 0})
}

// The natural way to make room is to delete from inside Range.
func (k kind[Op]) fullSegment(t *testing.T, _ *segment.Segment) {
	s, value := testseg.New(t, env.MiB), strings.Repeat("v", 500)
	h := env.Must(k.strings(s, "t"))
	for n := 0; h.Store(fmt.Sprint(n), value) == nil; {
		n++
	}
	testseg.Fill(t, s)
	env.Is(t, h.Store("0", "new"), segment.ErrNoSpace, k.name+` "t"`, "bytes needed")
	for _, err := range []error{failure(h.LoadOrStore("0", "new")), failure(h.Load("0"))} {
		env.OK(t, err)
	}
	env.OK(t, h.Range(func(key, v string) bool {
		env.Equal(t, "value", v, value)
		env.OK(t, failure(h.LoadAndDelete(key)))
		return true
	}))
	env.OK(t, h.Store("large", strings.Repeat(value, 500)))
}

func (k kind[Op]) clear(t *testing.T, _ *segment.Segment) {
	s := testseg.New(t, 2*env.MiB)
	h, n := env.Must(k.strings(s, "t")), 0
	env.OK(t, errors.Join(h.Clear(), h.Store("", ""), h.Store(strings.Repeat("k", 200*env.KiB), "")))
	for h.Store(fmt.Sprint("same start ", n), strings.Repeat("v", 500)) == nil {
		n++
	}
	testseg.Fill(t, s)
	env.OK(t, errors.Join(h.Delete("same start 0"), h.Delete("absent")))
	env.Equal(t, "length", env.Must(h.Len()), n+1)
	testseg.Fill(t, s)
	env.OK(t, h.Clear())
	env.Equal(t, "length", env.Must(h.Len()), 0)
	for i := range 16 { // not in one piece: the filler cannot move, and has gone into slabs all over the heap
		env.OK(t, h.Store(fmt.Sprint("large ", i), strings.Repeat("v", 60*env.KiB)))
	}
	testseg.Rest(t, s)
}

// Clear must delete a key whose node is being replaced. The other side never adds one.
func (k kind[Op]) clearUnderChurn(t *testing.T, s *segment.Segment) {
	const keys = 300
	handles := k.both(t, s)
	var stop atomic.Bool
	defer stop.Store(true)
	churn := env.Go(func() (err error) {
		for err == nil && !stop.Load() {
			_, err = handles[1].Update(rand.N(keys), func(old int, loaded bool) (int, Op) {
				if !loaded {
					return 0, env.OpKeep
				}
				return old + 1, env.OpSet
			})
		}
		return err
	})
	for range env.Scale(200, 20) {
		for key := range keys {
			env.OK(t, handles[0].Store(key, 0))
		}
		env.OK(t, handles[0].Clear())
		env.Equal(t, "length", env.Must(handles[0].Len()), 0)
	}
	stop.Store(true)
	env.OK(t, churn())
}
