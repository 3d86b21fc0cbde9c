//go:build !sim

package crash_test

// The workers of TestTailLatency.

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"runtime"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/offptr"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/cache"
	"github.com/casement/casement/structures/hashmap"
	"github.com/casement/casement/structures/queue"
	"github.com/casement/casement/structures/skiplist"
	"github.com/casement/casement/structures/topic"
	"github.com/casement/casement/txn"
)

// mix is the objects of that test, whose bounds follow from the ceiling.
type mix struct {
	s            *segment.Segment
	keys         int
	table        *hashmap.Map[int, []byte]
	sorted       *skiplist.Map[int, []byte]
	balances     *hashmap.Map[int, int]
	cache        *cache.Cache[int, []byte]
	news         *topic.Topic[[]byte]
	jobs, failed *queue.Queue[[]byte]
	probe        *queue.Queue[int] // its one message is held by the worker that is killed next
}

const (
	firstValueSize = 400
	mixAccounts    = 1000
	mixLargest     = env.MiB
)

var mixBytes = env.Pattern(1, mixLargest)

func openMix(s *segment.Segment) *mix {
	ceiling := env.Must(s.QuickStats()).Size
	return &mix{
		s, int(ceiling / 4 / firstValueSize),
		env.Must(hashmap.Open[int, []byte](s, "table")),
		env.Must(skiplist.Open[int, []byte](s, "sorted")),
		env.Must(hashmap.Open[int, int](s, "balances")),
		env.Must(cache.Open[int, []byte](s, "cache", ceiling/4)),
		env.Must(topic.Open[[]byte](s, "news", topic.WithRetention(ceiling/16))),
		env.Must(queue.Open[[]byte](s, "jobs", queue.WithMaxBytes(ceiling/16), queue.WithDeadLetter("failed", 2))),
		env.Must(queue.Open[[]byte](s, "failed")),
		env.Must(queue.Open[int](s, "probe")),
	}
}

// mixCalls has what the workers time. Each call may be given a key and a value.
var mixCalls = [...]struct {
	name string
	call func(m *mix, key int, value []byte) error
}{
	{"Map store", func(m *mix, key int, value []byte) error { return m.table.Store(key, value) }},
	{"Map load", func(m *mix, key int, _ []byte) error { return errOf(m.table.Load(key)) }},
	{"Map delete", func(m *mix, key int, _ []byte) error { return m.table.Delete(key) }},
	{"Skip list store", func(m *mix, key int, value []byte) error { return m.sorted.Store(key, value[:len(value)/4]) }},
	{"Skip list delete", func(m *mix, key int, _ []byte) error { return m.sorted.Delete(key) }},
	{"Cache store", func(m *mix, key int, value []byte) error { return m.cache.Store(key, value, rand.N(time.Minute)) }},
	{"Publish", func(m *mix, _ int, value []byte) error { return m.news.Publish(value) }},
	{"Push", func(m *mix, _ int, value []byte) error { return m.jobs.TryPush(value) }},
	{"Push with a delay", (*mix).pushLater},
	{"Receive, and ack or fail", (*mix).work},
	{"Receive a dead letter", func(m *mix, _ int, _ []byte) error { return receive(m.failed, (*queue.Delivery[[]byte]).Ack) }},
	{"Transaction", (*mix).transfer},
	{"Reply queue", (*mix).reply},
}

func errOf[V any](_ V, _ bool, err error) error { return err }

func (m *mix) pushLater(_ int, value []byte) error {
	ctx, cancel := context.WithTimeout(context.Background(), briefly)
	defer cancel()
	return m.jobs.PushAfter(ctx, value, rand.N(2*time.Second))
}

func receive(q *queue.Queue[[]byte], settle func(*queue.Delivery[[]byte]) error) error {
	d, err := q.TryReceive()
	if err != nil {
		return err
	}
	return settle(d)
}

var errJob = errors.New("the job has failed")

func (m *mix) work(key int, _ []byte) error {
	return receive(m.jobs, func(d *queue.Delivery[[]byte]) error {
		if key%4 == 0 {
			return d.Fail(errJob)
		}
		return d.Ack()
	})
}

func (m *mix) transfer(key int, _ []byte) error {
	return txn.Do(context.Background(), m.s, func(tx *txn.Tx) (err error) {
		for account, change := range map[int]int{key % mixAccounts: -1, (key + 1) % mixAccounts: 1} {
			balance, _, loadErr := m.balances.In(tx).Load(account)
			err = errors.Join(err, loadErr, m.balances.In(tx).Store(account, balance+change))
		}
		return err
	})
}

func (m *mix) reply(key int, value []byte) error {
	q, err := queue.Open[[]byte](m.s, "replies "+strconv.Itoa(key), queue.WithAutoRemove())
	if err != nil {
		return err
	}
	defer q.Close()
	return q.TryPush(value)
}

// timings is what the workers report, in a segment of its own. The times are nanoseconds.
type timings struct {
	typicalSize atomic.Int64
	ofCall      [len(mixCalls)]struct{ calls, refused, worstCPU, worstElapsed atomic.Int64 }
}

func openTimings(s *segment.Segment) *timings {
	return env.Must(offptr.Named[timings](s, "timings", nil)).Deref(s)
}

func raise(worst *atomic.Int64, to time.Duration) {
	for old := worst.Load(); int64(to) > old && !worst.CompareAndSwap(old, int64(to)); old = worst.Load() {
	}
}

func threadTime() time.Duration {
	var t unix.Timespec
	env.Check(unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &t))
	return time.Duration(t.Nano())
}

// mixWorker is given "victim", and then holds the probe, or "sleeper", whose elapsed times mean nothing.
var mixWorker = env.NewRole("mix-worker", func(args []string) {
	slog.SetDefault(slog.New(slog.DiscardHandler)) // a full segment refuses dead letters for a while
	m, report, isVictim := openMix(testseg.Inherited(0)), openTimings(testseg.Inherited(1)), args[0] == "victim"
	if isVictim {
		env.Must(m.probe.Receive(context.Background()))
	}
	go func() {
		runtime.LockOSThread()
		for {
			m.step(report, isVictim)
		}
	}()
	env.Say("working")
	env.Await()
})

// step makes one call. The stores outnumber the deletions, so the segment stays full. When one is refused it makes some room.
func (m *mix) step(report *timings, timesElapsed bool) {
	typical := int(report.typicalSize.Load())
	i, key, value := rand.N(len(mixCalls)), rand.N(m.keys), mixBytes[:min(typical/2+rand.N(typical), mixLargest)]
	start, startCPU := time.Now(), threadTime()
	err := mixCalls[i].call(m, key, value)
	t := &report.ofCall[i]
	raise(&t.worstCPU, threadTime()-startCPU)
	if timesElapsed {
		raise(&t.worstElapsed, time.Since(start))
	}
	t.calls.Add(1)
	switch {
	case errors.Is(err, segment.ErrNoSpace):
		t.refused.Add(1)
		for freed, tries := 0, 0; freed < len(value) && tries < 10_000; tries++ {
			old, _, err := m.table.LoadAndDelete(rand.N(m.keys))
			env.Check(err)
			freed += len(old)
		}
	case errors.Is(err, queue.ErrEmpty), errors.Is(err, queue.ErrFull), errors.Is(err, queue.ErrSendClosed), errors.Is(err, context.DeadlineExceeded):
	default:
		env.Check(err)
	}
}
