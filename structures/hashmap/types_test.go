//go:build !sim

package hashmap_test

import (
	"io/fs"
	"math"
	"net/netip"
	"strconv"
	"testing"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/hashmap"
)

func TestManyUpdateAMapOfMapsByAddress(t *testing.T) {
	const workers = 200
	s := testseg.New(t, 16*env.MiB)
	m := env.Must(hashmap.Open[netip.AddrPort, map[string][]string](s, "m"))
	peer := netip.MustParseAddrPort("[fe80::1%eth0]:80")
	env.OK(t, env.Together(workers, func(i int) error {
		return env.Err(m.Update(peer, func(old map[string][]string, loaded bool) (map[string][]string, hashmap.Op) {
			if !loaded {
				old = map[string][]string{}
			}
			old[strconv.Itoa(i)] = []string{"seen"}
			return old, hashmap.Set
		}))
	})())
	env.OK(t, m.Range(func(k netip.AddrPort, v map[string][]string) bool {
		env.Equal(t, "key", k, peer)
		env.Equal(t, "updates", len(v), workers)
		return true
	}))
	env.Equal(t, "keys", env.Must(m.Len()), 1)
	env.OK(t, s.Check())
}

func TestABadValueLeavesTheOldOne(t *testing.T) {
	type key struct{ Weight float64 }
	type node struct {
		Data []byte
		Next *node
	}
	m := env.Must(hashmap.Open[key, *node](testseg.New(t, env.MiB), "m"))
	env.OK(t, m.Store(key{}, nil))
	set := func(v *node) []error {
		_, _, err := m.LoadOrStore(key{1}, v)
		return []error{err, m.Store(key{}, v), env.Err(m.Update(key{}, func(*node, bool) (*node, hashmap.Op) { return v, hashmap.Set }))}
	}
	ring := &node{}
	ring.Next = ring
	for _, err := range set(ring) {
		env.Is(t, err, fs.ErrInvalid, `map "m"`, "field Next", "cyclic")
	}
	for _, err := range set(&node{Data: make([]byte, env.MiB)}) {
		env.Is(t, err, segment.ErrNoSpace, "field Data", "never fit")
	}
	env.Is(t, m.Store(key{math.NaN()}, nil), fs.ErrInvalid, "field Weight: NaN")
	v, ok, err := m.Load(key{})
	env.Same(t, "the old value, and the length", []any{v == nil, ok, err, env.Must(m.Len())}, []any{true, true, nil, 1})
}
