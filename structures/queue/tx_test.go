package queue_test

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"testing"
	"time"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/queue"
	"github.com/casement/casement/txn"
)

// pushAll is a transaction's function that pushes to a queue, and acks the deliveries.
func pushAll[T any](q *queue.Queue[T], vs []T, acks ...*queue.Delivery[T]) func(*txn.Tx) error {
	return func(tx *txn.Tx) (err error) {
		for _, v := range vs {
			err = errors.Join(err, q.In(tx).Push(v))
		}
		for _, d := range acks {
			err = errors.Join(err, d.AckIn(tx))
		}
		return err
	}
}

func TestTransactionMovesAMessageOrDoesNothing(t *testing.T) {
	s, from, _ := ends[int](t, env.MiB)
	to, d := env.Must(queue.Open[int](s, "to")), leased(from, 1)
	for _, result := range []error{io.ErrNoProgress, nil} {
		env.Equal(t, "error", txn.Do(t.Context(), s, func(tx *txn.Tx) error {
			env.OK(t, errors.Join(to.In(tx).PushAfter(3, 1), pushAll(to, []int{2}, d)(tx), to.In(tx).PushAfter(4, time.Hour)))
			env.Equal(t, "lengths", [2]int{env.Must(from.Len()), env.Must(to.Len())}, [2]int{1, 0})
			return result
		}), result)
	}
	env.Equal(t, "lengths", [2]int{env.Must(from.Len()), env.Must(to.Len())}, [2]int{0, 3})
	first, second := env.Must(to.TryPop()), env.Must(to.TryPop()) // either kind of message may have the first turn
	env.Equal(t, "messages", [2]int{min(first, second), max(first, second)}, [2]int{2, 3})
	env.Is(t, d.Ack(), fs.ErrInvalid)
	testseg.Rest(t, s)
}

func TestLargeTransaction(t *testing.T) {
	const n = 10_000
	s, q, _ := ends[[]byte](t, 64*env.MiB)
	other := env.Must(queue.Open[[]byte](s, "q"))
	held, messages := make([]*bytesDelivery, n), make([][]byte, n)
	for i := range n {
		held[i], messages[i] = leased(other, nil), env.Pattern(uint64(i), 1+i%100+i%1000/999*200*env.KiB)
	}
	env.Is(t, txn.Do(t.Context(), s, pushAll(q, messages, append(held, held[n-1])...)), fs.ErrInvalid, "settled")
	env.OK(t, txn.Do(t.Context(), s, func(tx *txn.Tx) error {
		for _, m := range messages {
			env.Check(q.In(tx).PushAfter(m, time.Hour))
		}
		return pushAll(q, messages, held...)(tx)
	}))
	for _, want := range messages {
		env.Same(t, "message", env.Must(q.TryPop()), want)
	}
	stats := testseg.Rest(t, s).Objects[0]
	env.Equal(t, "length, delayed and added", [3]int{stats.Len, stats.Delayed, int(stats.Added)}, [3]int{n, n, 3 * n})
}

func TestTransactionWaitsForRoom(t *testing.T) {
	message := make([]byte, 20*env.KiB)
	for name, option := range map[string]queue.Option{"limit": queue.WithLimit(5), "bytes": queue.WithMaxBytes(200 * env.KiB), "segment": nil} {
		t.Run(name, func(t *testing.T) {
			s, in, out := ends[[]byte](t, 2*env.MiB, option)
			n := 0
			for ; in.TryPush(message) == nil; n++ {
			}
			two := pushAll(in, [][]byte{message, message})
			ctx, cancel := context.WithTimeout(t.Context(), 5*time.Millisecond)
			defer cancel()
			env.Is(t, txn.Do(ctx, s, two), context.DeadlineExceeded)
			done := env.Go(func() error { return txn.Do(t.Context(), s, two) })
			env.AwaitSleepers(t, 1)
			for range n + 2 {
				env.Must(out.Pop(env.Context(t)))
			}
			env.OK(t, done())
		})
	}
}

