//go:build !sim

package structures_test

import (
	"io/fs"
	"testing"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/cache"
	"github.com/casement/casement/structures/hashmap"
	"github.com/casement/casement/structures/list"
	"github.com/casement/casement/structures/queue"
	"github.com/casement/casement/structures/skiplist"
)

// lookups returns, for each kind, a Lookup of its specimen with values of type V. Each passes a nil option.
func lookups[V any](s *segment.Segment) map[string]func() error {
	return map[string]func() error{
		"queue":    func() error { return env.Err(queue.Lookup[V](s, "x", nil)) },
		"list":     func() error { return env.Err(list.Lookup[string, V](s, "x", nil)) },
		"skiplist": func() error { return env.Err(skiplist.Lookup[string, V](s, "x", nil)) },
		"map":      func() error { return env.Err(hashmap.Lookup[string, V](s, "x", nil)) },
		"cache":    func() error { return env.Err(cache.Lookup[string, V](s, "x", nil)) },
	}
}

func TestLookupNeverCreates(t *testing.T) {
	for kind := range lookups[int](nil) {
		s := testseg.New(t, env.MiB)
		env.Is(t, lookups[int](s)[kind](), fs.ErrNotExist, kind+` "x"`)
		env.Equal(t, "bytes in use", testseg.Rest(t, s).Used, 0)
		env.OK(t, specimens[kind].make(s))
		env.Is(t, lookups[string](s)[kind](), segment.ErrTypeMismatch, "string")
		for other, lookup := range lookups[int](s) {
			if other == kind {
				env.OK(t, lookup())
			} else {
				env.Is(t, lookup(), segment.ErrTypeMismatch, kind)
			}
		}
	}
}
