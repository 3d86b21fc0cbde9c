//go:build !sim

package structures_test

import (
	"errors"
	"io/fs"
	"math"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/casement/casement/internal/layout"
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/object/inspect"
	"github.com/casement/casement/internal/structures"
	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/internal/typejson"
	"github.com/casement/casement/offptr"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/cache"
	"github.com/casement/casement/structures/hashmap"
	"github.com/casement/casement/structures/list"
	"github.com/casement/casement/structures/queue"
	"github.com/casement/casement/structures/skiplist"
	"github.com/casement/casement/structures/topic"
	"github.com/casement/casement/sync"
)

func TestFormatOfKinds(t *testing.T) {
	type pin struct {
		ID, Version uint32
		Name        string
		Roles       []object.Role
	}
	var pins []pin
	for _, k := range structures.Kinds {
		pins = append(pins, pin{k.ID(), k.Version(), k.Name(), k.Roles()})
	}
	one, two := []object.Role{object.Element}, []object.Role{object.Key, object.Value}
	env.Same(t, "kinds", pins, []pin{
		{1, 1, "value", one}, {2, 1, "domain", one}, {3, 1, "queue", one}, {4, 1, "list", two}, {5, 1, "map", two},
		{6, 1, "skiplist", two},
		{7, 1, "cache", two},
		{8, 1, "topic", one},
		{9, 1, "semaphore", one},
	})
	env.Equal(t, "a tag", object.TagOf(structures.Kinds[2]), 1<<32|3)
}

// Versions of one structure share an ID and a name.
func TestKindsAreDistinct(t *testing.T) {
	for i, k := range structures.Kinds {
		for _, earlier := range structures.Kinds[:i] {
			if object.TagOf(k) == object.TagOf(earlier) || (k.ID() == earlier.ID()) != (k.Name() == earlier.Name()) {
				t.Errorf("%s (%#x) clashes with %s (%#x)", k.Name(), object.TagOf(k), earlier.Name(), object.TagOf(earlier))
			}
		}
		env.Equal(t, "the kind found by its tag", structures.Kinds.Find(object.TagOf(k)), k)
	}
}

// specimen makes an object "x" with one element. Nothing keeps it open once its segment is closed.
type specimen struct {
	make     func(*segment.Segment) error
	dump     string // a regular expression
	hasBytes bool   // the kind has a byte-level API
}

var specimens = map[string]specimen{
	"cache": {func(s *segment.Segment) error {
		c := env.Must(cache.Open[string, int](s, "x", env.MiB))
		return errors.Join(c.Store("expired", 1, 1), c.Store("k", 7, math.MaxInt64), c.Close())
	}, `{"key":"k","expires":"2262-04-11T23:47:16.854775807Z","value":7}`, true},
	"value": {func(s *segment.Segment) error {
		*env.Must(offptr.Named[int](s, "x", nil)).Deref(s) = 7
		return nil
	}, `{"value":7}`, false},
	"domain": {func(s *segment.Segment) error {
		d := env.Must(offptr.OpenDomain(s, "x", func(*offptr.Guard[int], offptr.Ptr[int]) bool { return true }))
		return errors.Join(d.Do(func(g *offptr.Guard[int]) error {
			p := env.Must(g.New())
			*g.Deref(p) = 7
			g.Link(g.Root(0), offptr.Ptr[int]{}, p)
			return nil
		}), d.Close())
	}, `{"offset":\d+,"value":7}`, false},
	"queue": {func(s *segment.Segment) error {
		q := env.Must(queue.Open[int](s, "x"))
		return errors.Join(q.TryPush(7), q.Close())
	}, `{"attempts":0,"state":"ready","failures":0,"value":7}`, true},
	"topic": {func(s *segment.Segment) error {
		t := env.Must(topic.Open[int](s, "x"))
		return errors.Join(t.Publish(7), env.Err(t.Resume("reader", topic.Oldest)), t.Close())
	}, `{"value":7}`, true},
	"semaphore": {func(s *segment.Segment) error {
		env.Check(env.Must(sync.OpenSemaphore(s, "x", 1)).Close())
		return env.Err(env.Must(sync.OpenSemaphore(s, "x", 3)).TryAcquire())
	}, `{"pid":\d+,"program":"[^"]+","value":{}}`, false},
	"list": {func(s *segment.Segment) error {
		l := env.Must(list.Open[string, int](s, "x"))
		return errors.Join(l.Store("k", 7), l.Close())
	}, `{"key":"k","value":7}`, true},
	"skiplist": {func(s *segment.Segment) error {
		m := env.Must(skiplist.Open[string, int](s, "x"))
		return errors.Join(m.Store("k", 7), m.Close())
	}, `{"key":"k","value":7}`, true},
	"map": {func(s *segment.Segment) error {
		m := env.Must(hashmap.Open[string, int](s, "x"))
		return errors.Join(m.Store("k", 7), m.Close())
	}, `{"key":"k","value":7}`, true},
}

