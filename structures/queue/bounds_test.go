package queue_test

import (
	"context"
	"errors"
	"io/fs"
	"testing"
	"time"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/hashmap"
	"github.com/casement/casement/structures/queue"
)

// pushAfterUntilFull delays messages by an hour until a push would wait, and returns their number.
func pushAfterUntilFull[T any](t *testing.T, q *queue.Queue[T], v T) (n int) {
	for refusals := 0; refusals < 3; { // a busy machine may end a context before the call begins
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
		err := q.PushAfter(ctx, v, time.Hour)
		cancel()
		if err == nil {
			n, refusals = n+1, 0
			continue
		}
		env.Is(t, err, context.DeadlineExceeded)
		refusals++
	}
	return n
}

func TestLimitAppliesToAQueueThatExists(t *testing.T) {
	s, in, out := ends[int](t, env.MiB)
	env.Must(in.PushBatch(t.Context(), make([]int, 5)))
	reopen := func(limit int) { env.Must(queue.Open[int](testseg.Attach(t, s), "q", queue.WithLimit(limit))) }
	reopen(3)
	reopen(0)
	env.Must(queue.Lookup[int](s, "q", queue.WithLimit(100), queue.WithMaxBytes(1)))
	env.Equal(t, "error", in.TryPush(0), queue.ErrFull)
	env.Equal(t, "length", env.Must(out.Len()), 5)

	pushed := env.Go(func() error { return in.Push(t.Context(), 0) })
	env.AwaitSleepers(t, 1)
	reopen(10)
	env.OK(t, pushed())
	env.Equal(t, "delayed messages that fit", pushAfterUntilFull(t, out, 0), 4)
	env.Equal(t, "error", in.TryPush(0), queue.ErrFull)
	stats := testseg.Rest(t, s).Objects[0]
	env.Equal(t, "length, delayed, limit and bound", [4]int{stats.Len, stats.Delayed, stats.Limit, int(stats.MaxBytes)}, [4]int{10, 4, 10, 0})
}

func TestMaxBytes(t *testing.T) {
	const bound = env.MiB
	for _, size := range []int{8, 1000, 40 * env.KiB, 200 * env.KiB} {
		s, in, out := ends[[]byte](t, 256*env.MiB)
		message := make([]byte, size)
		env.Must(queue.Open[[]byte](s, "q", queue.WithMaxBytes(bound)))
		requireAtBound := func(what string) {
			stats := testseg.Rest(t, s).Objects[0]
			if stats.Bytes < bound*3/4 || stats.Bytes > bound*9/8 || stats.MaxBytes != bound {
				t.Errorf("%s messages of %d bytes take %d, with the bound %d", what, size, stats.Bytes, stats.MaxBytes)
			}
		}
		n := 0
		for ; in.TryPush(message) == nil; n++ {
		}
		env.Equal(t, "error", in.TryPush(message), queue.ErrFull)
		requireAtBound("waiting")

		pushed := env.Go(func() error { return in.Push(t.Context(), message) })
		for range n + 1 {
			env.Must(out.Pop(env.Context(t)))
		}
		env.OK(t, pushed())
		pushAfterUntilFull(t, in, message)
		env.Eventually(t, "the chunks are freed", func() bool { return env.Must(s.Stats()).Objects[0].Bytes < bound*9/8 })
		requireAtBound("delayed")
	}
}

func TestHeldMessagesCountTowardsMaxBytes(t *testing.T) {
	_, q, _ := ends[[]byte](t, 64*env.MiB, queue.WithMaxBytes(env.MiB))
	held := 0
	for ; q.TryPush(make([]byte, 10*env.KiB)) == nil && held < 1000; held++ {
		env.Must(q.TryReceive())
	}
	if held < 80 || held > 115 {
		t.Errorf("it holds %d messages of 10 KiB", held)
	}
}

func TestMaxBytesRefusals(t *testing.T) {
	s, q, _ := ends[[]byte](t, 4*env.MiB, queue.WithMaxBytes(100*env.KiB))
	env.Is(t, env.Err(queue.Open[[]byte](s, "q", queue.WithMaxBytes(-1))), fs.ErrInvalid, "negative")
	env.OK(t, q.TryPush(make([]byte, 99*env.KiB)))
	message := make([]byte, 101*env.KiB)
	env.Is(t, q.Push(env.Context(t), message), segment.ErrNeverFits, "102400")
	env.Is(t, q.PushAfter(env.Context(t), message, 1), segment.ErrNeverFits, "102400")
}

func TestRunawayQueueLeavesRoomForOthers(t *testing.T) {
	for name, runAway := range map[string]func(*testing.T, *queue.Queue[[]byte]){
		"short":   func(t *testing.T, q *queue.Queue[[]byte]) { fill(t, q, 100) },
		"long":    func(t *testing.T, q *queue.Queue[[]byte]) { fill(t, q, 100*env.KiB) },
		"delayed": func(t *testing.T, q *queue.Queue[[]byte]) { pushAfterUntilFull(t, q, make([]byte, 1000)) },
	} {
		t.Run(name, func(t *testing.T) {
			s, q, _ := ends[[]byte](t, 16*env.MiB)
			runAway(t, q)
			if used := env.Must(s.Stats()).Used; used < 12*env.MiB {
				t.Errorf("it has taken only %d bytes", used)
			}
			m, other := env.Must(hashmap.Open[int, []byte](s, "m")), env.Must(queue.Open[[]byte](s, "other"))
			value := make([]byte, 20_000)
			for i := range 20 {
				env.OK(t, errors.Join(m.Store(i, value), other.TryPush(value), env.Err(other.TryPop())))
			}
		})
	}
}
