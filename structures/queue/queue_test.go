package queue_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/offptr"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/list"
	"github.com/casement/casement/structures/queue"
)

// ends returns handles on one queue through two attachments.
func ends[T any](t *testing.T, size int64, opts ...queue.Option) (s *segment.Segment, in, out *queue.Queue[T]) {
	s = testseg.New(t, size)
	return s, env.Must(queue.Open[T](s, "q", opts...)), env.Must(queue.Open[T](testseg.Attach(t, s), "q"))
}

func TestUsersStructs(t *testing.T) {
	type part struct {
		Name string
		Tags [2]string
	}
	type order struct {
		Parts   [2]part
		Placed  time.Time
		Never   time.Time
		Prices  []float64
		Note    offptr.Ptr[int]
		private complex64
	}
	s, in, out := ends[order](t, env.MiB)
	want := order{
		Parts:  [2]part{{"\x00\xff", [2]string{"", strings.Repeat("long", 10_000)}}},
		Placed: time.Now().In(time.FixedZone("east", 3600)), Prices: []float64{math.Inf(1), 2},
		Note: env.Must(offptr.New[int](s)), private: 1i,
	}
	env.OK(t, in.TryPush(want))
	got := env.Must(out.TryPop())
	env.OK(t, errors.Join(out.Close(), s.Close())) // the copy must not lean on the segment
	env.Equal(t, "difference", cmp.Diff(want, got, cmp.AllowUnexported(order{}, want.Note)), "")
	env.Equal(t, "location", got.Placed.Location(), time.UTC)
}

func TestBadInputToOpen(t *testing.T) {
	s := testseg.New(t, env.MiB)
	for mention, err := range map[string]error{
		"next": env.Err(queue.Open[struct{ next *int }](s, "q")),
		"Index": env.Err(queue.Open[struct {
			In [2]struct{ Index map[int]func() }
		}](s, "q")),
		"Lines":    env.Err(queue.Open[struct{ Lines []error }](s, "q")),
		"Anything": env.Err(queue.Open[struct{ Anything any }](s, "q")),
		"Target":   env.Err(queue.Open[struct{ Target offptr.Ptr[string] }](s, "q")),
		"chan":     env.Err(queue.Open[chan int](s, "q")),
	} {
		if !errors.Is(err, fs.ErrInvalid) || !strings.Contains(err.Error(), mention) || !strings.Contains(err.Error(), `queue "q"`) {
			t.Errorf("the error for %s is %v", mention, err)
		}
	}
	env.Is(t, env.Err(queue.Open[int](s, "")), fs.ErrInvalid, "1 to 255")
	env.Is(t, env.Err(queue.Open[int](s, strings.Repeat("n", 256))), fs.ErrInvalid, "1 to 255")
	env.Is(t, env.Err(queue.Open[int](s, "q", queue.WithLimit(-1))), fs.ErrInvalid, "-1")
	env.Equal(t, "bytes in use", testseg.Rest(t, s).Used, 0)
}

func TestTypesMatchByLayout(t *testing.T) {
	type mine struct{ ID int64 }
	type yours struct{ ID int64 }
	s, in, _ := ends[mine](t, env.MiB)
	env.OK(t, in.TryPush(mine{7}))
	env.Is(t, env.Err(queue.Open[struct{ ID uint64 }](s, "q")), segment.ErrTypeMismatch, "ID", "uint64")
	env.Is(t, env.Err(queue.Open[struct{ Key int64 }](s, "q")), segment.ErrTypeMismatch, "ID", "Key")
	env.Is(t, env.Err(list.Open[int, mine](s, "q")), segment.ErrTypeMismatch, "queue")
	env.Is(t, list.Remove(s, "q"), segment.ErrTypeMismatch, "queue")
	env.Equal(t, "message", env.Must(env.Must(queue.Open[yours](s, "q")).TryPop()), yours{7})
}

func TestRemove(t *testing.T) {
	s, in, out := ends[string](t, env.MiB)
	env.OK(t, errors.Join(in.TryPush("old"), in.CloseSend(), in.Close()))
	env.Is(t, queue.Remove(s, "q"), segment.ErrBusy, `"q"`)
	env.OK(t, errors.Join(out.Close(), queue.Remove(s, "q")))
	env.Is(t, queue.Remove(s, "q"), fs.ErrNotExist, `"q"`)
	q := env.Must(queue.Open[int](s, "q"))
	env.Equal(t, "error", env.Err(q.TryPop()), queue.ErrEmpty)
}

