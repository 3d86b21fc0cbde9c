//go:build !sim

package inmemory_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"testing"
	"time"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/cache"
	"github.com/casement/casement/structures/queue"
)

func TestDelays(t *testing.T) {
	inBubble(t, func(t *testing.T, s, other *segment.Segment) {
		q, unused, producer := ints(s, "q"), ints(s, "unused"), ints(other, "q")
		for _, delay := range []time.Duration{time.Millisecond, time.Hour, age} {
			for _, receive := range []func() error{
				func() error { return env.Err(q.Pop(background)) },
				func() error {
					_, d, err := queue.ReceiveAny(background, unused, q)
					return errors.Join(err, d.Ack())
				},
			} {
				b := block(t, receive).outlasts(time.Hour)
				env.OK(t, producer.PushAfter(background, 1, delay))
				b.endsIn(delay, nil)
			}
			env.OK(t, producer.PushAfter(background, 1, delay))
			time.Sleep(delay - 1)
			env.Is(t, env.Err(q.TryPop()), queue.ErrEmpty)
			time.Sleep(time.Nanosecond)
			env.OK(t, env.Err(q.TryPop()))
		}
	})
}

func TestBackoffAndDeadLetter(t *testing.T) {
	inBubble(t, func(t *testing.T, s, other *segment.Segment) {
		q := ints(s, "q", queue.WithDeadLetter("dead", 4), queue.WithBackoff(func(n int) time.Duration { return time.Duration(n) * time.Hour }))
		env.OK(t, errors.Join(q.TryPush(1), q.CloseSend()))
		start, attempts := time.Now(), make(chan time.Duration, 4)
		env.OK(t, q.Consume(background, 8, func(context.Context, *queue.Delivery[int]) error {
			attempts <- time.Since(start)
			return io.ErrNoProgress
		}))
		for _, want := range []time.Duration{0, time.Hour, 3 * time.Hour, 6 * time.Hour} {
			env.Equal(t, "an attempt's time", <-attempts, want)
		}
		env.Equal(t, "the dead letter", env.Must(ints(other, "dead").TryPop()), 1)
	})
}

func TestAckDeadlines(t *testing.T) {
	inBubble(t, func(t *testing.T, s, other *segment.Segment) {
		for i, deadline := range []time.Duration{time.Millisecond, time.Minute, age} {
			name := fmt.Sprint("q", i)
			q, rival := ints(s, name, queue.WithAckDeadline(deadline)), ints(other, name)
			env.OK(t, errors.Join(q.TryPush(1), q.TryPush(2)))
			first := env.Must(q.TryReceive())
			time.Sleep(deadline / 2)
			second := env.Must(q.TryReceive())
			env.OK(t, first.Ack())
			b := block(t, func() error { return env.Err(rival.Pop(background)) }).outlasts(deadline - 1)
			env.OK(t, second.Extend())
			b.endsIn(deadline, nil)
			env.Is(t, second.Ack(), queue.ErrExpired)

			env.OK(t, errors.Join(q.TryPush(3), q.CloseSend()))
			block(t, func() error {
				return q.Consume(background, 1, func(ctx context.Context, d *queue.Delivery[int]) error {
					if d.Attempts() == 1 {
						<-ctx.Done()
					}
					return nil
				})
			}).endsIn(deadline, nil)
		}
	})
}

func TestExpiry(t *testing.T) {
	inBubble(t, func(t *testing.T, s, _ *segment.Segment) {
		const entries = 2000
		c := env.Must(cache.Open[int, int](s, "c", 4*env.MiB))
		has := func(k int) bool {
			_, ok, err := c.Load(k)
			env.OK(t, err)
			return ok
		}
		for _, ttl := range []time.Duration{time.Millisecond, time.Hour, 10 * age, time.Hour} { // at last beyond the real clock
			time.Sleep(time.Hour) // the ticks stop
			for k := range entries {
				env.OK(t, c.Store(k, k, ttl))
			}
			time.Sleep(ttl - 1)
			env.Equal(t, "before it expires", has(0), true)
			time.Sleep(time.Nanosecond)
			env.Equal(t, "when it expires", has(0), false)

			env.OK(t, c.Store(0, 0, ttl))
			time.Sleep(ttl + time.Second)
			env.Equal(t, "entries that have not been swept", env.Must(s.QuickStats()).Objects[0].Len, 0)
		}
	})
}

func TestLoadOrCompute(t *testing.T) {
	const waiters, timeout = 100, 30 * 24 * time.Hour
	for name, test := range map[string]struct {
		end         func(finish chan struct{}, holder *segment.Segment)
		least, most time.Duration
	}{
		"it finishes":     {func(finish chan struct{}, _ *segment.Segment) { finish <- struct{}{} }, 0, 0},
		"it dies":         {func(_ chan struct{}, holder *segment.Segment) { env.Check(holder.Close()) }, 0, 0},
		"its time passes": {func(chan struct{}, *segment.Segment) {}, timeout - time.Hour, timeout - time.Hour + tick},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, s, other *segment.Segment) {
				open := func(s *segment.Segment) *cache.Cache[int, int] {
					return env.Must(cache.Open[int, int](s, "c", env.MiB, cache.WithComputeTimeout(timeout)))
				}
				load := func(c *cache.Cache[int, int], compute func()) error {
					return env.Err(c.LoadOrCompute(background, 1, func(context.Context) (int, time.Duration, error) {
						compute()
						return 1, 0, nil
					}))
				}
				finish, c := make(chan struct{}), open(s)
				defer close(finish)
				block(t, func() error { return load(open(other), func() { <-finish }) })
				var computed atomic.Int32
				var all []*blocked
				for range waiters {
					all = append(all, block(t, func() error { return load(c, func() { computed.Add(1) }) }))
				}
				all[0].outlasts(time.Hour)
				test.end(finish, other)
				all[0].endsBetween(test.least, test.most, nil)
				for _, b := range all[1:] {
					b.endsIn(0, nil)
				}
				env.Equal(t, "at most one more computation", computed.Load() <= 1, true)
			})
		})
	}
}
