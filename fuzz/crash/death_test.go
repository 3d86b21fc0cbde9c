//go:build !sim

package crash_test

// What users of shared memory run into when a process dies or stops. The kills here
// are real and land at random; the build tag sim has tests that visit every step.

import (
	"context"
	"errors"
	"io/fs"
	"math/rand/v2"
	"path/filepath"
	"strconv"
	"sync/atomic"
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

var forever = context.Background()

func numbers(s *segment.Segment) *queue.Queue[uint64] {
	return env.Must(queue.Open[uint64](s, "numbers"))
}

func named[T any](s *segment.Segment, name string) *T {
	return env.Must(offptr.Named[T](s, name, nil)).Deref(s)
}

func progress(s *segment.Segment) *atomic.Uint64 { return named[atomic.Uint64](s, "progress") }

func theMutex(s *segment.Segment) *sync.Mutex { return named[sync.Mutex](s, "mutex") }

func trials() int { return env.Scale(20, 4) }

// killSoon kills a child at some moment of the work that it has announced.
func killSoon(c *env.Child) {
	c.Expect("working")
	for end := time.Now().Add(rand.N(500 * time.Microsecond)); time.Now().Before(end); {
		sync.Fence() // sleeping would round the time up
	}
	c.Kill()
}

var popper = env.NewRole("popper", func([]string) {
	s := testseg.Inherited(0)
	q, last := numbers(s), progress(s)
	env.Say("working")
	for {
		n := env.Must(q.Pop(forever))
		env.Require(n == last.Load()+1, "got %d after %d", n, last.Load())
		last.Store(n)
	}
})

func TestConsumerKilledInsidePopThenRestarted(t *testing.T) {
	s := testseg.New(t, 64*env.MiB)
	q, last := numbers(s), progress(s)
	var total uint64
	for range trials() {
		for total < last.Load()+50_000 {
			total++
			env.Check(q.TryPush(total))
		}
		killSoon(popper.Start(t, s))
		gone := total - uint64(env.Must(q.Len()))
		unseen := gone - last.Load()
		last.Store(gone)
		if unseen > 1 {
			t.Fatalf("one kill took %d messages", unseen)
		}
	}
	c := popper.Start(t, s).Expect("working")
	env.Eventually(t, "the rest has arrived", func() bool { return last.Load() == total })
	c.Kill()
	testseg.Rest(t, s)
}

var lockedAllocator = env.NewRole("locked-allocator", func([]string) {
	s := testseg.Inherited(0)
	env.Must(theMutex(s).Lock(forever, s))
	env.Say("working")
	for i := 0; ; i++ {
		env.Check(offptr.FreeSlice(s, env.Must(offptr.MakeSlice[byte](s, 8<<(i%12)))))
	}
})

func TestKilledInsideAllocateFreeOrLock(t *testing.T) {
	s := testseg.New(t, 4*env.MiB)
	mutex := theMutex(s)
	for range trials() {
		before := testseg.Rest(t, s).Loose
		killSoon(lockedAllocator.Start(t, s))
		for i := range 12 {
			env.OK(t, offptr.FreeSlice(s, env.Must(offptr.MakeSlice[byte](s, 8<<i))))
		}
		for _, told := range []bool{true, false} {
			env.Equal(t, "ownerDied", env.Must(mutex.Lock(env.Context(t), s)), told)
			env.OK(t, mutex.Unlock(s))
		}
		lost := testseg.Rest(t, s).Loose - before
		if lost > 32*env.KiB {
			t.Fatalf("one kill took %d bytes, which is more than one block", lost)
		}
	}
}

// receiveOne starts to wait for a message, and acknowledges it.
func receiveOne(t *testing.T, q *queue.Queue[uint64], want uint64) (wait func() error) {
	return env.Go(func() error {
		d, err := q.Receive(t.Context())
		if err != nil {
			return err
		}
		env.Require(d.Value() == want, "got %d, want %d", d.Value(), want)
		return d.Ack()
	})
}

const hoard = 2000

// hoarder receives every message and settles none, so a survivor has to recover the leases.
var hoarder = env.NewRole("hoarder", func([]string) {
	q := numbers(testseg.Inherited(0))
	for range hoard {
		env.Must(q.Receive(forever))
	}
	env.Say("holding")
	env.Await()
})

var recoverer = env.NewRole("recoverer", func([]string) {
	env.Say("working")
	numbers(testseg.Inherited(0))
	env.Await()
})

func TestRecovererKilledToo(t *testing.T) {
	s := testseg.New(t, 4*env.MiB)
	q := numbers(s)
	for n := range uint64(hoard) {
		env.OK(t, q.TryPush(n))
	}
	env.OK(t, q.Close()) // so that only the children can recover the leases
	for range trials() {
		hoarder.Start(t, s).Expect("holding").Kill()
		killSoon(recoverer.Start(t, s))
	}
	testseg.Rest(t, s)
	q = numbers(s)
	for n := range uint64(hoard) {
		env.Equal(t, "message", env.Must(q.TryPop()), n)
	}
	env.Equal(t, "error", env.Err(q.TryPop()), queue.ErrEmpty)
	env.OK(t, errors.Join(q.Close(), queue.Remove(s, "numbers")))
	env.Equal(t, "bytes in use", testseg.Rest(t, s).Used, 0)
}

var filler = env.NewRole("filler", func([]string) {
	q := numbers(testseg.Inherited(0))
	for n, full := uint64(0), false; ; {
		err := q.TryPush(n)
		if err == nil {
			n++
			continue
		}
		env.Require(errors.Is(err, segment.ErrNoSpace), "TryPush: %v", err)
		if !full {
			full = true
			env.Say("working")
		}
	}
})

func TestProducerKilledWhileSegmentIsFull(t *testing.T) {
	s := testseg.New(t, env.MiB)
	c := filler.Start(t, s)
	killSoon(c)
	testseg.Fill(t, s)
	survivor := testseg.Attach(t, s)
	q := numbers(survivor)
	length := env.Must(q.Len())
	for n := range uint64(length) {
		d := env.Must(q.TryReceive())
		env.Equal(t, "message", d.Value(), n)
		env.Check(d.Ack())
	}
	env.Equal(t, "it held many", length > 10_000, true)
	env.OK(t, q.TryPush(0))
	testseg.Rest(t, survivor, s)
}

var subscriber = env.NewRole("subscriber", func([]string) {
	s := testseg.Inherited(0)
	q, hash := numbers(s), env.Must(hashmap.Open[int, string](s, "map"))
	d := env.Must(q.Receive(forever))
	env.Check(hash.Store(0, strconv.Itoa(d.Attempts())))
	env.Say("working")
	for {
		env.Check(hash.Store(0, strconv.Itoa(d.Attempts())))
	}
})

func TestWorkerKilledWithJobInHand(t *testing.T) {
	s := testseg.New(t, env.MiB)
	q := numbers(s)
	env.OK(t, q.TryPush(1))
	c := subscriber.Start(t, s).Expect("working")
	env.OK(t, errors.Join(q.TryPush(2), q.CloseSend(), receiveOne(t, q, 2)()))
	redelivered := receiveOne(t, q, 1)
	env.AwaitSleepers(t, 1)
	c.Kill()
	env.OK(t, redelivered())
	env.Equal(t, "length", env.Must(q.Len()), 0)
}

// With -kills 10000 it makes that many.
func TestSubscriberRestartedOverAndOverInSmallSegment(t *testing.T) {
	s := testseg.New(t, env.MiB)
	q := numbers(s)
	env.OK(t, q.TryPush(1))
	restarts := max(*soakKills, env.Scale(150, 10))
	var first int64
	for i := range restarts {
		subscriber.Start(t, s).Expect("working").Kill()
		if i == 0 || i == restarts-1 {
			env.OK(t, s.Recover())
			env.OK(t, env.Must(hashmap.Open[int, string](s, "map")).Close())
			used := testseg.Rest(t, s).Used
			if i == 0 {
				first = used
			} else {
				env.Equal(t, "bytes in use", used, first)
			}
		}
	}
	env.Equal(t, "attempts", env.Must(q.TryReceive()).Attempts(), restarts+1)
}

var lockHolder = env.NewRole("lock-holder", func([]string) {
	s := testseg.Inherited(0)
	mutex := theMutex(s)
	env.Must(mutex.Lock(forever, s))
	d := env.Must(numbers(s).Receive(forever))
	env.Must(env.Must(list.Open[int, int](s, "list")).Update(0, func(old int, _ bool) (int, list.Op) {
		if old == 0 {
			env.Say("holding")
			env.Await()
		}
		return old + 1, list.Set
	}))
	env.Check(errors.Join(d.Ack(), mutex.Unlock(s)))
})

func TestLockHolderStoppedThenResumed(t *testing.T) {
	s := testseg.New(t, env.MiB)
	q, l, mutex := numbers(s), env.Must(list.Open[int, int](s, "list")), theMutex(s)
	env.OK(t, errors.Join(q.TryPush(0), l.Store(0, 0)))
	c := lockHolder.Start(t, s).Expect("holding")
	c.Stop()
	ctx, cancel := context.WithTimeout(t.Context(), 400*time.Millisecond)
	defer cancel()
	locked := env.Go(func() error { return env.Err(mutex.Lock(ctx, s)) })
	const rounds = 100_000 // enough to go through the whole segment
	for n := 1; n <= rounds; n++ {
		env.Check(errors.Join(q.TryPush(uint64(n)), l.Store(0, n)))
		env.Require(env.Must(q.TryPop()) == uint64(n), "the stopped process lost its delivery")
	}
	env.Is(t, locked(), context.DeadlineExceeded)
	testseg.Rest(t, s)
	c.Continue()
	c.Resume()
	c.Wait()
	env.Equal(t, "ownerDied", env.Must(mutex.Lock(env.Context(t), s)), false)
	value, _, _ := l.Load(0)
	env.Equal(t, "value", value, rounds+1)
}

type initialised [512]uint64

var creator = env.NewRole("creator", func(args []string) {
	env.Say("working")
	for i := 0; ; i++ {
		s := env.Must(segment.Create(filepath.Join(args[0], strconv.Itoa(i)), env.MiB))
		env.Must(offptr.Named(s, "value", func(v *initialised) error {
			for i := range v {
				v[i] = 1
			}
			return nil
		}))
		numbers(s)
	}
})

func TestCreatorKilled(t *testing.T) {
	for range trials() {
		dir := t.TempDir()
		killSoon(creator.Start(t, nil, dir))
		for _, file := range env.Must(filepath.Glob(filepath.Join(dir, "[0-9]*"))) {
			s := testseg.Keep(t, env.Must(segment.Open(file)))
			if p, err := offptr.Lookup[initialised](s, "value"); !errors.Is(err, fs.ErrNotExist) {
				env.OK(t, err)
				env.Equal(t, "the last word", p.Deref(s)[511], 1)
			}
			env.OK(t, numbers(s).TryPush(1))
			testseg.Rest(t, s)
		}
	}
}

var initialiser = env.NewRole("initialiser", func([]string) {
	env.Must(offptr.Named(testseg.Inherited(0), "value", func(v *initialised) error {
		v[0] = 1
		env.Say("halfway")
		env.Await()
		return nil
	}))
})

// A kill at random seldom lands here.
func TestCreatorKilledInsideInit(t *testing.T) {
	s := testseg.New(t, env.MiB)
	c := initialiser.Start(t, s).Expect("halfway")
	env.Is(t, env.Err(offptr.Lookup[initialised](s, "value")), fs.ErrNotExist)
	c.Kill()
	env.Equal(t, "bytes in use", testseg.Rest(t, s).Used, 0)
	env.Equal(t, "the first word", named[initialised](s, "value")[0], 0)
}

var grower = env.NewRole("grower", func([]string) {
	s := testseg.Inherited(0)
	hash, keys := env.Must(hashmap.Open[uint64, uint64](s, "map")), progress(s)
	for {
		n := keys.Load()
		env.Check(hash.Store(n, ^n))
		keys.Store(n + 1)
	}
})

func TestDataGrowsHundredfoldAndGrowerIsKilled(t *testing.T) {
	s := testseg.New(t, 64*env.GiB)
	hash, keys, base := env.Must(hashmap.Open[uint64, uint64](s, "map")), progress(s), s.Base()
	step := uint64(env.Scale(1000, 100))
	for _, goal := range []uint64{step, 10 * step, 100 * step} {
		c := grower.Start(t, s)
		env.Eventually(t, "the map has grown", func() bool {
			n := keys.Load() // through an address from before the growth
			v, _, _ := hash.Load(n / 2)
			env.Require(n == 0 || v == ^(n/2), "key %d has gone", n/2)
			return n >= goal
		})
		c.Kill()
	}
	for n := range keys.Load() {
		v, _, _ := hash.Load(n)
		env.Require(v == ^n, "key %d has gone", n)
	}
	env.Equal(t, "base", s.Base(), base)
	testseg.Rest(t, s)
}
