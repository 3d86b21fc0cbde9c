//go:build !sim

package inmemory_test

import (
	"testing"
	"time"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/offptr"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/cache"
	"github.com/casement/casement/structures/queue"
)

// Nobody notifies a producer when another object frees memory.
func TestPushGetsMemoryFromElsewhere(t *testing.T) {
	inBubble(t, func(t *testing.T, s, other *segment.Segment) {
		q := env.Must(queue.Open[[]byte](s, "q"))
		env.OK(t, q.TryPush(nil))
		free := testseg.Fill(t, other)
		b := block(t, func() error { return q.Push(background, make([]byte, env.MiB)) }).outlasts(age)
		free()
		b.endsBetween(0, 4*tick, nil)
	})
}

func TestIdleMemoryGoesBack(t *testing.T) {
	inBubble(t, func(t *testing.T, s, _ *segment.Segment) {
		for range 20 { // any of which could be the trimmer
			testseg.Attach(t, s)
		}
		block := env.Must(offptr.MakeSlice[byte](s, 12*env.MiB))
		time.Sleep(age)
		env.OK(t, offptr.FreeSlice(s, block))
		time.Sleep(time.Minute)
		env.Equal(t, "it has gone back", testseg.Committed(s) < 2*env.MiB, true)
	})
}

// An allocation that fails just after a Trim waits for the trimmer, and may hold a lock that the others want.
func TestFullSegmentAfterTrim(t *testing.T) {
	inBubble(t, func(t *testing.T, s, _ *segment.Segment) {
		env.OK(t, offptr.FreeSlice(s, env.Must(offptr.MakeSlice[byte](s, 12*env.MiB))))
		env.OK(t, s.Trim())
		start := time.Now()
		env.Must(offptr.MakeSlice[byte](s, 12*env.MiB))
		env.Is(t, env.Together(4, func(int) error { return env.Err(offptr.MakeSlice[byte](s, 8*env.MiB)) })(), segment.ErrNoSpace)
		env.Equal(t, "the time that has passed", time.Since(start), 0)
	})
}

// A call that has its per-call context as the ticks would stop must not hide the later calls from them.
func TestTicksOutlastALongCallback(t *testing.T) {
	inBubble(t, func(t *testing.T, s, _ *segment.Segment) {
		c := env.Must(cache.Open[int, int](s, "c", env.MiB))
		env.Must(c.Update(1, func(int, time.Duration, bool) (int, time.Duration, cache.Op) {
			time.Sleep(time.Hour)
			return 1, time.Second, cache.Set
		}))
		time.Sleep(2 * time.Minute)
		env.Equal(t, "entries that have not been swept", env.Must(s.QuickStats()).Objects[0].Len, 0)
	})
}

func TestCloseDuringACallback(t *testing.T) {
	inBubble(t, func(t *testing.T, s, _ *segment.Segment) {
		q := env.Must(queue.Open[[]byte](s, "q"))
		env.OK(t, q.TryPush(nil))
		env.OK(t, queue.PopInPlace(background, q, func([]byte) error { return s.Close() }))
		env.Equal(t, "unmapped", s.Base() == nil, true)
	})
}
