//go:build !sim

package segment_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/casement/casement/internal/object"
	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/offptr"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/cache"
	"github.com/casement/casement/structures/hashmap"
	"github.com/casement/casement/structures/queue"
	"github.com/casement/casement/structures/skiplist"
	"github.com/casement/casement/structures/topic"
	"github.com/casement/casement/sync"
	"github.com/casement/casement/txn"
)

// hold pauses a segment for about so long.
func hold(ctx context.Context, s *segment.Segment, d time.Duration) (hasChanged bool, err error) {
	err = object.Of(s).Segment.WhilePaused(ctx, func(renew func() error) (err error) {
		before := testseg.Image(s)
		for start := time.Now(); err == nil && time.Since(start) < d; err = renew() {
			time.Sleep(time.Millisecond)
		}
		hasChanged = !bytes.Equal(before, testseg.Image(s))
		return err
	})
	return hasChanged, err
}

// everyWriter returns calls that between them write to a segment in every way.
func everyWriter(ctx context.Context, s *segment.Segment) []func() error {
	m, o := env.Must(hashmap.Open[int, []byte](s, "map")), env.Must(skiplist.Open[int, int](s, "skiplist"))
	q := env.Must(queue.Open[[]byte](s, "queue", queue.WithLimit(100), queue.WithAckDeadline(time.Millisecond), queue.WithDeadLetter("dead", 3)))
	c, news := env.Must(cache.Open[int, int](s, "cache", env.MiB)), env.Must(topic.Open[int](s, "topic", topic.WithRetention(env.KiB)))
	permits, mutex := env.Must(sync.OpenSemaphore(s, "permits", 2)), env.Must(offptr.Named[sync.Mutex](s, "mutex", nil)).Deref(s)
	key, value := func() int { return rand.N(50) }, func() []byte { return make([]byte, rand.N(2)*rand.N(6000)) }
	nested := func([]byte) error { return o.Delete(key()) }
	return []func() error{
		func() error { return m.Store(key(), value()) },
		func() error {
			return env.Err(m.Update(key(), func([]byte, bool) ([]byte, hashmap.Op) { _ = nested(nil); return value(), hashmap.Set }))
		},
		func() error { return o.Range(func(k, _ int) bool { return c.Delete(k) == nil }) },
		func() error {
			return errors.Join(hashmap.StoreInPlace(m, key(), 2000, nested), env.Err(hashmap.LoadInPlace(m, key(), nested)))
		},
		func() error { return queue.PushInPlace(ctx, q, len(value()), nested) },
		func() error { return queue.PopInPlace(ctx, q, nested) },
		func() error {
			return queue.ReceiveInPlace(ctx, q, func(d *queue.Delivery[[]byte]) error { return d.Postpone(time.Millisecond) })
		},
		func() error { return env.Err(q.Receive(ctx)) }, // which is left to its deadline
		func() error {
			return txn.Do(ctx, s, func(tx *txn.Tx) error {
				return errors.Join(news.In(tx).Publish(1), o.In(tx).Store(key(), 1), nested(nil), q.In(tx).PushAfter(value(), time.Millisecond),
					o.In(tx).RangeFrom(key(), func(k, _ int) bool { return m.In(tx).Store(k, nil) != nil }))
			})
		},
		func() error {
			return env.Err(c.LoadOrCompute(ctx, key(), func(context.Context) (int, time.Duration, error) { return 1, time.Millisecond, nested(nil) }))
		},
		func() error {
			sub, err := news.Resume(fmt.Sprint(key()), topic.Oldest)
			if err != nil {
				return err
			}
			_, _, err = sub.Next(ctx)
			return errors.Join(err, sub.Close())
		},
		func() error {
			p, err := permits.Acquire(ctx)
			if err != nil {
				return err
			}
			return p.Release()
		},
		func() error { return errors.Join(env.Err(mutex.Lock(ctx, s)), mutex.Unlock(s)) },
		func() error { return offptr.FreeSlice(s, env.Must(offptr.MakeSlice[byte](s, 1+len(value())*10))) },
		func() error {
			other := env.Must(s.Reopen())
			return errors.Join(env.Must(queue.Open[int](other, fmt.Sprint("reply", rand.Uint64()), queue.WithAutoRemove())).TryPush(1), other.Close())
		},
		func() error { return env.Must(hashmap.Open[int, []byte](s, "map")).Close() },
		func() error { return errors.Join(s.Trim(), env.Err(s.Stats())) },
	}
}

