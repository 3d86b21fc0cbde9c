//go:build !sim

package inmemory_test

// A bubble fails by itself if a goroutine outlives it, or touches another bubble's channel or timer. All these tests run in parallel.

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sys/cpu"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/offptr"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/cache"
	"github.com/casement/casement/structures/hashmap"
	"github.com/casement/casement/structures/queue"
	"github.com/casement/casement/structures/topic"
	"github.com/casement/casement/sync"
	"github.com/casement/casement/txn"
)

const (
	tick = 75 * time.Millisecond
	// age is so long that a test which ticked or polled through it would never end.
	age = 10 * 365 * 24 * time.Hour
)

// inBubble gives a test two attachments to a new segment.
func inBubble(t *testing.T, test func(t *testing.T, s, other *segment.Segment)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		s := inMemory(t, 16*env.MiB)
		test(t, s, testseg.Attach(t, s))
	})
}

// blocked is a call that is waiting.
type blocked struct {
	t     *testing.T
	ended chan struct{}
	err   error
	at    time.Time
}

// block starts a call, and fails unless that blocks durably.
func block(t *testing.T, call func() error) *blocked {
	t.Helper()
	b := &blocked{t: t, ended: make(chan struct{})}
	go func() {
		defer close(b.ended)
		b.err, b.at = call(), time.Now()
	}()
	return b.outlasts(0)
}

// outlasts fails unless the call is still waiting after d.
func (b *blocked) outlasts(d time.Duration) *blocked {
	b.t.Helper()
	time.Sleep(d)
	synctest.Wait()
	select {
	case <-b.ended:
		b.t.Fatalf("the call has not waited, and gave %v", b.err)
	default:
	}
	return b
}

// endsIn fails unless the call ends with this error after exactly d.
func (b *blocked) endsIn(d time.Duration, want error) { b.t.Helper(); b.endsBetween(d, d, want) }

func (b *blocked) endsBetween(least, most time.Duration, want error) {
	b.t.Helper()
	start := time.Now()
	<-b.ended
	env.Is(b.t, b.err, want)
	if took := b.at.Sub(start); took < least || took > most {
		b.t.Fatalf("the call has ended after %v, want from %v to %v", took, least, most)
	}
}

func ints(s *segment.Segment, name string, opts ...queue.Option) *queue.Queue[int] {
	return env.Must(queue.Open[int](s, name, opts...))
}

func sharedMutex(s *segment.Segment) *sync.Mutex {
	return env.Must(offptr.Named[sync.Mutex](s, "mutex", nil)).Deref(s)
}

// A wait has a call on one attachment, for which release, or the other's death if that is nil, is what it waits for.
type wait struct {
	call    func(context.Context) error
	release func() error
}

var background = context.Background()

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

// Nobody notifies a producer when another object frees memory.
func TestPushGetsMemoryFromElsewhere(t *testing.T) {
	inBubble(t, func(t *testing.T, s, other *segment.Segment) {
		q := env.Must(queue.Open[[]byte](s, "q"))
		env.OK(t, q.TryPush(nil))
		free := testseg.Fill(t, other)
		b := block(t, func() error { return q.Push(background, make([]byte, env.MiB)) }).outlasts(age)
		free()
		b.endsBetween(0, 4*tick, nil)
	})
}

func TestIdleMemoryGoesBack(t *testing.T) {
	inBubble(t, func(t *testing.T, s, _ *segment.Segment) {
		for range 20 { // any of which could be the trimmer
			testseg.Attach(t, s)
		}
		block := env.Must(offptr.MakeSlice[byte](s, 12*env.MiB))
		time.Sleep(age)
		env.OK(t, offptr.FreeSlice(s, block))
		time.Sleep(time.Minute)
		env.Equal(t, "it has gone back", testseg.Committed(s) < 2*env.MiB, true)
	})
}

// An allocation that fails just after a Trim waits for the trimmer, and may hold a lock that the others want.
func TestFullSegmentAfterTrim(t *testing.T) {
	inBubble(t, func(t *testing.T, s, _ *segment.Segment) {
		env.OK(t, offptr.FreeSlice(s, env.Must(offptr.MakeSlice[byte](s, 12*env.MiB))))
		env.OK(t, s.Trim())
		start := time.Now()
		env.Must(offptr.MakeSlice[byte](s, 12*env.MiB))
		env.Is(t, env.Together(4, func(int) error { return env.Err(offptr.MakeSlice[byte](s, 8*env.MiB)) })(), segment.ErrNoSpace)
		env.Equal(t, "the time that has passed", time.Since(start), 0)
	})
}

func TestLocksAreSharedOut(t *testing.T) {
	const goroutines, rounds, hold = 100, 3, time.Hour
	inBubble(t, func(t *testing.T, s, other *segment.Segment) {
		attachments := []*segment.Segment{s, other, testseg.Attach(t, s)}
		m := sharedMutex(s)
		for name, hold := range map[string]func(*segment.Segment) error{
			"mutex": func(s *segment.Segment) error {
				env.Must(m.Lock(background, s))
				time.Sleep(hold)
				return m.Unlock(s)
			},
			"semaphore": func(s *segment.Segment) error {
				permits := env.Must(sync.OpenSemaphore(s, "permits", 1))
				env.Must(permits.Acquire(background))
				time.Sleep(hold)
				return permits.Close()
			},
		} {
			start, results := time.Now(), make(chan error)
			for i := range goroutines {
				go func() {
					for range rounds {
						results <- hold(attachments[i%len(attachments)])
					}
				}()
			}
			for range goroutines * rounds {
				env.OK(t, <-results)
			}
			env.Equal(t, name+": hours", time.Since(start).Round(time.Second).Hours(), goroutines*rounds)
		}
	})
}

