package keyed_test

import (
	"context"
	"errors"
	"io/fs"
	"runtime"
	"strings"
	"testing"
	"time"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/cache"
	"github.com/casement/casement/structures/hashmap"
	"github.com/casement/casement/structures/list"
	"github.com/casement/casement/structures/queue"
	"github.com/casement/casement/structures/skiplist"
	"github.com/casement/casement/structures/topic"
	"github.com/casement/casement/txn"
)

type calls map[string]func() error

// requireRefused checks that each call fails with an error, and has not copied what it was given.
func (cs calls) requireRefused(t *testing.T, want error) {
	t.Helper()
	for name, call := range cs {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		err := call()
		runtime.ReadMemStats(&after)
		if garbage := after.TotalAlloc - before.TotalAlloc; !errors.Is(err, want) || garbage > env.MiB {
			t.Errorf("%s has allocated %d bytes, and gives %v", name, garbage, err)
		}
	}
}

func third[A, B any](_ A, _ B, err error) error { return err }

func inTx(s *segment.Segment, f func(*txn.Tx) error) func() error {
	return func() error { return txn.Do(context.Background(), s, f) }
}

func storesOf[K comparable, V any, Op ~int](m env.Keyed[K, V, Op], k K, v V) calls {
	return calls{
		"Store":       func() error { return m.Store(k, v) },
		"LoadOrStore": func() error { return third(m.LoadOrStore(k, v)) },
		"Update":      func() error { return env.Err(m.Update(k, func(V, bool) (V, Op) { return v, Op(hashmap.Set) })) },
	}
}

func storesOfCache[K comparable, V any](c *cache.Cache[K, V], k K, v V) calls {
	return calls{
		"Store": func() error { return c.Store(k, v, 0) },
		"Update": func() error {
			return env.Err(c.Update(k, func(V, time.Duration, bool) (V, time.Duration, cache.Op) { return v, 0, cache.Set }))
		},
		"LoadOrCompute": func() error {
			return env.Err(c.LoadOrCompute(context.Background(), k, func(context.Context) (V, time.Duration, error) { return v, 0, nil }))
		},
	}
}

func callsOnKey[K comparable, Op ~int](m env.Keyed[K, []byte, Op], k K) calls {
	cs := storesOf(m, k, nil)
	cs["Load"] = func() error { return third(m.Load(k)) }
	cs["LoadAndDelete"] = func() error { return third(m.LoadAndDelete(k)) }
	cs["Delete"] = func() error { return m.Delete(k) }
	return cs
}

func skipListRefusesKey[K comparable](t *testing.T, k K) {
	s := testseg.New(t, 4*env.MiB)
	m, visit := env.Must(skiplist.Open[K, []byte](s, "m")), func(K, []byte) bool { return true }
	cs := callsOnKey(m, k)
	cs["Rank"] = func() error { return env.Err(m.Rank(k)) }
	cs["RangeFrom"] = func() error { return m.RangeFrom(k, visit) }
	cs["ReverseRangeFrom"] = func() error { return m.ReverseRangeFrom(k, visit) }
	cs["Store in a transaction"] = inTx(s, func(tx *txn.Tx) error { return m.In(tx).Store(k, nil) })
	cs["RangeFrom in a transaction"] = inTx(s, func(tx *txn.Tx) error { return m.In(tx).RangeFrom(k, visit) })
	cs.requireRefused(t, fs.ErrInvalid)
}

func allRefuseKey[K comparable](t *testing.T, k K) {
	skipListRefusesKey(t, k)
	s := testseg.New(t, 4*env.MiB)
	m := env.Must(hashmap.Open[K, []byte](s, "m"))
	cs := callsOnKey(m, k)
	cs["StoreInPlace"] = func() error { return hashmap.StoreInPlace(m, k, 1, nil) }
	cs["LoadInPlace"] = func() error { return env.Err(hashmap.LoadInPlace(m, k, nil)) }
	cs["Load in a transaction"] = inTx(s, func(tx *txn.Tx) error { return third(m.In(tx).Load(k)) })
	cs.requireRefused(t, fs.ErrInvalid)

	c := env.Must(cache.Open[K, int](s, "c", env.MiB))
	cs = storesOfCache(c, k, 0)
	cs["Load"] = func() error { return third(c.Load(k)) }
	cs["Delete"] = func() error { return c.Delete(k) }
	cs.requireRefused(t, cache.ErrTooLarge)
}

func TestALongKeyIsRefusedBeforeItIsCopied(t *testing.T) {
	type named struct {
		Number float64
		Name   string
	}
	long := strings.Repeat("\x00", 20*env.MiB)
	allRefuseKey(t, long)
	allRefuseKey(t, named{Name: long})
	allRefuseKey(t, [...]string{long[:9*env.MiB], long[:9*env.MiB]})
	skipListRefusesKey(t, long[:9*env.MiB])
	ordered := env.Must(skiplist.Open[named, int](testseg.New(t, env.MiB), "s"))
	env.Is(t, env.Err(ordered.Rank(named{Name: long[:9*env.MiB]})), fs.ErrInvalid, "over the limit")
	callsOnKey(env.Must(list.Open[string, []byte](testseg.New(t, env.MiB), "l")), long).requireRefused(t, fs.ErrInvalid)
}

func allRefuseValue[V any](t *testing.T, v V) {
	s, ctx := testseg.New(t, 4*env.MiB), t.Context()
	m, ordered := env.Must(hashmap.Open[int, V](s, "m")), env.Must(skiplist.Open[int, V](s, "s"))
	q, events := env.Must(queue.Open[V](s, "q")), env.Must(topic.Open[V](s, "t"))
	for _, cs := range []calls{
		storesOf(m, 1, v), storesOf(ordered, 1, v), storesOf(env.Must(list.Open[int, V](s, "l")), 1, v),
		storesOfCache(env.Must(cache.Open[int, V](s, "c", env.GiB)), 1, v),
		storesOfCache(env.Must(cache.Open[int, V](testseg.New(t, env.GiB), "c", env.MiB)), 1, v),
		{
			"Push":                       func() error { return q.Push(ctx, v) },
			"TryPush":                    func() error { return q.TryPush(v) },
			"PushBatch":                  func() error { return env.Err(q.PushBatch(ctx, []V{v})) },
			"PushAfter":                  func() error { return q.PushAfter(ctx, v, time.Hour) },
			"Publish":                    func() error { return events.Publish(v) },
			"Store in a transaction":     inTx(s, func(tx *txn.Tx) error { return m.In(tx).Store(1, v) }),
			"Push in a transaction":      inTx(s, func(tx *txn.Tx) error { return q.In(tx).Push(v) }),
			"PushAfter in a transaction": inTx(s, func(tx *txn.Tx) error { return q.In(tx).PushAfter(v, time.Hour) }),
			"Publish in a transaction":   inTx(s, func(tx *txn.Tx) error { return events.In(tx).Publish(v) }),
		},
	} {
		cs.requireRefused(t, segment.ErrNeverFits)
	}
}

func TestALargeValueIsRefusedBeforeItIsCopied(t *testing.T) {
	type page struct{ Title, Body string }
	long := strings.Repeat("x", 20*env.MiB)
	allRefuseValue(t, long)
	allRefuseValue(t, page{Body: long})
	allRefuseValue(t, []string{long})
	allRefuseValue(t, map[string]*page{"": {Body: long}})
	if !env.Race && !testing.Short() { // each call measures millions of strings
		allRefuseValue(t, make([]string, 5*env.MiB))
	}
}
