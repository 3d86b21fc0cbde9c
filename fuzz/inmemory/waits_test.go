//go:build !sim

package inmemory_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/offptr"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/queue"
	"github.com/casement/casement/structures/topic"
	"github.com/casement/casement/sync"
	"github.com/casement/casement/txn"
)

// A wait has a call on one attachment, for which release, or the other's death if that is nil, is what it waits for.
type wait struct {
	call    func(context.Context) error
	release func() error
}

var waits = map[string]func(s, other *segment.Segment) wait{
	"Pop": func(s, other *segment.Segment) wait {
		q := ints(s, "q")
		return wait{func(ctx context.Context) error { return env.Err(q.Pop(ctx)) }, func() error { return ints(other, "q").TryPush(1) }}
	},
	"Receive": func(s, other *segment.Segment) wait {
		q := ints(s, "q", queue.WithAckDeadline(time.Second))
		env.Check(q.TryPush(1))
		env.Check(env.Must(q.TryReceive()).Ack()) // it keeps the lease
		return wait{func(ctx context.Context) error { return env.Err(q.Receive(ctx)) }, func() error { return ints(other, "q").TryPush(1) }}
	},
	"Receive of what a peer holds": func(s, other *segment.Segment) wait {
		q := ints(s, "q")
		env.Check(q.TryPush(1))
		env.Must(ints(other, "q").TryReceive())
		return wait{call: func(ctx context.Context) error { return env.Err(q.Receive(ctx)) }}
	},
	"ReceiveAny": func(s, other *segment.Segment) wait {
		a, b := ints(s, "a"), ints(s, "b")
		return wait{func(ctx context.Context) error {
			_, _, err := queue.ReceiveAny(ctx, a, b)
			return err
		}, func() error { return ints(other, "b").TryPush(1) }}
	},
	"Consume": func(s, other *segment.Segment) wait {
		q := ints(s, "q")
		return wait{func(ctx context.Context) error {
			return q.Consume(ctx, 200, func(context.Context, *queue.Delivery[int]) error { return nil })
		}, func() error { return ints(other, "q").CloseSend() }}
	},
	"Push": func(s, other *segment.Segment) wait {
		q := ints(s, "q", queue.WithLimit(1))
		env.Check(q.TryPush(1))
		return wait{func(ctx context.Context) error { return q.Push(ctx, 2) }, func() error { return env.Err(ints(other, "q").TryPop()) }}
	},
	"Next": func(s, other *segment.Segment) wait {
		news := env.Must(env.Must(topic.Open[int](s, "t")).Subscribe(topic.Oldest))
		return wait{func(ctx context.Context) error {
			_, _, err := news.Next(ctx)
			return err
		}, func() error { return env.Must(topic.Open[int](other, "t")).Publish(1) }}
	},
	"Lock": func(s, other *segment.Segment) wait {
		m := sharedMutex(s)
		env.Must(m.Lock(background, other))
		return wait{func(ctx context.Context) error { return env.Err(m.Lock(ctx, s)) }, func() error { return m.Unlock(other) }}
	},
	"Lock of a peer's mutex": func(s, other *segment.Segment) wait {
		m := sharedMutex(s)
		env.Must(m.Lock(background, other))
		return wait{call: func(ctx context.Context) error { return env.Err(m.Lock(ctx, s)) }}
	},
	"Event": func(s, other *segment.Segment) wait {
		e, isSet := env.Must(offptr.New[sync.Event](s)).Deref(s), new(atomic.Bool)
		return wait{func(ctx context.Context) error { return e.Wait(ctx, s, isSet.Load) }, func() error {
			isSet.Store(true)
			e.Notify(other)
			return nil
		}}
	},
	"Acquire": func(s, other *segment.Segment) wait {
		m, held := env.Must(sync.OpenSemaphore(s, "m", 1)), env.Must(env.Must(sync.OpenSemaphore(other, "m", 1)).TryAcquire())
		return wait{func(ctx context.Context) error { return env.Err(m.Acquire(ctx)) }, held.Release}
	},
	"Acquire of a peer's permit": func(s, other *segment.Segment) wait {
		m := env.Must(sync.OpenSemaphore(s, "m", 1))
		env.Must(env.Must(sync.OpenSemaphore(other, "m", 1)).TryAcquire())
		return wait{call: func(ctx context.Context) error { return env.Err(m.Acquire(ctx)) }}
	},
	"a transaction's Push": func(s, other *segment.Segment) wait {
		q := ints(s, "q", queue.WithLimit(1))
		env.Check(q.TryPush(1))
		return wait{func(ctx context.Context) error {
			return txn.Do(ctx, s, func(tx *txn.Tx) error { return q.In(tx).Push(2) })
		}, func() error { return env.Err(ints(other, "q").TryPop()) }}
	},
}

func TestEveryWait(t *testing.T) {
	t.Parallel()
	for name, prepare := range waits {
		for _, after := range []time.Duration{0, age} {
			run := func(ending string, test func(t *testing.T, w wait, s, other *segment.Segment)) {
				t.Run(fmt.Sprint(name, "/", ending, "/", after), func(t *testing.T) {
					inBubble(t, func(t *testing.T, s, other *segment.Segment) { test(t, prepare(s, other), s, other) })
				})
			}
			run("released", func(t *testing.T, w wait, _, other *segment.Segment) {
				b := block(t, func() error { return w.call(background) }).outlasts(after)
				if w.release == nil {
					w.release = other.Close
				}
				env.OK(t, w.release())
				b.endsIn(0, nil)
			})
			run("timed out", func(t *testing.T, w wait, _, _ *segment.Segment) {
				ctx, cancel := context.WithTimeout(background, after+time.Second)
				defer cancel()
				block(t, func() error { return w.call(ctx) }).endsIn(after+time.Second, context.DeadlineExceeded)
			})
			run("closed", func(t *testing.T, w wait, s, _ *segment.Segment) {
				b := block(t, func() error { return w.call(background) }).outlasts(after)
				env.OK(t, s.Close())
				b.endsIn(0, segment.ErrClosed)
			})
		}
	}
}

func TestStuckBubbleReportsItsDeadlock(t *testing.T) {
	t.Parallel()
	report := env.Panics(t, "a Pop that nothing can end", func() {
		synctest.Test(t, func(t *testing.T) { _, _ = ints(inMemory(t, env.MiB), "q").Pop(background) })
	})
	env.Equal(t, "the report", fmt.Sprint(report), "deadlock: all goroutines in bubble are blocked")
}