func TestUseAfterClose(t *testing.T) {
	ctx := t.Context()
	_, q, other := ends[[]byte](t, env.MiB)
	env.OK(t, errors.Join(q.TryPush(nil), q.TryPush(nil)))
	acked, nacked := env.Must(q.TryReceive()), env.Must(q.TryReceive())
	waiter := env.Go(func() error { return env.Err(q.Pop(ctx)) })
	env.AwaitSleepers(t, 1)
	env.OK(t, q.Close())
	for _, err := range []error{
		waiter(), q.Close(), q.CloseSend(), q.Push(ctx, nil), q.TryPush(nil), acked.Ack(), nacked.Nack(),
		env.Err(q.Pop(ctx)), env.Err(q.TryPop()), env.Err(q.Receive(ctx)), env.Err(q.TryReceive()), env.Err(q.Len()),
		env.Err(q.PushBatch(ctx, nil)), env.Err(q.PopBatch(ctx, nil)),
		queue.PushInPlace(ctx, q, 0, nil), queue.PopInPlace(ctx, q, nil),
	} {
		env.Is(t, err, segment.ErrClosed, `queue "q"`)
	}
	env.Equal(t, "attempts", env.Must(other.Receive(env.Context(t))).Attempts(), 2)
}

func TestEndedContextChangesNothing(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, q, _ := ends[int](t, env.MiB)
	env.OK(t, q.TryPush(1))
	for _, err := range []error{
		q.Push(ctx, 2), env.Err(q.PushBatch(ctx, []int{2})),
		env.Err(q.Pop(ctx)), env.Err(q.PopBatch(ctx, []int{0})), env.Err(q.Receive(ctx)),
	} {
		env.Equal(t, "error", err, context.Canceled)
	}
	env.Equal(t, "length", env.Must(q.Len()), 1)
}

func TestLimit(t *testing.T) {
	s, in, out := ends[int](t, env.MiB, queue.WithLimit(2))
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Millisecond)
	defer cancel()
	env.OK(t, errors.Join(in.TryPush(1), in.TryPush(2)))
	d := env.Must(out.TryReceive())
	env.Equal(t, "error", env.Must(queue.Lookup[int](s, "q", queue.WithLimit(9))).TryPush(3), queue.ErrFull)
	env.Equal(t, "error", in.Push(ctx, 3), context.DeadlineExceeded)

	pushed := env.Go(func() error { return env.Err(in.PushBatch(t.Context(), []int{3, 4, 5, 6})) })
	env.AwaitSleepers(t, 1)
	env.OK(t, d.Ack())
	for want := 2; want <= 6; want++ {
		env.Equal(t, "within the limit", env.Must(out.Len()) <= 2, true)
		env.Equal(t, "message", env.Must(out.Pop(env.Context(t))), want)
	}
	env.OK(t, pushed())
}

func TestCancelledBatchReportsItsPrefix(t *testing.T) {
	_, in, _ := ends[string](t, env.MiB, queue.WithLimit(2))
	ctx, cancel := context.WithCancel(t.Context())
	var n int
	pushed := env.Go(func() (err error) {
		n, err = in.PushBatch(ctx, []string{"a", "b", "c"})
		return err
	})
	env.AwaitSleepers(t, 1)
	cancel()
	env.Is(t, pushed(), context.Canceled)
	env.Equal(t, "pushed", n, 2)
}

func TestSecondAck(t *testing.T) {
	_, q, _ := ends[int](t, env.MiB)
	env.OK(t, errors.Join(q.TryPush(1), q.TryPush(2)))
	first := env.Must(q.TryReceive())
	env.OK(t, first.Ack())
	env.Must(q.TryReceive()) // which may take the first's place
	env.Is(t, first.Ack(), fs.ErrInvalid, "already")
	env.Is(t, first.Nack(), fs.ErrInvalid, "already")
	env.Equal(t, "length", env.Must(q.Len()), 1)
	env.Equal(t, "value", first.Value(), 1)
}