func TestOwnAcksMakeRoom(t *testing.T) {
	message := make([]byte, 20*env.KiB)
	for name, option := range map[string]queue.Option{"limit": queue.WithLimit(5), "bytes": queue.WithMaxBytes(200 * env.KiB), "segment": nil} {
		t.Run(name, func(t *testing.T) {
			s, q, _ := ends[[]byte](t, 4*env.MiB, option)
			for q.TryPush(message) == nil {
			}
			length := env.Must(q.Len())
			for range 500 {
				env.OK(t, txn.Do(env.Context(t), s, pushAll(q, [][]byte{message}, env.Must(q.TryReceive()))))
			}
			env.Equal(t, "length", env.Must(q.Len()), length)
		})
	}
}

func TestTransactionThatCanNeverFit(t *testing.T) {
	message := make([]byte, 400*env.KiB)
	for _, option := range []queue.Option{queue.WithLimit(2), queue.WithMaxBytes(env.MiB / 2), nil} {
		s, q, _ := ends[[]byte](t, env.MiB, option)
		env.OK(t, q.TryPush(nil)) // so that waiting might seem worthwhile
		env.Is(t, txn.Do(env.Context(t), s, pushAll(q, [][]byte{message, message, message})), segment.ErrNeverFits, `"q"`)
		env.Equal(t, "length", testseg.Rest(t, s).Objects[0].Len, 1)
	}
}

func TestTransactionInAFullSegment(t *testing.T) {
	s, q, _ := ends[[]byte](t, env.MiB)
	d := leased(q, nil)
	testseg.Fill(t, s)
	env.Is(t, txn.Do(env.Context(t), s, pushAll(q, [][]byte{make([]byte, 20*env.KiB)}, d)), segment.ErrNoSpace)
	env.OK(t, txn.Do(env.Context(t), s, d.AckIn))
}

func TestTransactionsRefusals(t *testing.T) {
	s, q, foreign := ends[int](t, env.MiB)
	ignoring := func(f func(*txn.Tx) error) error {
		return txn.Do(t.Context(), s, func(tx *txn.Tx) error {
			_ = errors.Join(q.In(tx).Push(9), f(tx))
			return nil
		})
	}
	d := leased(q, 1)
	env.Is(t, ignoring(pushAll(q, nil, d, d)), fs.ErrInvalid, "settled")
	env.Is(t, ignoring(func(tx *txn.Tx) error { return errors.Join(d.AckIn(tx), d.Ack()) }), fs.ErrInvalid, "settled")
	env.Is(t, ignoring(d.AckIn), fs.ErrInvalid, "settled", `"q"`)
	env.Is(t, txn.Do(t.Context(), s, pushAll(foreign, []int{1})), fs.ErrInvalid, "another Segment")
	d = leased(foreign, 1)
	env.Is(t, txn.Do(t.Context(), s, d.AckIn), fs.ErrInvalid, "another Segment")
	env.OK(t, d.Ack())

	var kept queue.TxQueue[int]
	env.OK(t, txn.Do(t.Context(), s, func(tx *txn.Tx) error {
		kept = q.In(tx)
		return nil
	}))
	env.Is(t, kept.Push(1), fs.ErrInvalid, "has returned")

	hasty := env.Must(queue.Open[int](s, "q", queue.WithAckDeadline(20*time.Millisecond)))
	d = leased(hasty, 1)
	env.Is(t, ignoring(func(tx *txn.Tx) error {
		return errors.Join(d.AckIn(tx), env.Must(foreign.Receive(env.Context(t))).Ack())
	}), queue.ErrExpired)

	env.OK(t, q.CloseSend())
	env.Is(t, txn.Do(t.Context(), s, pushAll(q, []int{1})), queue.ErrSendClosed)
	env.Is(t, txn.Do(t.Context(), s, func(tx *txn.Tx) error { return q.In(tx).PushAfter(1, 1) }), queue.ErrSendClosed)
	env.Equal(t, "error", env.Err(q.TryPop()), io.EOF)
}

func TestStageAllocatesNothing(t *testing.T) {
	if env.Race {
		t.Skip("the race detector allocates")
	}
	s, from, _ := ends[int](t, 16*env.MiB)
	to, ctx := env.Must(queue.Open[int](s, "to")), t.Context()
	env.Equal(t, "allocations", testing.AllocsPerRun(5000, func() {
		env.Check(from.TryPush(1))
		d, err := from.Receive(ctx)
		env.Check(err)
		env.Check(txn.Do(ctx, s, func(tx *txn.Tx) error {
			env.Check(to.In(tx).Push(d.Value()))
			return d.AckIn(tx)
		}))
		env.Must(to.TryPop())
	}), 0)
}
