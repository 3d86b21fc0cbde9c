package queue_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/queue"
)

func openMany(s *segment.Segment, n int) (qs []*queue.Queue[int]) {
	for i := range n {
		qs = append(qs, env.Must(queue.Open[int](s, fmt.Sprint(i))))
	}
	return qs
}

func TestReceiveAnyPrefersTheEarlierAndEndsWithTheLast(t *testing.T) {
	qs, ctx := openMany(testseg.New(t, env.MiB), 3), env.Context(t)
	for _, i := range []int{2, 0, 1, 0} {
		env.OK(t, qs[i].TryPush(i))
	}
	var last *queue.Delivery[int]
	for _, want := range []int{0, 0, 1, 2} {
		if last != nil {
			env.OK(t, last.Ack())
		}
		i, d, err := queue.ReceiveAny(ctx, qs...)
		env.OK(t, err)
		env.Equal(t, "index and value", [2]int{i, d.Value()}, [2]int{want, want})
		last = d
	}
	env.OK(t, errors.Join(qs[0].CloseSend(), qs[2].CloseSend()))
	ended := env.Go(func() error {
		i, d, err := queue.ReceiveAny(ctx, qs...)
		env.Require(i == -1 && d == nil, "the end has the index %d", i)
		return err
	})
	env.AwaitSleepers(t, 2)
	env.OK(t, errors.Join(qs[1].CloseSend(), last.Ack()))
	env.Equal(t, "error", ended(), io.EOF)
}

func TestReceiveAnyNamesTheQueueAtFault(t *testing.T) {
	s, ctx := testseg.New(t, env.MiB), env.Context(t)
	qs, foreign := openMany(s, 2), openMany(testseg.New(t, env.MiB), 1)[0]
	check := func(ctx context.Context, index int, target error, qs ...*queue.Queue[int]) {
		t.Helper()
		i, _, err := queue.ReceiveAny(ctx, qs...)
		env.Is(t, err, target)
		env.Equal(t, "index", i, index)
	}
	check(ctx, -1, fs.ErrInvalid)
	check(ctx, 1, fs.ErrInvalid, qs[0], nil)
	check(ctx, 2, fs.ErrInvalid, qs[0], qs[1], foreign)

	whenAsleep := func(f func()) {
		go func() {
			env.AwaitCall(env.Panicking{}, "listener.await")
			f()
		}()
	}
	cancelled, cancel := context.WithCancel(ctx)
	whenAsleep(cancel)
	check(cancelled, -1, context.Canceled, qs[0], qs[1], qs[0])
	env.OK(t, qs[0].TryPush(1))
	check(cancelled, -1, context.Canceled, qs...)
	env.Must(qs[0].TryPop())

	whenAsleep(func() { env.Check(qs[1].Close()) })
	check(ctx, 1, segment.ErrClosed, qs...)
	env.Eventually(t, "the lookouts have ended", func() bool {
		stacks := make([]byte, env.MiB)
		return !strings.Contains(string(stacks[:runtime.Stack(stacks, true)]), "(*lookout).run")
	})
}

func TestReceiveAnyWaitsForALease(t *testing.T) {
	_, out, held := outOfLeases(t, 5000)
	received := env.Go(func() error {
		_, _, err := queue.ReceiveAny(t.Context(), out)
		return err
	})
	env.AwaitCall(t, "listener.await")
	env.OK(t, env.Err(out.Pop(env.Context(t)))) // which needs none
	env.OK(t, held[0].Ack())
	env.OK(t, received())
}

// The producer waits for each message to be taken, so that the crowd keeps falling asleep.
func TestCrowdOnManyQueuesTakesEachMessageOnce(t *testing.T) {
	const workers, queues = 200, 20
	s, ctx := testseg.New(t, 16*env.MiB), env.Context(t)
	in := openMany(s, queues)
	sides := [][]*queue.Queue[int]{in, openMany(testseg.Attach(t, s), queues)}
	var taken atomic.Int64
	progress := make(chan struct{}, 2)
	take := func(d *queue.Delivery[int]) {
		taken.Add(int64(d.Value()))
		env.Check(d.Ack())
		progress <- struct{}{}
	}
	done := env.Together(workers, func(worker int) error {
		qs := sides[worker%2]
		if worker < queues/2 {
			return eachDelivery(t, qs[worker], take)
		}
		for {
			_, d, err := queue.ReceiveAny(ctx, qs[worker%5:]...)
			if err != nil {
				env.Is(env.Panicking{}, err, io.EOF)
				return nil
			}
			take(d)
		}
	})
	rounds := env.Scale(1000, 100)
	for i := range rounds {
		env.OK(t, errors.Join(in[i%queues].TryPush(i), in[i*7%queues].TryPush(i)))
		<-progress
		<-progress
	}
	for _, q := range in {
		env.OK(t, q.CloseSend())
	}
	env.OK(t, done())
	env.Equal(t, "sum", taken.Load(), int64(rounds*(rounds-1)))
}
