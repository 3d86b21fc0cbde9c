package queue_test

import (
	"errors"
	"io"
	"testing"
	"time"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/queue"
)

func TestFailuresMakeADeadLetter(t *testing.T) {
	for _, size := range []int{0, 100, 300 * env.KiB} {
		s := testseg.New(t, 4*env.MiB)
		dead := env.Must(queue.Open[[]byte](s, "dead", queue.WithLimit(1)))
		env.OK(t, dead.TryPush(nil)) // so that it is at its limit
		open := func(opts ...queue.Option) *queue.Queue[[]byte] {
			return env.Must(queue.Open[[]byte](s, "q", append(opts, queue.WithDeadLetter("dead", 3))...))
		}
		q, plain, message := open(), env.Must(queue.Open[[]byte](s, "q")), env.Pattern(1, size)

		env.OK(t, leased(plain, message).Nack())
		env.OK(t, q.CloseSend())
		for range 5 {
			env.Must(q.TryReceive())
			env.OK(t, q.Close())
			q = open()
		}
		env.Must(open(queue.WithAckDeadline(1)).TryReceive())
		d := env.Must(q.Receive(env.Context(t)))
		env.Equal(t, "dead letters", env.Must(dead.Len()), 1)
		env.OK(t, d.NackAfter(time.Hour))

		env.Equal(t, "error", env.Err(q.TryReceive()), io.EOF)
		env.Must(dead.TryPop())
		env.Equal(t, "the dead letter", string(env.Must(dead.TryPop())), string(message))
	}
}

func TestPanicThroughADeferredCloseCountsAsADeath(t *testing.T) {
	for _, closesHandle := range []bool{false, true} {
		s := testseg.New(t, 4*env.MiB)
		env.OK(t, env.Must(queue.Open[int](s, "q")).TryPush(7))
		work := func() (crashed bool) {
			defer func() { crashed = recover() == "poison" }()
			own := testseg.Attach(t, s)
			defer own.Close()
			q := env.Must(queue.Open[int](own, "q", queue.WithDeadLetter("dead", 2)))
			if closesHandle {
				defer q.Close()
			}
			if env.Err(q.TryReceive()) == nil {
				panic("poison")
			}
			return false
		}
		crashes := 0
		for crashes < 10 && work() {
			crashes++
		}
		env.Equal(t, "crashes", crashes, 4)
		env.Equal(t, "the dead letter", env.Must(env.Must(queue.Lookup[int](s, "dead")).TryPop()), 7)
	}
}

func TestFailuresOnAnotherHandleCount(t *testing.T) {
	s, q, plain := ends[int](t, env.MiB, queue.WithDeadLetter("dead", 1))
	env.OK(t, leased(plain, 1).Nack())
	env.OK(t, q.TryPush(2))
	env.Equal(t, "popped", env.Must(q.TryPop()), 2)
	env.Equal(t, "the dead letter", env.Must(env.Must(queue.Lookup[int](s, "dead")).TryPop()), 1)
}

func TestDeadLetterStaysUntilThereIsRoom(t *testing.T) {
	s, q, _ := ends[[]byte](t, 4*env.MiB, queue.WithDeadLetter("dead", 1))
	dead, d := env.Must(queue.Lookup[[]byte](s, "dead")), leased(q, make([]byte, 100*env.KiB))
	env.OK(t, q.CloseSend())
	free := testseg.Fill(t, s)
	env.OK(t, d.Nack())
	env.Equal(t, "error", env.Err(q.TryReceive()), queue.ErrEmpty)
	env.Equal(t, "lengths", [2]int{env.Must(q.Len()), env.Must(dead.Len())}, [2]int{1, 0})
	free()
	env.Equal(t, "error", env.Err(q.Receive(env.Context(t))), io.EOF)
	env.Equal(t, "dead letters", env.Must(dead.Len()), 1)
}

func TestManyRefusedDeadLettersLetOthersPass(t *testing.T) {
	s, q, plain := ends[[]byte](t, 32*env.MiB, queue.WithDeadLetter("dead", 1))
	failed := make([]*bytesDelivery, env.Scale(20_000, 2000))
	for i := range failed {
		failed[i] = leased(plain, make([]byte, 1000))
	}
	env.OK(t, q.TryPush([]byte("good")))
	testseg.Fill(t, s)
	for _, d := range failed {
		env.Check(d.Nack())
	}
	env.OK(t, env.Go(func() error {
		job, err := q.TryPop()
		env.Require(string(job) == "good", "it has popped %d bytes, with the error %v", len(job), err)
		return nil
	})())
}

func TestDeadLetterQueueIsOpenForAsLongAsTheHandle(t *testing.T) {
	s, q, _ := ends[int](t, env.MiB, queue.WithDeadLetter("dead", 1))
	env.Is(t, queue.Remove(s, "dead"), segment.ErrBusy)
	env.Is(t, env.Err(queue.Open[string](s, "other", queue.WithDeadLetter("dead", 1))), segment.ErrTypeMismatch, `"dead"`)
	env.OK(t, errors.Join(q.Close(), queue.Remove(s, "dead")))
}