func TestCloseSend(t *testing.T) {
	_, in, out := ends[int](t, env.MiB, queue.WithLimit(1))
	env.OK(t, in.TryPush(1))
	d := env.Must(in.TryReceive())
	producer := env.Go(func() error { return in.Push(t.Context(), 2) })
	consumer := env.Go(func() error { return env.Err(out.Pop(t.Context())) })
	env.AwaitSleepers(t, 2)
	env.OK(t, errors.Join(out.CloseSend(), in.CloseSend()))
	env.Is(t, producer(), queue.ErrSendClosed, `"q"`)
	env.Equal(t, "the error while a delivery may come back", env.Err(out.TryPop()), queue.ErrEmpty)
	env.OK(t, d.Ack())
	env.Equal(t, "error", consumer(), io.EOF)
	env.Equal(t, "error", env.Err(in.TryReceive()), io.EOF)
}

func TestCloseSendLosesNoPush(t *testing.T) {
	for range env.Scale(200, 20) {
		_, in, out := ends[int](t, 16*env.MiB)
		var pushed, popped atomic.Int64
		ended := env.Together(4, func(i int) error {
			for i < 2 {
				err := in.Push(t.Context(), 1)
				if errors.Is(err, queue.ErrSendClosed) {
					return nil
				}
				env.Check(err)
				if pushed.Add(1) == 100 {
					env.Check(out.CloseSend())
				}
			}
			for _, err := range out.All(t.Context()) {
				env.Check(err)
				popped.Add(1)
			}
			return nil
		})
		env.OK(t, ended())
		env.Equal(t, "popped", popped.Load(), pushed.Load())
	}
}

func TestAllEndsEarlyAndReportsErrors(t *testing.T) {
	_, q, _ := ends[int](t, env.MiB)
	env.Must(q.PushBatch(t.Context(), []int{1, 2, 3}))
	for _, err := range q.All(t.Context()) {
		env.OK(t, err)
		break
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var seen string
	for v, err := range q.All(ctx) {
		seen += fmt.Sprintln(v, err)
		cancel()
	}
	env.Equal(t, "seen", seen, "2 <nil>\n0 context canceled\n")
}

func TestManyProducersAndConsumers(t *testing.T) {
	const producers, consumers = 4, 4
	type message struct{ Producer, N int }
	for _, limit := range []int{0, 3} { // with none, it is the segment that fills
		each := env.Scale(100_000, 4000) / (1 + 3*limit)
		s, a, b := ends[message](t, env.MiB, queue.WithLimit(limit))
		handles, ctx := []*queue.Queue[message]{a, b}, env.Context(t)
		seen := make([]atomic.Int32, producers*each)
		consumed := env.Together(consumers, func(i int) error {
			var next [producers]int
			for batch := make([]message, 1+7*(i/3)); ; {
				n, err := take(ctx, handles[i%2], batch, i == 0)
				if errors.Is(err, io.EOF) {
					return nil
				}
				for _, m := range batch[:n] {
					if m.N < next[m.Producer] || seen[m.Producer*each+m.N].Add(1) != 1 {
						err = fmt.Errorf("%+v is out of order, or came twice", m)
					}
					next[m.Producer] = m.N
				}
				if err != nil {
					return err
				}
			}
		})
		env.OK(t, env.Together(producers, func(p int) (err error) {
			for n := 0; n < each && err == nil; n += 2 {
				if q := handles[p%2]; p < 2 {
					err = errors.Join(q.Push(ctx, message{p, n}), q.Push(ctx, message{p, n + 1}))
				} else {
					_, err = q.PushBatch(ctx, []message{{p, n}, {p, n + 1}})
				}
			}
			return err
		})())
		env.OK(t, errors.Join(a.CloseSend(), consumed()))
		for i := range seen {
			if seen[i].Load() != 1 {
				t.Fatalf("message %d was lost", i)
			}
		}
		testseg.Rest(t, s)
	}
}

func take[T any](ctx context.Context, q *queue.Queue[T], into []T, receive bool) (n int, err error) {
	switch {
	case len(into) > 1:
		return q.PopBatch(ctx, into)
	case receive:
		d, err := q.Receive(ctx)
		if err != nil {
			return 0, err
		}
		into[0] = d.Value()
		return 1, d.Ack()
	}
	into[0], err = q.Pop(ctx)
	if err != nil {
		return 0, err
	}
	return 1, nil
}
