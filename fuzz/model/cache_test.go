//go:build !sim

package model_test

import (
	"context"
	"errors"
	"io"
	"maps"
	"strconv"
	"testing"
	"time"

	"pgregory.net/rapid"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/structures/cache"
)

// The clock is real, so a time to live either outlasts the test or has passed by the next call.
var ttls = rapid.SampledFrom([]time.Duration{0, 0, time.Hour, 2 * time.Hour, time.Nanosecond, -1})

const cacheBytes = env.MiB

type cached struct {
	value env.Record
	ttl   time.Duration
}

// cacheMachine drives a cache beside a Go map, which forgets what the cache says that it has evicted.
type cacheMachine struct {
	*mappings
	handles   [2]*cache.Cache[string, env.Record]
	model     map[string]cached
	made      uint64
	evictions int64
	maxBytes  int64
}

func TestCacheMatchesModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := cacheMachine{mappings: newMappings(t, 16*env.MiB), model: map[string]cached{}, maxBytes: cacheBytes}
		m.open(0)
		m.open(1)
		t.Repeat(map[string]func(*rapid.T){
			"load": m.load, "store": m.store, "update": m.update, "compute": m.compute,
			"store many": func(t *rapid.T) {
				for range rapid.IntRange(1, 20).Draw(t, "stores") {
					m.store(t)
					m.reconcile(t)
				}
			},
			"delete": func(t *rapid.T) {
				k := stringKeys.Draw(t, "key")
				env.OK(t, m.handles[side(t)].Delete(k))
				delete(m.model, k)
			},
			"delete func": m.deleteFunc, "crowd": m.crowd,
			"set max bytes": func(t *rapid.T) {
				m.maxBytes = rapid.Int64Range(cacheBytes, 2*cacheBytes).Draw(t, "max bytes")
				env.OK(t, m.handles[side(t)].SetMaxBytes(m.maxBytes))
			},
			"rare": m.rare,
			"":     m.reconcile,
		})
		env.Equal(t, "length in Stats", testseg.Rest(t, m.mappings[:]...).Objects[0].Len, len(m.model))
		env.OK(t, errors.Join(m.handles[0].Close(), m.handles[1].Close(), cache.Remove(m.mappings[0], "t")))
		env.Equal(t, "bytes in use", testseg.Rest(t, m.mappings[:]...).Used, 0)
	})
}

func (m *cacheMachine) open(i int) {
	m.handles[i] = env.Must(cache.Open[string, env.Record](m.mappings[i], "t", m.maxBytes))
}

func (m *cacheMachine) draw(t *rapid.T) (k string, c cached) {
	m.made++
	size := rapid.SampledFrom([]int{0, 10, 1000, 50_000, 50_000}).Draw(t, "size")
	return stringKeys.Draw(t, "key"), cached{env.NewRecord(m.made, size), ttls.Draw(t, "ttl")}
}

func (m *cacheMachine) set(k string, c cached) {
	delete(m.model, k)
	if c.ttl == 0 || c.ttl > time.Minute {
		m.model[k] = c
	}
	for start := time.Now(); time.Now().UnixNano() <= start.UnixNano()+1; { // until a nanosecond has passed
	}
}

// reconcile requires that the cache has lost no more keys than it has evicted, and has evicted only when nearly full.
func (m *cacheMachine) reconcile(t *rapid.T) {
	c, seen := m.handles[len(m.model)%2], map[string]cached{}
	env.OK(t, c.Range(func(k string, v env.Record) bool {
		env.Equal(t, "value", v.ID, m.model[k].value.ID)
		env.Equal(t, "seen before", seen[k].value.ID, 0)
		seen[k] = m.model[k]
		return true
	}))
	stats := env.Must(c.Stats())
	lost, evicted := int64(len(m.model)-len(seen)), stats.Evictions-m.evictions
	if lost > evicted || stats.Bytes > m.maxBytes || evicted > 0 && stats.Bytes < m.maxBytes/2 {
		t.Fatalf("%d keys were lost and %d evicted, and now %+v", lost, evicted, stats)
	}
	m.model, m.evictions = seen, stats.Evictions
	env.Equal(t, "Len", env.Must(c.Len()), len(m.model))
}

func (m *cacheMachine) load(t *rapid.T) {
	k := stringKeys.Draw(t, "key")
	got, found, err := m.handles[side(t)].Load(k)
	want, had := m.model[k]
	env.OK(t, err)
	env.Equal(t, "found", found, had)
	env.Same(t, "value", got, want.value)
}