func TestPostponingIsNoFailure(t *testing.T) {
	s, q, _ := ends[int](t, env.MiB, queue.WithDeadLetter("dead", 1))
	d := leased(q, 1)
	for i := range 20 {
		env.OK(t, d.Postpone(time.Duration(i%2)))
		d = env.Must(q.Receive(env.Context(t)))
	}
	env.Equal(t, "failures and dead letters", [2]int{d.Failures(), env.Must(env.Must(queue.Lookup[int](s, "dead")).Len())}, [2]int{})
}

func TestDeadLetterQueueOfAnotherTypeMakesNothing(t *testing.T) {
	s, _, _ := ends[int](t, env.MiB)
	env.Must(queue.Open[string](s, "dead"))
	for _, name := range []string{"new", "q"} {
		env.Is(t, env.Err(queue.Open[int](s, name, queue.WithLimit(7), queue.WithDeadLetter("dead", 1))), segment.ErrTypeMismatch, `"dead"`)
	}
	objects := env.Must(s.Stats()).Objects
	env.Equal(t, "objects, and the limit", [2]int{len(objects), objects[1].Limit}, [2]int{2, 0})
}

// The producer is always ahead. The dead letters are drained only when they have stopped the queue.
func TestDeadLettersCannotWedgeAFullQueue(t *testing.T) {
	const size, oneIn = 2 * env.MiB, 5
	jobs := env.Scale(20_000, 12_000)
	s, q, producer := ends[[]byte](t, size, queue.WithDeadLetter("dead", 2))
	dead, ctx := env.Must(queue.Lookup[[]byte](s, "dead")), env.Context(t)
	pushed, acked, drained := 0, 0, 0
	for acked+drained < jobs && ctx.Err() == nil {
		for pushed < jobs && producer.TryPush(append(make([]byte, 1000), byte(pushed%oneIn))) == nil {
			pushed++
		}
		for range 100 {
			d, err := q.TryReceive()
			if err != nil {
				drained += len(popAll(dead))
				break
			}
			if d.Value()[1000] == 0 {
				env.OK(t, d.Nack())
				continue
			}
			env.OK(t, d.Ack())
			acked++
		}
	}
	env.Equal(t, "good jobs and dead letters", [2]int{acked, drained}, [2]int{jobs - jobs/oneIn, jobs / oneIn})
	testseg.Rest(t, s)
}

// crash takes up to so many messages, and then panics far above a deferred Close. It returns how many it has taken.
func crash(s *segment.Segment, most int, opts ...queue.Option) (taken int) {
	defer func() { _ = recover() }()
	q := env.Must(queue.Open[int](s, "q", opts...))
	var closeFrom func(depth int)
	closeFrom = func(depth int) {
		if depth > 0 {
			closeFrom(depth - 1)
			return
		}
		env.Check(q.Close())
	}
	defer closeFrom(300)
	for taken < most && env.Err(q.TryReceive()) == nil {
		taken++
	}
	panic("poison")
}

func TestOnlyASecondDeathMakesSuspects(t *testing.T) {
	const jobs = 32
	withDead := queue.WithDeadLetter("dead", 1)
	s, q, _ := ends[int](t, env.MiB, withDead)
	env.Must(q.PushBatch(t.Context(), make([]int, jobs)))
	env.Equal(t, "jobs before the first death", crash(s, jobs, withDead), jobs)
	env.Equal(t, "jobs before the second", crash(s, jobs, withDead), jobs)

	first := env.Must(q.TryReceive())
	env.Equal(t, "last error", first.LastError(), "the process that held the message died")
	env.OK(t, q.TryPush(1))
	env.Equal(t, "the job that passes the suspects", env.Must(q.TryReceive()).Value(), 1)
	env.OK(t, first.Ack())
	env.Equal(t, "failures", env.Must(q.TryReceive()).Failures(), 0)
}

func TestWorkerThatAsksForAnotherSuspectGetsItAndNoneIsBlamed(t *testing.T) {
	withDead := queue.WithDeadLetter("dead", 1)
	s, q, _ := ends[int](t, env.MiB, withDead)
	env.Must(q.PushBatch(t.Context(), make([]int, 2)))
	crash(s, 2)
	crash(s, 2)
	start := time.Now()
	env.Panics(t, "the worker", func() {
		worker := env.Must(queue.Open[int](s, "q", withDead))
		defer worker.Close()
		env.Must(worker.Receive(env.Context(t)))
		env.Must(worker.Receive(env.Context(t)))
		panic("poison")
	})
	if waited := time.Since(start); waited < time.Second {
		t.Errorf("it got the second suspect after %v", waited)
	}
	env.Equal(t, "jobs before a death with one on trial", crash(s, 1, withDead), 1)
	env.Equal(t, "failures of the other", env.Must(q.TryReceive()).Failures(), 0)
	env.Equal(t, "dead letters", env.Must(env.Must(queue.Lookup[int](s, "dead")).Len()), 1)
}
