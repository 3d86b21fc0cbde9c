package queue_test

// Shortages and races in which a queue must keep moving.

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/queue"
	"github.com/casement/casement/txn"
)

// onceItSleeps starts a call, makes room for it once so many goroutines sleep, and returns its error.
func onceItSleeps(t *testing.T, sleepers int, call func() error, makeRoom func()) error {
	wait := env.Go(call)
	env.AwaitSleepers(t, sleepers)
	makeRoom()
	return wait()
}

func TestLongListHidesNoReturnedMessage(t *testing.T) {
	const n = 300
	s := testseg.New(t, 16*env.MiB)
	open := func() *queue.Queue[int] { return env.Must(queue.Open[int](s, "q")) }
	first, a, b := open(), open(), open()
	for i := range n {
		env.Check(first.TryPush(i))
		env.Must(first.TryReceive())
	}
	env.Check(first.Close())
	env.Check(env.Must(a.TryReceive()).Ack()) // a lists them all
	for range n - 2 {
		env.Check(env.Must(b.TryReceive()).Ack())
	}
	env.Check(env.Must(b.TryReceive()).Nack())
	_, err := a.Receive(env.Context(t))
	env.OK(t, err)
}

func TestPostponingEverythingInAFullSegment(t *testing.T) {
	env.SkipUnderRace(t)
	s := testseg.New(t, 2*env.MiB)
	q := env.Must(queue.Open[int](s, "q"))
	n := 0
	for ; q.TryPush(n) == nil; n++ {
	}
	for {
		d, err := q.TryReceive()
		if err != nil {
			env.Is(t, err, segment.ErrNoSpace)
			break
		}
		env.Check(d.Postpone(time.Second))
		if d.Attempts() > 1 { // on a slow machine the first are due before the leases run out
			break
		}
	}
	for i := range n {
		d, err := q.Receive(env.Context(t))
		if err != nil {
			t.Fatalf("after %d of %d: %v", i, n, err)
		}
		env.Check(d.Ack())
	}
}

func TestPushDoesNotWaitBehindATransaction(t *testing.T) {
	s := testseg.New(t, 16*env.MiB)
	q := env.Must(queue.Open[int](s, "q", queue.WithLimit(10)))
	for i := range 10 {
		env.Check(q.TryPush(i))
	}
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error)
	go func() {
		done <- txn.Do(ctx, s, func(tx *txn.Tx) (err error) {
			for i := range 8 {
				err = errors.Join(err, q.In(tx).Push(i))
			}
			return err
		})
	}()
	defer func() {
		cancel()
		env.Is(t, <-done, context.Canceled)
	}()
	env.AwaitSleepers(t, 1)
	env.OK(t, onceItSleeps(t, 2, func() error { return q.Push(t.Context(), 1) }, func() { env.Must(q.TryPop()) }))
}

func TestShortPushDoesNotWaitBehindALongOne(t *testing.T) {
	s := testseg.New(t, 16*env.MiB)
	q := env.Must(queue.Open[[]byte](s, "q", queue.WithMaxBytes(100_000)))
	for q.TryPush(make([]byte, 1000)) == nil {
	}
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error)
	go func() { done <- q.Push(ctx, make([]byte, 90_000)) }()
	defer func() {
		cancel()
		env.Is(t, <-done, context.Canceled)
	}()
	env.AwaitSleepers(t, 1)
	env.OK(t, onceItSleeps(t, 2, func() error { return q.Push(t.Context(), make([]byte, 1000)) }, func() {
		for range 50 {
			env.Must(q.TryPop())
		}
	}))
}

func TestLongPushDoesNotStarveUnderMaxBytes(t *testing.T) {
	s := testseg.New(t, 16*env.MiB)
	open := func() *queue.Queue[[]byte] {
		return env.Must(queue.Open[[]byte](testseg.Attach(t, s), "q", queue.WithMaxBytes(100_000)))
	}
	short, long, out := open(), open(), open()
	for short.TryPush(make([]byte, 1000)) == nil {
	}
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error, 2)
	go func() {
		for short.Push(ctx, make([]byte, 1000)) == nil {
		}
		done <- nil
	}()
	go func() {
		for env.Err(out.Pop(ctx)) == nil {
			time.Sleep(2 * time.Millisecond)
		}
		done <- nil
	}()
	defer func() {
		cancel()
		env.OK(t, errors.Join(<-done, <-done))
	}()
	env.OK(t, long.Push(env.Context(t), make([]byte, 50_000)))
}

func TestConsumedChunkDoesNotCountAgainstMaxBytes(t *testing.T) {
	s := testseg.New(t, 64*env.MiB)
	q := env.Must(queue.Open[[]byte](s, "q", queue.WithMaxBytes(100_000)))
	env.Check(q.PushAfter(t.Context(), nil, time.Hour))
	for range 3 {
		env.OK(t, q.TryPush(make([]byte, 60_000)))
		env.Must(q.TryPop())
	}
}

func TestLogsTurnWithNoLease(t *testing.T) {
	s := testseg.New(t, 2*env.MiB)
	q := env.Must(queue.Open[int](s, "q"))
	for i := range 1000 {
		env.Check(q.TryPush(i))
	}
	testseg.Fill(t, s)
	var held []*queue.Delivery[int]
	for {
		d, err := q.TryReceive()
		if err != nil {
			env.Is(t, err, segment.ErrNoSpace)
			break
		}
		held = append(held, d)
	}
	for _, d := range held {
		env.Check(d.Postpone(time.Nanosecond))
	}
	env.Check(env.Must(q.TryReceive()).Postpone(time.Nanosecond))
	_, err := q.Receive(env.Context(t))
	env.OK(t, err)
}

func TestAStageGoesOnWhenTheShareIsFreeAgain(t *testing.T) {
	s := testseg.New(t, 16*env.MiB)
	q := env.Must(queue.Open[[]byte](s, "q"))
	fill(t, q, 1000)
	d := env.Must(q.TryReceive())
	free := testseg.Fill(t, s)
	env.OK(t, onceItSleeps(t, 1, func() error { return txn.Do(t.Context(), s, pushAll(q, [][]byte{d.Value()}, d)) }, free))
}

func TestAStageThatDelaysGoesOnBelowTheLimit(t *testing.T) {
	s := testseg.New(t, 16*env.MiB)
	in, out := env.Must(queue.Open[[]byte](s, "in")), env.Must(queue.Open[int](s, "out", queue.WithLimit(2)))
	env.Check(errors.Join(out.TryPush(1), out.TryPush(2)))
	fill(t, in, 1000)
	d := env.Must(in.TryReceive())
	stage := func(tx *txn.Tx) error { return errors.Join(d.AckIn(tx), out.In(tx).PushAfter(3, time.Second)) }
	env.OK(t, onceItSleeps(t, 1, func() error { return txn.Do(t.Context(), s, stage) }, func() { env.Must(out.TryPop()) }))
}

// The flow takes the room that each pop makes, before the next pop.
func TestTransactionDoesNotStarveAtTheLimit(t *testing.T) {
	s, in, out := ends[int](t, env.MiB, queue.WithLimit(10))
	for out.TryPush(0) == nil {
	}
	var isThrough atomic.Bool
	ctx := env.Context(t)
	pushed := env.Go(func() error {
		defer isThrough.Store(true)
		return txn.Do(ctx, s, pushAll(in, make([]int, 8)))
	})
	for !isThrough.Load() {
		_, _ = out.TryPop()
		for out.TryPush(0) == nil {
		}
	}
	env.OK(t, pushed())
}
