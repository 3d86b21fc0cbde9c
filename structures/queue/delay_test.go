package queue_test

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"math"
	"math/rand/v2"
	"runtime"
	"strings"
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

func TestDelayedMessagesComeByTheirTimesAndTakeTurns(t *testing.T) {
	for {
		_, in, out := ends[int](t, env.MiB)
		start := time.Now()
		for _, n := range []int{-30, -10, -20} {
			env.OK(t, in.PushAfter(t.Context(), n, time.Duration(-n)*time.Millisecond))
		}
		if time.Since(start) >= 10*time.Millisecond {
			continue // so their times may be in another order
		}
		env.Must(in.PushBatch(t.Context(), []int{1, 2, 3, 4, 5}))
		time.Sleep(30 * time.Millisecond)
		env.Same(t, "messages", popAll(out), []int{1, -10, 2, -20, 3, -30, 4, 5})
		return
	}
}

func popAll[T any](q *queue.Queue[T]) (all []T) {
	for v, err := q.TryPop(); err == nil; v, err = q.TryPop() {
		all = append(all, v)
	}
	return all
}

// The failing jobs are always due, and are more than the worker can get through.
func TestRetriesDoNotStarveNewMessages(t *testing.T) {
	const failing, good = 300, 100
	_, q, _ := ends[int](t, env.MiB)
	for range failing {
		env.OK(t, q.PushAfter(t.Context(), 0, 1))
	}
	for range good {
		env.OK(t, q.TryPush(1))
	}
	done := 0
	for range 2 * good {
		d := env.Must(q.TryReceive())
		if d.Value() == 0 {
			env.OK(t, d.NackAfter(1))
			continue
		}
		done++
		env.OK(t, d.Ack())
	}
	env.Equal(t, "good jobs that have run", done, good)
}

func TestDelayedMessageTakesLittleMoreThanItsSize(t *testing.T) {
	env.SkipUnderRace(t)
	const delayed, between, overhead = 2000, 100, 150
	failure := errors.New("the host is down")
	for _, size := range []int{8, 100, 150, 1000} {
		s, q, _ := ends[[]byte](t, 64*env.MiB, queue.WithBackoff(func(int) time.Duration { return time.Hour + rand.N(time.Hour) }))
		message := make([]byte, size)
		for range delayed {
			env.Check(leased(q, message).Fail(failure))
			for range between {
				env.Check(leased(q, message).Ack())
			}
		}
		env.OK(t, q.Close())
		stats := testseg.Rest(t, s).Objects[0]
		if each := int(stats.Bytes) / delayed; stats.Delayed != delayed || each > (size+len(failure.Error()))*5/4+overhead {
			t.Errorf("%d delayed messages of %d bytes take %d each", stats.Delayed, size, each)
		}
	}
}

func TestDelayedMessagesTakeNoMemoryOfTheProcess(t *testing.T) {
	const workers = 64
	jobs := env.Scale(200_000, 20_000)
	s, q, _ := ends[int](t, 256*env.MiB)
	env.Must(q.PushBatch(t.Context(), make([]int, jobs)))
	inUse := func() int {
		var m runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&m)
		return int(m.HeapAlloc)
	}
	before := inUse()
	env.OK(t, env.Together(workers, func(int) error {
		for d, err := q.TryReceive(); err == nil; d, err = q.TryReceive() {
			env.Check(d.NackAfter(time.Hour))
		}
		return nil
	})())
	if grown := inUse() - before; grown > 2*env.MiB {
		t.Errorf("the Go heap has grown by %d bytes", grown)
	}
	quick := env.Must(s.QuickStats()).Objects[0]
	env.Equal(t, "length and delayed", [2]int{quick.Len, quick.Delayed}, [2]int{jobs, jobs})
}

func TestDueMessagesDrainAFullSegment(t *testing.T) {
	const n = 3000
	s, in, out := ends[[]byte](t, 4*env.MiB)
	for i := range n {
		env.Check(in.PushAfter(t.Context(), make([]byte, i%300), 1))
	}
	testseg.Fill(t, s)
	for i := range n {
		if i%100 == 0 {
			testseg.Fill(t, s)
		}
		d := env.Must(out.TryReceive())
		env.Equal(t, "size", len(d.Value()), i%300)
		env.OK(t, d.Ack())
	}
	testseg.Rest(t, s)
}

func TestFailRecordsItsCauseAndBacksOff(t *testing.T) {
	long := strings.Repeat("€", 1000)
	for _, size := range []int{0, 1000, 5 * env.MiB} { // the last has no room for a copy
		var asked []int
		s, q, other := ends[[]byte](t, 8*env.MiB, queue.WithBackoff(func(failures int) time.Duration {
			asked = append(asked, failures)
			return time.Duration(failures-1) * time.Millisecond
		}))
		message := env.Pattern(1, size)
		d := leased(q, message)
		for i, c := range []struct {
			end       func(*bytesDelivery) error
			failures  int
			lastError string
		}{
			{func(d *bytesDelivery) error { return d.Fail(errors.New("first")) }, 1, "first"},
			{func(d *bytesDelivery) error { return d.Postpone(time.Millisecond) }, 1, "first"},
			{(*bytesDelivery).Nack, 2, "first"},
			{func(d *bytesDelivery) error { return d.Fail(errors.New(long)) }, 3, long[:1023]},
			{func(d *bytesDelivery) error { return d.Fail(nil) }, 4, long[:1023]},
		} {
			env.OK(t, c.end(d))
			testseg.Rest(t, s)
			d = env.Must(q.Receive(env.Context(t)))
			env.Equal(t, "attempts and failures", [2]int{d.Attempts(), d.Failures()}, [2]int{i + 2, c.failures})
			env.Equal(t, "last error", d.LastError(), c.lastError)
			env.Equal(t, "it is intact", bytes.Equal(d.Value(), message), true)
		}
		env.Same(t, "failures", asked, []int{1, 3, 4})
		env.OK(t, errors.Join(d.Ack(), q.Close(), other.Close()))
		if used := testseg.Rest(t, s).Used; used > 4*env.KiB {
			t.Errorf("%d bytes are left", used)
		}
	}
}

func TestFailInAFullSegmentKeepsItsDelay(t *testing.T) {
	s, q, _ := ends[[]byte](t, env.MiB)
	d := leased(q, make([]byte, 2000))
	testseg.Fill(t, s)
	env.OK(t, d.Fail(errors.New("first")))
	d, start := env.Must(q.TryReceive()), time.Now()
	env.OK(t, d.Fail(errors.New("second")))
	env.Equal(t, "last error", env.Must(q.Receive(env.Context(t))).LastError(), "the segment had no room for the text of the error")
	if waited := time.Since(start); waited < 100*time.Millisecond {
		t.Errorf("the second retry came after %v", waited)
	}
}
