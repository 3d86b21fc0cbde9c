package queue_test

import (
	"errors"
	"io"
	"io/fs"
	"math"
	"testing"
	"time"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/structures/queue"
)

// leased pushes a message and receives it.
func leased[T any](q *queue.Queue[T], v T) *queue.Delivery[T] {
	env.Check(q.TryPush(v))
	return env.Must(q.TryReceive())
}

// eachDelivery receives from a queue until it ends.
func eachDelivery[T any](t *testing.T, q *queue.Queue[T], f func(*queue.Delivery[T])) error {
	for ctx := env.Context(t); ; {
		d, err := q.Receive(ctx)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		f(d)
	}
}

func TestDelayedMessageStaysAndLetsOthersPass(t *testing.T) {
	for _, delay := range []time.Duration{time.Hour, math.MaxInt64} {
		s := testseg.New(t, env.MiB)
		q := env.Must(queue.Open[int](s, "q", queue.WithLimit(2)))
		d := leased(q, 1)
		env.OK(t, d.NackAfter(delay))
		env.Is(t, d.NackAfter(delay), fs.ErrInvalid)
		env.OK(t, q.TryPush(2))
		env.Equal(t, "error", q.TryPush(3), queue.ErrFull)
		env.OK(t, errors.Join(q.CloseSend(), q.Close()))

		q = env.Must(queue.Open[int](testseg.Attach(t, s), "q"))
		env.Equal(t, "popped", env.Must(q.TryPop()), 2)
		env.Equal(t, "error", env.Err(q.TryPop()), queue.ErrEmpty)
		env.Equal(t, "length", env.Must(q.Len()), 1)
	}
}

func TestNoDelayIsANack(t *testing.T) {
	_, q, _ := ends[int](t, env.MiB)
	d := leased(q, 1)
	for _, delay := range []time.Duration{0, -1, math.MinInt64} {
		env.OK(t, d.NackAfter(delay))
		d = env.Must(q.TryReceive())
	}
	env.Equal(t, "attempts", d.Attempts(), 4)
}

func TestDelayEnds(t *testing.T) {
	const delay = 20 * time.Millisecond
	for name, take := range map[string]func(t *testing.T, in, out *queue.Queue[int]){
		"for a sleeper": func(t *testing.T, in, out *queue.Queue[int]) {
			env.OK(t, in.CloseSend())
			env.Equal(t, "popped", env.Must(out.Pop(env.Context(t))), 1)
			env.Equal(t, "error", env.Err(out.TryPop()), io.EOF)
		},
		"for one who polls": func(t *testing.T, _, out *queue.Queue[int]) {
			env.Eventually(t, "it comes", func() bool { return env.Err(out.TryReceive()) == nil })
		},
		"in a queue that is never empty": func(t *testing.T, in, out *queue.Queue[int]) {
			env.Eventually(t, "it comes", func() bool {
				env.Check(in.TryPush(0))
				return env.Must(out.TryPop()) == 1
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			_, in, out := ends[int](t, env.MiB)
			start := time.Now()
			env.OK(t, leased(in, 1).NackAfter(delay))
			take(t, in, out)
			if waited := time.Since(start); waited < delay {
				t.Errorf("it came after %v", waited)
			}
		})
	}
}

func TestCrowdRetriesManyMessages(t *testing.T) {
	const workers, retries = 200, 2
	messages := env.Scale(10_000, 1000)
	_, in, out := ends[int](t, 16*env.MiB)
	due := make([]time.Time, messages)
	for i := range messages {
		env.Check(in.TryPush(i))
	}
	env.OK(t, in.CloseSend())
	env.OK(t, env.Together(workers, func(worker int) error {
		return eachDelivery(t, []*queue.Queue[int]{in, out}[worker%2], func(d *queue.Delivery[int]) {
			i := d.Value()
			env.Require(!time.Now().Before(due[i]), "message %d is early", i)
			if d.Attempts() > retries {
				env.Check(d.Ack())
				return
			}
			delay := time.Duration(i%50) * time.Millisecond
			due[i] = time.Now().Add(delay)
			env.Check(d.NackAfter(delay))
		})
	})())
}

// The timer that ends a delay, or a deadline, wakes the receiver before it has left the handle.
func TestNoTimerKeepsAClosedQueueOpen(t *testing.T) {
	s := testseg.New(t, env.MiB)
	for round := range 300 {
		q := env.Must(queue.Open[int](s, "q", queue.WithAckDeadline(time.Duration(round%2)*time.Millisecond)))
		d := leased(q, 1)
		if round%2 == 0 {
			env.OK(t, d.NackAfter(time.Millisecond))
		}
		env.Must(q.Receive(env.Context(t)))
		env.OK(t, errors.Join(q.Close(), queue.Remove(s, "q")))
	}
}