// Transactions that conflict wait for each other, and back off, while the clock stands still. Some sleep with their reads staged.
func TestTransactionsConflict(t *testing.T) {
	const goroutines, accounts = 16, 24
	inBubble(t, func(t *testing.T, s, other *segment.Segment) {
		rounds, results := env.Scale(100, 20), make(chan error)
		for i := range goroutines {
			go func() {
				s, err := []*segment.Segment{s, other}[i%2], error(nil)
				m, sleeps := env.Must(hashmap.Open[int, int](s, "m")), i%4 == 0
				for range rounds {
					err = errors.Join(err, txn.Do(background, s, func(tx *txn.Tx) (err error) {
						for k := 0; k < accounts && err == nil; k++ {
							n, _, loading := m.In(tx).Load(k)
							err = errors.Join(loading, m.In(tx).Store(k, n+1))
						}
						if sleeps {
							time.Sleep(time.Second)
							sleeps = false
						}
						return err
					}))
				}
				results <- err
			}()
		}
		for range goroutines {
			env.OK(t, <-results)
		}
		env.OK(t, env.Must(hashmap.Open[int, int](s, "m")).Range(func(_, n int) bool {
			env.Equal(t, "a count", n, goroutines*rounds)
			return true
		}))
		testseg.Rest(t, s, other)
	})
}

// A call that has its per-call context as the ticks would stop must not hide the later calls from them.
func TestTicksOutlastALongCallback(t *testing.T) {
	inBubble(t, func(t *testing.T, s, _ *segment.Segment) {
		c := env.Must(cache.Open[int, int](s, "c", env.MiB))
		env.Must(c.Update(1, func(int, time.Duration, bool) (int, time.Duration, cache.Op) {
			time.Sleep(time.Hour)
			return 1, time.Second, cache.Set
		}))
		time.Sleep(2 * time.Minute)
		env.Equal(t, "entries that have not been swept", env.Must(s.QuickStats()).Objects[0].Len, 0)
	})
}

func TestCloseDuringACallback(t *testing.T) {
	inBubble(t, func(t *testing.T, s, _ *segment.Segment) {
		q := env.Must(queue.Open[[]byte](s, "q"))
		env.OK(t, q.TryPush(nil))
		env.OK(t, queue.PopInPlace(background, q, func([]byte) error { return s.Close() }))
		env.Equal(t, "unmapped", s.Base() == nil, true)
	})
}

// This runs beside the bubbles, on the real clock, in memory and in a file.
func TestOutsideTheBubbles(t *testing.T) {
	t.Parallel()
	eachKind(t, func(t *testing.T, s *segment.Segment) {
		ctx, messages := env.Context(t), 50
		in, out := ints(s, "q"), ints(testseg.Attach(t, s), "q")
		popped := env.Together(messages, func(int) error { return env.Err(out.Pop(ctx)) })
		for i := range messages {
			env.OK(t, in.PushAfter(ctx, i, time.Duration(i)*time.Millisecond))
		}
		env.OK(t, popped())
	})
}

// A pause lasts for some fake time, during which no goroutine may wait for a lock that a paused one holds.
func TestBackupsAmongWorkers(t *testing.T) {
	if cpu.IsBigEndian {
		env.Is(t, inMemory(t, env.MiB).Backup(background, io.Discard), errors.ErrUnsupported, "little-endian")
		return
	}
	inBubble(t, func(t *testing.T, s, other *segment.Segment) {
		ctx, stop := context.WithCancel(background)
		work := func(s *segment.Segment, i int) error {
			q, c := ints(s, "q", queue.WithAckDeadline(time.Millisecond)), env.Must(cache.Open[int, int](s, "c", env.MiB))
			permits := env.Must(sync.OpenSemaphore(s, "permits", 2))
			env.Must(permits.Acquire(background))
			env.Check(errors.Join(q.TryPush(i), c.Store(i, i, time.Millisecond)))
			env.Must(q.Receive(background))
			time.Sleep(time.Duration(i) * 300 * time.Microsecond)
			return errors.Join(q.Close(), c.Close(), permits.Close())
		}
		results := make(chan error)
		const workers = 8
		for i := range workers {
			go func() {
				var err error
				for err == nil && ctx.Err() == nil {
					if i%4 != 0 {
						err = work([]*segment.Segment{s, other}[i%2], i)
						continue
					}
					mortal := env.Must(s.Reopen())
					err = errors.Join(work(mortal, i+1), mortal.Close())
				}
				results <- err
			}()
		}
		for range 5 {
			env.OK(t, s.Backup(background, io.Discard))
		}
		stop()
		for range workers {
			env.OK(t, <-results)
		}
	})
}