func (m *cacheMachine) store(t *rapid.T) {
	k, c := m.draw(t)
	env.OK(t, m.handles[side(t)].Store(k, c.value, c.ttl))
	m.set(k, c)
}

// crowd stores enough keys to split cells, and to fill the cache.
func (m *cacheMachine) crowd(t *rapid.T) {
	c, size := m.handles[side(t)], rapid.SampledFrom([]int{0, 0, 0, 20_000}).Draw(t, "size")
	for i := range rapid.IntRange(1, 100).Draw(t, "keys") {
		m.made++
		k := strconv.Itoa(i)
		m.model[k] = cached{value: env.NewRecord(m.made, size)}
		env.OK(t, c.Store(k, m.model[k].value, 0))
	}
}

func (m *cacheMachine) deleteFunc(t *rapid.T) {
	due, kept := maps.Clone(m.model), rapid.SampledFrom([]uint64{1, 2, 20}).Draw(t, "one is kept in")
	env.OK(t, m.handles[side(t)].DeleteFunc(func(k string) bool {
		c, isDue := due[k]
		env.Equal(t, "the key is there, and not yet seen", isDue, true)
		delete(due, k)
		if c.value.ID%kept == 0 {
			return false
		}
		delete(m.model, k)
		return true
	}))
	env.Equal(t, "keys missed", len(due), 0)
}

// meddle changes a key from inside a callback, through the other mapping.
func (m *cacheMachine) meddle(t *rapid.T, i int, k string) {
	m.made++
	m.model[k] = cached{value: env.NewRecord(m.made, 1)}
	env.OK(t, m.handles[1-i].Store(k, m.model[k].value, 0))
}

func (m *cacheMachine) update(t *rapid.T) {
	i, op := side(t), rapid.SampledFrom([]cache.Op{cache.Keep, cache.Set, cache.Delete}).Draw(t, "op")
	k, c := m.draw(t)
	meddles, keepsExpiry := op != cache.Keep && rapid.Bool().Draw(t, "meddle"), rapid.Bool().Draw(t, "keep the expiry")
	var saw cached
	got := env.Must(m.handles[i].Update(k, func(old env.Record, left time.Duration, loaded bool) (env.Record, time.Duration, cache.Op) {
		want, had := m.model[k]
		if had && !loaded { // evicted, to make room for the last answer
			want = cached{}
		}
		env.Equal(t, "value", old.ID, want.value.ID)
		env.Equal(t, "time left", left.Round(time.Hour), want.ttl)
		saw = want
		if meddles {
			meddles = false
			m.meddle(t, i, k)
		}
		if keepsExpiry {
			c.ttl = want.ttl
			return c.value, left, op
		}
		return c.value, c.ttl, op
	}))
	if saw.value.ID != m.model[k].value.ID && env.Must(m.handles[i].Stats()).Evictions == m.evictions {
		t.Fatalf("f last saw %d, and not %d", saw.value.ID, m.model[k].value.ID)
	}
	switch {
	case op == cache.Keep:
		c = saw
	case op == cache.Delete || c.ttl < 0:
		c = cached{}
		delete(m.model, k)
	default:
		m.set(k, c)
	}
	env.Same(t, "result", got, c.value)
}

func (m *cacheMachine) compute(t *rapid.T) {
	i, fate := side(t), rapid.SampledFrom([]string{"succeeds", "fails", "is overtaken", "is deleted"}).Draw(t, "fate")
	k, c := m.draw(t)
	want, had := m.model[k]
	var wantErr error
	got, err := m.handles[i].LoadOrCompute(context.Background(), k, func(context.Context) (env.Record, time.Duration, error) {
		env.Equal(t, "the key has a value", had, false)
		want, had = c, true
		switch fate {
		case "fails":
			want, wantErr = cached{}, io.ErrUnexpectedEOF
		case "is overtaken":
			m.meddle(t, i, k)
		case "is deleted":
			env.OK(t, m.handles[1-i].DeleteFunc(func(other string) bool { return other == k }))
		}
		return c.value, c.ttl, wantErr
	})
	env.Equal(t, "it has loaded or computed", had, true)
	env.Equal(t, "error", err, wantErr)
	env.Same(t, "value", got, want.value)
	if fate == "succeeds" {
		m.set(k, want)
	}
}

func (m *cacheMachine) rare(t *rapid.T) {
	switch i := side(t); rapid.IntRange(0, 3).Draw(t, "what") {
	case 1:
		env.OK(t, m.mappings[i].Trim())
	case 2:
		m.reattach(t, i)
		m.open(i)
	case 3:
		env.OK(t, m.handles[i].Clear())
		clear(m.model)
	}
}
