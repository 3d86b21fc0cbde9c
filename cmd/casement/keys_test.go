//go:build !sim

package main

import (
	"cmp"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/casement/casement/codec"
	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/cache"
	"github.com/casement/casement/structures/hashmap"
	ordered "github.com/casement/casement/structures/list"
	"github.com/casement/casement/structures/skiplist"
)

type keyedOf[K, V any] interface {
	Load(K) (V, bool, error)
	Len() (int, error)
	Close() error
}

// keyedObjects makes an object of each kind that has keys, named after its kind.
func keyedObjects[K cmp.Ordered, V any](s *segment.Segment) map[string]keyedOf[K, V] {
	return map[string]keyedOf[K, V]{
		"list":     env.Must(ordered.Open[K, V](s, "list")),
		"skiplist": env.Must(skiplist.Open[K, V](s, "skiplist")),
		"map":      env.Must(hashmap.Open[K, V](s, "map")),
		"cache":    env.Must(cache.Open[K, V](s, "cache", 1<<20)),
	}
}

func loaded[K, V any](t *testing.T, m keyedOf[K, V], k K) V {
	t.Helper()
	v, ok, err := m.Load(k)
	env.OK(t, err)
	equal(t, ok, true)
	return v
}

func TestKeysOfEachKind(t *testing.T) {
	name, s := newSegment(t, 4<<20)
	for kind, m := range keyedObjects[int16, point](s) {
		casement(t, statusOK, "set", name, kind, "--", "-2", `{"Y":7}`)
		feed(t, statusOK, "\ufeff{\r\n \"X\": 1\r\n}\r\n", "set", name, kind, "3")
		equal(t, loaded(t, m, -2), point{0, 7})
		equal(t, casement(t, statusOK, "get", name, kind, "3").out, `{"X":1,"Y":0}`+"\n")

		contains(t, casement(t, statusFailed, "set", name, kind, "3", `{"X":1e9}`).errors, kind, "field X: ", "struct{X int16; Y int16}")
		contains(t, casement(t, statusFailed, "del", name, kind, "3", "three").errors, `"three"`, "int16")
		equal(t, loaded(t, m, 3), point{1, 0})

		r := casement(t, statusMissing, "get", name, kind, "4")
		contains(t, r.errors, `no key "4"`)
		equal(t, r.out, "")
		contains(t, casement(t, statusMissing, "del", name, kind, "4", "3").errors, `no key "4"`)
		casement(t, statusOK, "del", "-f", name, kind, "--", "4", "-2")
		equal(t, env.Must(m.Len()), 0)
	}
	env.OK(t, s.Check())
}

func TestStringsAndBytesStandAsTheyAre(t *testing.T) {
	name, s := newSegment(t, 128<<20)
	m := env.Must(hashmap.Open[string, []byte](s, "m"))
	casement(t, statusOK, "set", name, "m", `"k"`, "")
	equal(t, loaded(t, m, `"k"`), nil)

	large := "\xff\xfe" + string(env.Pattern(1, 30<<20)) + "\n"
	feed(t, statusOK, large, "set", name, "m", "\xff")
	equal(t, casement(t, statusOK, "get", "--no-newline", name, "m", "\xff").out == large, true)

	casement(t, statusOK, "set", "--json", name, "m", `"a\u0000"`, `"aGk="`)
	equal(t, loaded(t, m, "a\x00"), []byte("hi"))
	equal(t, casement(t, statusOK, "get", "--json", name, "m", `{"base64":"YQA="}`).out, `"aGk="`+"\n")
	contains(t, casement(t, statusFailed, "get", "--json", name, "m", "k").errors, "without --json")
}

func TestKeysAndValuesOfOtherTypes(t *testing.T) {
	name, s := newSegment(t, 1<<20)
	furnish(t, s)
	equal(t, casement(t, statusOK, "get", name, "grid", `{"Y":-2,"X":1}`).out, "0.5\n")
	contains(t, casement(t, statusFailed, "del", name, "grid", `{"X":1}`).errors, "field Y: missing")
	contains(t, casement(t, statusFailed, "get", name, "todo", "k").errors, `queue "todo"`, "no keys")
	contains(t, casement(t, statusFailed, "get", name, "hits", "k").errors, `value "hits"`)

	seen := env.Must(hashmap.Open[netip.Addr, time.Time](s, "seen"))
	casement(t, statusOK, "set", name, "seen", "::1", "1970-01-01T00:00:05Z")
	equal(t, loaded(t, seen, netip.IPv6Loopback()).Unix(), 5)
	equal(t, casement(t, statusOK, "get", name, "seen", `"::1"`).out, `"1970-01-01T00:00:05Z"`+"\n")

	docs := env.Must(hashmap.Open[string, []int](s, "docs", hashmap.WithCodec(codec.JSON)))
	feed(t, statusOK, "\ufeff[1, 2]", "set", name, "docs", "k")
	contains(t, casement(t, statusFailed, "set", name, "docs", "k", "[1,").errors, "holds JSON")
	contains(t, feed(t, statusFailed, strings.Repeat("1", 2<<20), "set", name, "docs", "k").errors, "ceiling")
	equal(t, loaded(t, docs, "k"), []int{1, 2})
}

func TestTimeToLive(t *testing.T) {
	name, s := newSegment(t, 4<<20)
	keyedObjects[string, string](s)
	before := time.Now()
	casement(t, statusOK, "set", "--ttl", "1h", name, "cache", "k", "v")
	expires := decodeLines[struct{ Expires time.Time }](casement(t, statusOK, "dump", name, "cache").out)[0].Expires
	if set := expires.Add(-time.Hour); set.Before(before) || set.After(time.Now()) {
		t.Errorf("it expires at %v", expires)
	}
	casement(t, statusOK, "set", "--ttl", "1ns", name, "cache", "k", "v")
	casement(t, statusMissing, "get", name, "cache", "k")
	contains(t, casement(t, statusFailed, "set", "--ttl", "1h", name, "map", "k", "v").errors, "never expire")
}
