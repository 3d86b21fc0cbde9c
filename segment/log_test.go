package segment_test

import (
	"context"
	"testing"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/cache"
	"github.com/casement/casement/structures/queue"
)

func TestLoggerHearsWhatHasNoCaller(t *testing.T) {
	var logged env.Log
	ctx := env.Context(t)
	s := testseg.Keep(t, env.Must(segment.Anonymous(16*env.MiB, segment.WithLogger(logged.Logger()), segment.WithLogger(nil))))

	env.Must(cache.Open[int, int](s, "c", 2*env.MiB))
	for range 100 {
		env.OK(t, env.Must(cache.Open[int, int](s, "c", env.MiB)).Close())
	}
	env.Equal(t, "lines on the cache's bound", logged.Count("cache=c"), 1)

	jobs := env.Must(queue.Open[[]byte](s, "jobs", queue.WithDeadLetter("dead", 1)))
	env.OK(t, jobs.Push(ctx, make([]byte, 100*env.KiB)))
	testseg.Fill(t, s)
	consuming, stop := context.WithCancel(ctx)
	wait := env.Go(func() error {
		return jobs.Consume(consuming, 1, func(context.Context, *queue.Delivery[[]byte]) error { panic("bad job") })
	})
	logged.Await(t, "bad job")
	logged.Await(t, "has refused a message")
	stop()
	env.Is(t, wait(), context.Canceled)
}