func TestEveryKindWorksWithoutItsGoTypes(t *testing.T) {
	for _, k := range structures.Kinds {
		t.Run(k.Name(), func(t *testing.T) {
			sample, ok := specimens[k.Name()]
			env.Equal(t, "it has a specimen", ok, true)
			s := testseg.New(t, env.MiB)
			maker := testseg.Attach(t, s)
			env.OK(t, sample.make(maker))
			tool := object.Of(testseg.Attach(t, s))

			env.OK(t, tool.Check())
			env.Equal(t, "the kind found by its name", env.Must(tool.KindOf("x")), k)
			counted := env.Must(inspect.FullStats(tool)).Objects[0]
			env.Equal(t, "kind", counted.Kind, k.Name())
			env.Equal(t, "length", counted.Len, 1)
			var dump strings.Builder
			env.OK(t, inspect.Dump(tool, "x", &dump))
			if !regexp.MustCompile("^" + sample.dump + "\n$").MatchString(dump.String()) {
				t.Errorf("its dump is %q, want %s", &dump, sample.dump)
			}

			c, err := k.Open(tool, "x", object.Options{})
			if sample.hasBytes {
				env.OK(t, err)
				env.Equal(t, "length", env.Must(c.Len()), 1)
				if slices.Contains(k.Roles(), object.Key) {
					useKeys(t, c.(object.Keyed))
				}
				env.OK(t, c.Clear())
				env.Equal(t, "length after Clear", env.Must(c.Len()), 0)
				env.OK(t, c.Close())
				c, err = k.Open(tool, "missing", object.Options{})
				env.Is(t, err, fs.ErrNotExist, k.Name()+` "missing"`)
			} else {
				env.Is(t, err, errors.ErrUnsupported, k.Name()+` "x"`)
			}
			env.Equal(t, "the container that comes with an error", c, nil)

			env.OK(t, maker.Close())
			env.OK(t, tool.Remove(k, "x"))
			env.Equal(t, "bytes in use", testseg.Rest(t, s).Used, 0)
		})
	}
}

// useKeys takes a specimen, in which "k" is 7.
func useKeys(t *testing.T, c object.Keyed) {
	keyType, valueType := c.Types()
	load := func(key []byte) (text string) {
		env.Must(c.Load(key, func(value []byte) { text = string(env.Must(typejson.Append(valueType, nil, value))) }))
		return text
	}
	env.Equal(t, "the value that Go stored", load(env.Must(typejson.ParseKey(keyType, []byte(`"k"`)))), "7")
	key := []byte("more than\x00eight bytes")
	env.OK(t, c.Store(key, env.Must(typejson.Parse(valueType, []byte("8"), 8)), 0))
	env.Is(t, c.Store(key, []byte{9}, 0), layout.ErrMalformed)
	env.Equal(t, "the value stored", load(key), "8")
	env.Equal(t, "found by Delete", env.Must(c.Delete(key)), true)
	env.Equal(t, "found by a second Delete", env.Must(c.Delete(key)), false)
	env.Equal(t, "found by Delete after its expiry", env.Must(c.Delete([]byte("expired"))), false)
}