func TestNobodyWritesDuringAPause(t *testing.T) {
	s := testseg.New(t, 256*env.MiB)
	ctx, stop := context.WithCancel(env.Context(t))
	defer stop()
	calls := append(everyWriter(ctx, s), everyWriter(ctx, testseg.Attach(t, s))...)
	counts := make([]atomic.Int64, len(calls))
	wait := env.Together(env.Scale(6, 1)*len(calls), func(i int) error {
		for ctx.Err() == nil {
			err := calls[i%len(calls)]()
			if err != nil && ctx.Err() == nil && !errors.Is(err, segment.ErrBusy) && !errors.Is(err, queue.ErrExpired) {
				return err
			}
			counts[i%len(calls)].Add(1)
			time.Sleep(rand.N(5 * time.Millisecond)) // or the process would be one that is too busy to pause
		}
		return nil
	})
	for range env.Scale(10, 4) {
		hasChanged, err := hold(ctx, s, 20*time.Millisecond)
		env.OK(t, err)
		env.Equal(t, "the segment has changed", hasChanged, false)
	}
	for i := range counts {
		from := counts[i].Load()
		env.Eventually(t, "each call goes on", func() bool { return counts[i].Load() > from })
	}
	stop()
	env.OK(t, wait())
}

func TestAckDeadlinesStandStill(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := testseg.Keep(t, env.Must(segment.InMemory(env.MiB)))
		q := env.Must(queue.Open[int](s, "q", queue.WithAckDeadline(time.Second)))
		env.Must(q.PushBatch(t.Context(), []int{1, 2}))
		prompt, late := env.Must(q.TryReceive()), env.Must(q.TryReceive())
		env.Must(hold(t.Context(), s, 3*time.Second))
		time.Sleep(900 * time.Millisecond)
		env.OK(t, prompt.Ack())
		time.Sleep(200 * time.Millisecond)
		env.Is(t, late.Ack(), queue.ErrExpired)
	})
}

func TestACallThatStaysIsNamed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := testseg.Keep(t, env.Must(segment.InMemory(env.MiB)))
		domain := env.Must(offptr.OpenDomain(s, "d", func(*offptr.Guard[int64], offptr.Ptr[int64]) bool { return false }))
		env.OK(t, domain.Do(func(*offptr.Guard[int64]) error {
			env.Is(t, s.Backup(t.Context(), io.Discard), segment.ErrBusy, fmt.Sprintf("(pid %d)", os.Getpid()), "stays in a call")
			return nil
		}))
		env.OK(t, s.Backup(t.Context(), io.Discard))
	})
}

// A call that a call has made looks like a new one, and must not keep both from ending.
func TestANestedCallGetsThroughAShutGate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := testseg.Keep(t, env.Must(segment.InMemory(env.MiB)))
		domain := env.Must(offptr.OpenDomain(s, "d", func(*offptr.Guard[int64], offptr.Ptr[int64]) bool { return false }))
		start := time.Now()
		wait := env.Go(func() error {
			return domain.Do(func(*offptr.Guard[int64]) error {
				time.Sleep(20 * time.Millisecond)
				return env.Err(offptr.New[int64](s))
			})
		})
		synctest.Wait()
		env.OK(t, errors.Join(s.Backup(t.Context(), io.Discard), wait()))
		env.Equal(t, "the first attempt has succeeded", time.Since(start) < 100*time.Millisecond, true)
	})
}

func TestAStalledLeaderHoldsOthersUpForUnderASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := testseg.Keep(t, env.Must(segment.InMemory(env.MiB)))
		q := env.Must(queue.Open[int](testseg.Keep(t, env.Must(s.Reopen())), "q"))
		var waited []time.Duration
		env.OK(t, object.Of(s).Segment.WhilePaused(t.Context(), func(func() error) error {
			start := time.Now()
			if len(waited) == 0 {
				env.OK(t, q.TryPush(1))
			}
			waited = append(waited, time.Since(start))
			return nil
		}))
		env.Equal(t, "copies made", len(waited), 2)
		env.Equal(t, "the push has waited, but not for long", waited[0] > 0 && waited[0] < time.Second, true)
	})
}

func TestAContextEndsAPause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := testseg.Keep(t, env.Must(segment.InMemory(env.MiB)))
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		env.Equal(t, "the error", env.Err(hold(ctx, s, time.Hour)), context.DeadlineExceeded)
		env.Equal(t, "the request stands", testseg.IsPauseRequested(s), false)
	})
}

var stalledCoordinator = env.NewRole("stalled-coordinator", func([]string) {
	env.Check(object.Of(testseg.Inherited(0)).Segment.WhilePaused(context.Background(), func(renew func() error) error {
		env.Say("paused")
		for renew() == nil {
			time.Sleep(time.Millisecond)
		}
		return nil
	}))
})

func TestOthersGoOnAfterTheLeadersDeathOrStop(t *testing.T) {
	for name, end := range map[string]func(*env.Child){"death": (*env.Child).Kill, "stop": (*env.Child).Stop} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := testseg.Keep(t, env.Must(segment.Anonymous(env.MiB)))
			q := env.Must(queue.Open[int](s, "q"))
			end(stalledCoordinator.Start(t, s).Expect("paused"))
			env.OK(t, env.Go(func() error { return q.TryPush(1) })())
			testseg.Rest(t, s, testseg.Attach(t, s))
		})
	}
}
