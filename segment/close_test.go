package segment_test

import (
	"context"
	"errors"
	"io/fs"
	"math/rand/v2"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/offptr"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/hashmap"
	"github.com/casement/casement/structures/list"
	"github.com/casement/casement/structures/queue"
	"github.com/casement/casement/sync"
)

func signals(s *segment.Segment) (*sync.Mutex, *sync.Event) {
	return env.Must(offptr.Named[sync.Mutex](s, "mutex", nil)).Deref(s), env.Must(offptr.Named[sync.Event](s, "event", nil)).Deref(s)
}

// everyCall returns calls that succeed on an open segment, perhaps after a wait for one another.
func everyCall(ctx context.Context, s *segment.Segment) []func() error {
	c := openContainers(s)
	mutex, event := signals(s)
	unlessBusy := func(err error) error {
		if errors.Is(err, segment.ErrBusy) {
			return nil
		}
		return err
	}
	lock := func() error {
		if _, err := mutex.Lock(ctx, s); err != nil {
			return err
		}
		event.Notify(s)
		return mutex.Unlock(s)
	}
	return []func() error{
		lock, lock, s.Recover,
		func() error { return event.Wait(ctx, s, func() bool { return rand.N(200) == 0 }) },
		func() error { return unlessBusy(s.Check()) },
		func() error { return env.Err(s.Stats()) },
		func() error { return c.add(rand.N(50)) },
		func() error { return env.Err(c.queue.PushBatch(ctx, []int{1, 2})) },
		func() error { return env.Err(c.queue.Pop(ctx)) },
		func() error { return env.Err(c.queue.PopBatch(ctx, make([]int, 500))) },
		func() error { return env.Err(c.queue.Len()) },
		func() error { return c.list.Range(func(int, int) bool { return true }) },
		func() error { return env.Err(c.hash.Len()) },
		func() error { return env.Err(offptr.Named[int](s, "value", nil)) },
		then(func() (*queue.Delivery[int], error) { return c.queue.Receive(ctx) }, (*queue.Delivery[int]).Ack),
		then(func() (*list.List[int, int], error) { return list.Open[int, int](s, "list") }, (*list.List[int, int]).Close),
		then(s.File, (*os.File).Close),
	}
}

func then[T any](first func() (T, error), second func(T) error) func() error {
	return func() error {
		v, err := first()
		if err != nil {
			return err
		}
		return second(v)
	}
}

func TestUseAfterClose(t *testing.T) {
	name := testseg.Name(t)
	s := create(t, name)
	calls, p := everyCall(t.Context(), s), env.Must(offptr.New[int](s))
	env.OK(t, s.Close())
	for _, call := range calls {
		env.Is(t, call(), segment.ErrClosed, name)
	}
	for _, err := range []error{
		s.Close(), offptr.Free(s, p), env.Err(offptr.New[int](s)), env.Err(offptr.At[int](s, p.Offset())),
		queue.Remove(s, "queue"), env.Err(hashmap.Open[int, int](s, "map")),
	} {
		env.Is(t, err, segment.ErrClosed, name)
		env.Is(t, err, fs.ErrClosed)
	}
	env.Equal(t, "base", s.Base(), nil)
	env.Is(t, env.Panics(t, "Deref", func() { p.Deref(s) }).(error), segment.ErrClosed)
	testseg.Rest(t, open(t, name))
}

func TestCloseRacesWithEveryCall(t *testing.T) {
	keeper := testseg.New(t, env.GiB)
	for range env.Scale(150, 20) {
		s := testseg.Attach(t, keeper)
		calls := everyCall(t.Context(), s)
		ended := env.Together(len(calls), func(i int) (err error) {
			for ; err == nil; err = calls[i]() {
				runtime.Gosched()
			}
			if errors.Is(err, segment.ErrClosed) {
				return nil
			}
			return err
		})
		time.Sleep(rand.N(time.Millisecond))
		env.OK(t, errors.Join(s.Close(), ended()))
		env.Eventually(t, "the last one out has unmapped", func() bool { return s.Base() == nil })
		env.Equal(t, "peers", len(testseg.Rest(t, keeper).Peers), 1)
	}
}

func TestCloseWakesWaiters(t *testing.T) {
	s, ctx := testseg.New(t, env.MiB), t.Context()
	mutex, event := signals(s)
	empty, full := env.Must(queue.Open[int](s, "empty")), env.Must(queue.Open[int](s, "full", queue.WithLimit(1)))
	env.OK(t, errors.Join(full.TryPush(1), env.Err(mutex.Lock(ctx, s))))
	waits := []func() error{
		func() error { return env.Err(empty.Pop(ctx)) },
		func() error { return env.Err(empty.Receive(ctx)) },
		func() error { return full.Push(ctx, 1) },
		func() error { return env.Err(mutex.Lock(ctx, s)) },
		func() error { return event.Wait(ctx, s, func() bool { return false }) },
	}
	var results []func() error
	for i := range 3 * len(waits) {
		results = append(results, env.Go(waits[i%len(waits)]))
	}
	env.AwaitSleepers(t, len(results))
	env.OK(t, s.Close())
	for _, result := range results {
		env.Is(t, result(), segment.ErrClosed)
	}
}

func TestCloseFromInsideACall(t *testing.T) {
	s := testseg.New(t, env.MiB)
	c, seen := openContainers(s), 0
	env.OK(t, errors.Join(c.add(1), c.add(2)))
	env.OK(t, env.Go(func() error {
		return c.list.Range(func(int, int) bool {
			seen++
			_ = s.Close()
			return true
		})
	})())
	env.Equal(t, "keys seen", seen, 2)
	env.Eventually(t, "it is unmapped", func() bool { return s.Base() == nil })
}

func TestCloseLeavesNothingInTheProcess(t *testing.T) {
	name := testseg.Name(t)
	descriptors := func() int { return len(env.Must(os.ReadDir("/proc/self/fd"))) }
	files, goroutines := descriptors(), runtime.NumGoroutine()
	for range 50 {
		s := env.Must(segment.OpenOrCreate(name, env.MiB))
		env.Is(t, env.Err(segment.Open(name, segment.WithPlacement(segment.RequireSymmetric))), segment.ErrNotSymmetric)
		env.OK(t, errors.Join(openContainers(s).add(1), s.Close()))
	}
	env.Eventually(t, "all is given back", func() bool {
		return descriptors() <= files && runtime.NumGoroutine() <= goroutines &&
			!strings.Contains(string(env.Must(os.ReadFile("/proc/self/maps"))), name)
	})
}
