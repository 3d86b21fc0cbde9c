package segment_test

import (
	"errors"
	"fmt"
	"testing"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/cache"
	"github.com/casement/casement/structures/hashmap"
	"github.com/casement/casement/structures/list"
	"github.com/casement/casement/structures/queue"
	"github.com/casement/casement/structures/skiplist"
	"github.com/casement/casement/structures/topic"
	"github.com/casement/casement/sync"
)

// makeSmall has, for each kind, a way to make an object with so many elements.
var makeSmall = map[string]func(s *segment.Segment, name string, n int) error{
	"map": func(s *segment.Segment, name string, n int) error {
		m, err := hashmap.Open[int, int](s, name)
		return repeat(n, err, func(i int) error { return m.Store(i, i) })
	},
	"skip list": func(s *segment.Segment, name string, n int) error {
		m, err := skiplist.Open[int, int](s, name)
		return repeat(n, err, func(i int) error { return m.Store(i, i) })
	},
	"list": func(s *segment.Segment, name string, n int) error {
		l, err := list.Open[int, int](s, name)
		return repeat(n/4, err, func(i int) error { return l.Store(-i, i) })
	},
	"cache": func(s *segment.Segment, name string, n int) error {
		c, err := cache.Open[int, int](s, name, env.MiB)
		return repeat(n/2, err, func(i int) error { return c.Store(i, i, 0) })
	},
	"queue": func(s *segment.Segment, name string, n int) error {
		q, err := queue.Open[int](s, name)
		return repeat(n, err, func(i int) error { return q.TryPush(i) })
	},
	"topic": func(s *segment.Segment, name string, n int) error {
		t, err := topic.Open[int](s, name, topic.WithRetention(64*env.KiB))
		return repeat(n, err, func(i int) error { return t.Publish(i) })
	},
	"semaphore": func(s *segment.Segment, name string, n int) error {
		m, err := sync.OpenSemaphore(s, name, n)
		return repeat(n/10, err, func(int) error { return env.Err(m.TryAcquire()) })
	},
}

func repeat(n int, err error, step func(i int) error) error {
	for i := 0; i < n && err == nil; i++ {
		err = step(i)
	}
	return err
}

// Small objects are made while a large map fills the segment. What they have that cannot move must lie together.
func TestSmallObjectsDoNotSplitTheFreeMemory(t *testing.T) {
	env.SkipUnderRace(t)
	ceiling := env.Scale(64, 16) * env.MiB
	for kind, make := range makeSmall {
		for _, c := range []struct{ every, elements int }{{600, 200}, {600, 3000}, {100, 200}}[env.Scale(0, 2):] {
			t.Run(fmt.Sprint(kind, c), func(t *testing.T) {
				s := testseg.New(t, int64(ceiling))
				large, stored := newMapStore(s, "large"), 0
				large.fill(t, func() int {
					stored++
					if stored%(c.every*ceiling/(64*env.MiB)) == 0 {
						if err := make(s, fmt.Sprint(stored), c.elements*ceiling/(64*env.MiB)); !errors.Is(err, segment.ErrNoSpace) {
							env.OK(t, err)
						}
					}
					return 1000
				})
				large.deleteIf(t, func(int) bool { return true })
				requireRoom(t, s, large, ceiling/64-1000)
			})
		}
	}
}
