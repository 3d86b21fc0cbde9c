package queue_test

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/casement/casement/codec"
	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/queue"
)

var noBackoff = queue.WithBackoff(func(int) time.Duration { return 0 })

// captureLog returns what has been logged, which is to be read when nothing logs.
func captureLog(t *testing.T) *strings.Builder {
	log, before := new(strings.Builder), slog.Default()
	slog.SetDefault(slog.New(slog.NewTextHandler(log, nil)))
	t.Cleanup(func() { slog.SetDefault(before) })
	return log
}

func TestConsumeSettlesByTheHandlersResult(t *testing.T) {
	log := captureLog(t)
	s, q, _ := ends[string](t, env.MiB, queue.WithDeadLetter("dead", 3), noBackoff)
	env.Must(q.PushBatch(t.Context(), []string{"good", "error", "panic", "exit", "acks", "postpones", "eof"}))
	env.OK(t, q.CloseSend())
	env.OK(t, q.Consume(env.Context(t), 2, func(_ context.Context, d *queue.Delivery[string]) error {
		switch d.Value() {
		case "error":
			return errors.New("no")
		case "eof":
			return io.EOF
		case "panic":
			panic("boom")
		case "exit":
			runtime.Goexit()
		case "acks":
			return errors.Join(d.Ack(), errors.New("too late"))
		case "postpones":
			if d.Attempts() < 10 {
				return d.Postpone(time.Microsecond)
			}
		}
		return nil
	}))
	dead, got := env.Must(queue.Open[string](s, "dead")), map[string]string{}
	for d, err := dead.TryReceive(); err == nil; d, err = dead.TryReceive() {
		got[d.Value()] = d.LastError()
	}
	env.Same(t, "dead letters", got, map[string]string{
		"error": "no", "eof": "EOF", "panic": "panic: boom", "exit": "the handler has panicked, or ended its goroutine",
	})
	env.Equal(t, "panics logged", strings.Count(log.String(), "panic: boom"), 3)
}

func TestConsumeRunsHandlersSideBySideAndWaitsForThem(t *testing.T) {
	const goroutines = 200
	_, q, other := ends[int](t, 4*env.MiB)
	env.Must(q.PushBatch(t.Context(), make([]int, goroutines+1)))
	ctx, cancel := context.WithCancel(env.Context(t))
	var begun sync.WaitGroup
	var ended atomic.Int32
	begun.Add(goroutines)
	go func() {
		begun.Wait()
		cancel()
	}()
	env.Equal(t, "error", q.Consume(ctx, goroutines, func(ctx context.Context, _ *queue.Delivery[int]) error {
		begun.Done()
		<-ctx.Done()
		if ended.Add(1) == 1 {
			return nil
		}
		return ctx.Err()
	}), context.Canceled)
	env.Equal(t, "handlers that have returned", ended.Load(), goroutines)
	for range goroutines {
		env.Equal(t, "failures", env.Must(other.TryReceive()).Failures(), 0)
	}
	env.Equal(t, "error", env.Err(other.TryReceive()), queue.ErrEmpty)
}

func TestHandlersContextEndsAtTheDeadlineThatExtendMoves(t *testing.T) {
	const deadline = 50 * time.Millisecond
	_, q, _ := ends[int](t, env.MiB, queue.WithAckDeadline(deadline))
	env.OK(t, errors.Join(q.TryPush(1), q.CloseSend()))
	var lastError string
	env.OK(t, q.Consume(env.Context(t), 1, func(ctx context.Context, d *queue.Delivery[int]) error {
		if lastError = d.LastError(); d.Failures() > 0 {
			return nil
		}
		time.Sleep(deadline / 2)
		extendedAt := time.Now()
		isExtended := d.Extend() == nil // unless the machine is very busy
		<-ctx.Done()
		env.Require(!isExtended || time.Since(extendedAt) >= deadline, "it has ended early")
		env.Require(errors.Is(context.Cause(ctx), queue.ErrExpired), "its cause is %v", context.Cause(ctx))
		return nil
	}))
	env.Equal(t, "last error", lastError, "the ack deadline has passed")
}

// touchy is JSON, but its decoder panics at an empty message.
type touchy struct{ codec.Codec }

func (c touchy) Unmarshal(data []byte, v any) error {
	_ = data[0]
	return c.Codec.Unmarshal(data, v)
}

func TestNoMessageEndsConsume(t *testing.T) {
	log := captureLog(t)
	s := testseg.New(t, env.MiB)
	numbers := env.Must(queue.Open[int](s, "json", queue.WithCodec(touchy{codec.JSON}), queue.WithDeadLetter("dead", 1)))
	raw := env.Must(queue.Open[[]byte](s, "json"))
	env.Must(raw.PushBatch(t.Context(), [][]byte{[]byte("1"), []byte("one"), nil, []byte("2")}))
	env.OK(t, raw.CloseSend())
	sum := 0
	env.OK(t, numbers.Consume(env.Context(t), 1, func(_ context.Context, d *queue.Delivery[int]) error {
		sum += d.Value()
		return nil
	}))
	env.Equal(t, "sum", sum, 3)
	d := env.Must(env.Must(queue.Open[[]byte](s, "dead")).TryReceive())
	env.Equal(t, "the dead letter says why", strings.Contains(d.LastError(), "invalid character"), true)
	env.Equal(t, "the panic is logged", strings.Contains(log.String(), "index out of range"), true)
}

func TestConsumesOwnErrors(t *testing.T) {
	_, q, _ := ends[int](t, env.MiB)
	handle := func(context.Context, *queue.Delivery[int]) error { return nil }
	env.Is(t, q.Consume(t.Context(), 0, handle), fs.ErrInvalid, "not 0")
	env.Is(t, q.Consume(t.Context(), 1, nil), fs.ErrInvalid, "nil")
	consumed := env.Go(func() error { return q.Consume(t.Context(), 3, handle) })
	env.AwaitSleepers(t, 3)
	env.OK(t, q.Close())
	env.Is(t, consumed(), segment.ErrClosed)
}
