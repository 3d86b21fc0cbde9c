package queue_test

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"testing"

	"github.com/casement/casement/codec"
	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/queue"
)

func objectsIn(s *segment.Segment) int { return len(env.Must(s.Stats()).Objects) }

func TestQueueEndsWithItsCreator(t *testing.T) {
	for name, end := range map[string]func(*segment.Segment, *queue.Queue[int]) error{
		"its handle":  func(_ *segment.Segment, q *queue.Queue[int]) error { return q.Close() },
		"its segment": func(s *segment.Segment, _ *queue.Queue[int]) error { return s.Close() },
	} {
		for _, c := range []codec.Codec{nil, codec.JSON} {
			t.Run(fmt.Sprint(name, " with codec ", c != nil), func(t *testing.T) {
				s, opts := testseg.New(t, env.MiB), []queue.Option{queue.WithAutoRemove(), queue.WithCodec(c)}
				client := testseg.Attach(t, s)
				creator := env.Must(queue.Open[int](client, "q", opts...))
				env.OK(t, env.Must(queue.Open[int](client, "q", opts...)).Close()) // which has not created it
				replier := env.Must(queue.Lookup[int](s, "q", opts...))
				env.OK(t, replier.TryPush(1))

				env.OK(t, end(client, creator))
				env.Is(t, replier.TryPush(2), queue.ErrSendClosed)
				env.Equal(t, "popped", env.Must(replier.TryPop()), 1)
				env.Equal(t, "error", env.Err(replier.TryPop()), io.EOF)
				env.OK(t, replier.Close())
				env.Equal(t, "objects", objectsIn(s), 0)
				env.Is(t, env.Err(queue.Lookup[int](s, "q", opts...)), fs.ErrNotExist)
			})
		}
	}
}

func TestQueuesOfAClosedSegmentAreRemovedUnasked(t *testing.T) {
	s := testseg.New(t, 16*env.MiB)
	client := testseg.Attach(t, s)
	env.OK(t, env.Must(queue.Open[int](client, "lasting")).Close())
	env.Must(queue.Open[int](client, "lasting", queue.WithAutoRemove()))
	for i := range env.Scale(1000, 100) {
		env.OK(t, env.Must(queue.Open[int](client, fmt.Sprint(i), queue.WithAutoRemove())).TryPush(1))
	}
	env.OK(t, client.Close())
	env.Eventually(t, "they are removed", func() bool { return objectsIn(s) == 1 })
	env.OK(t, queue.Remove(s, "lasting"))
	env.Equal(t, "bytes in use", testseg.Rest(t, s).Used, 0)
}

func TestAnAbandonedNameCanBeUsedAgainAtOnce(t *testing.T) {
	s := testseg.New(t, env.MiB)
	for range 100 {
		client := testseg.Attach(t, s)
		q := env.Must(queue.Open[int](client, "q", queue.WithAutoRemove()))
		env.Equal(t, "length", env.Must(q.Len()), 0)
		env.OK(t, errors.Join(q.TryPush(1), client.Close()))
	}
	env.Is(t, env.Err(queue.Lookup[int](s, "q")), fs.ErrNotExist)
}

func TestCreatorsCloseWakesAPusherInAFullSegment(t *testing.T) {
	s, creator, replier := ends[int](t, env.MiB, queue.WithAutoRemove(), queue.WithLimit(1))
	env.OK(t, replier.TryPush(1))
	testseg.Fill(t, s)
	pushed := env.Go(func() error { return replier.Push(t.Context(), 2) })
	env.AwaitSleepers(t, 1)
	env.OK(t, creator.Close())
	env.Is(t, pushed(), queue.ErrSendClosed)
	env.OK(t, replier.Close())
	env.Is(t, env.Err(queue.Lookup[int](s, "q")), fs.ErrNotExist)
}
