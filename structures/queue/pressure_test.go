package queue_test

import (
	"context"
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"testing"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/offptr"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/queue"
)

// fill pushes messages of a size until the segment is full, and returns their number.
func fill(t *testing.T, q *queue.Queue[[]byte], size int) (n int) {
	message := make([]byte, size)
	refusal := q.TryPush(message)
	for ; refusal == nil; refusal = q.TryPush(message) {
		n++
	}
	env.Is(t, refusal, segment.ErrNoSpace)
	return n
}

// strandLastChunk leaves an empty queue whose last chunk lies in the middle of a heap of 64 MiB.
func strandLastChunk(in, out *queue.Queue[[]byte]) {
	env.Check(in.TryPush(make([]byte, 30*env.MiB)))
	env.Check(env.Must(out.TryReceive()).Ack())
	message := make([]byte, 1000)
	for range 32_000 {
		env.Check(in.TryPush(message))
	}
	for range 32_000 {
		env.Must(out.TryPop())
	}
}

func TestLastChunkDoesNotSplitTheHeap(t *testing.T) {
	const large = 48 * env.MiB
	message := make([]byte, large)
	open := func(s *segment.Segment, name string) *queue.Queue[[]byte] {
		return env.Must(queue.Open[[]byte](s, name))
	}
	for name, use := range map[string]func(t *testing.T, s *segment.Segment, q *queue.Queue[[]byte]) error{
		"for its queue": func(_ *testing.T, _ *segment.Segment, q *queue.Queue[[]byte]) error {
			return q.TryPush(message)
		},
		"for a block": func(_ *testing.T, s *segment.Segment, _ *queue.Queue[[]byte]) error {
			return env.Err(offptr.MakeSlice[byte](s, large))
		},
		"for another process": func(t *testing.T, s *segment.Segment, _ *queue.Queue[[]byte]) error {
			other := open(testseg.Attach(t, s), "other")
			env.Eventually(t, "the background has let go of the chunk", func() bool { return other.TryPush(message) == nil })
			return nil
		},
		"after Close": func(t *testing.T, s *segment.Segment, q *queue.Queue[[]byte]) error {
			env.OK(t, q.Close())
			return env.Err(offptr.MakeSlice[byte](s, large))
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := testseg.New(t, 64*env.MiB)
			q := open(s, "q")
			strandLastChunk(q, q)
			env.OK(t, use(t, s, q))
			testseg.Rest(t, s)
		})
	}
	t.Run("between processes", func(t *testing.T) {
		_, in, out := ends[[]byte](t, 64*env.MiB)
		strandLastChunk(in, out)
		env.OK(t, in.Push(env.Context(t), message))
	})
}

func TestBurstIsGivenBack(t *testing.T) {
	burst, message := env.Scale(300, 30)*env.MiB, make([]byte, 4*env.KiB)
	s, in, out := ends[[]byte](t, env.GiB)
	for range burst / len(message) {
		env.Check(in.TryPush(message))
	}
	for range burst / len(message) {
		env.Check(env.Must(out.TryReceive()).Ack())
	}
	env.Eventually(t, "the chunks are freed", func() bool { return env.Must(s.Stats()).Used < 16*env.KiB })
	env.OK(t, s.Trim())
	if committed := testseg.Committed(s); committed > int64(burst/20) {
		t.Errorf("%d bytes are committed after a burst of %d", committed, burst)
	}
}

// Each worker holds its delivery until all have one.
func TestCrowdReceivesInAFullSegment(t *testing.T) {
	const workers = 200
	for name, attach := range map[string]bool{"goroutines": false, "attachments": true} {
		t.Run(name, func(t *testing.T) {
			s, in, out := ends[[]byte](t, 16*env.MiB)
			n, ctx := fill(t, in, 1000), env.Context(t)
			handles := make([]*queue.Queue[[]byte], workers)
			for i := range handles {
				handles[i] = out
				if attach {
					handles[i] = env.Must(queue.Open[[]byte](testseg.Attach(t, s), "q"))
				}
			}
			var allHold sync.WaitGroup
			allHold.Add(workers)
			env.OK(t, env.Together(workers, func(i int) error {
				d, err := handles[i].Receive(ctx)
				allHold.Done()
				if err != nil {
					return err
				}
				allHold.Wait()
				return d.Ack()
			})())
			env.Equal(t, "length", env.Must(in.Len()), n-workers)
		})
	}
}

// outOfLeases returns a queue with messages, in a segment that has no room for another delivery.
func outOfLeases(t *testing.T, messages int) (in, out *queue.Queue[int], held []*queue.Delivery[int]) {
	s, in, out := ends[int](t, 4*env.MiB)
	env.Must(in.PushBatch(t.Context(), make([]int, messages)))
	testseg.Fill(t, s)
	for {
		d, err := in.TryReceive()
		if err != nil {
			env.Is(t, err, segment.ErrNoSpace)
			return in, out, held
		}
		held = append(held, d)
	}
}

func TestReceiveWaitsForALease(t *testing.T) {
	for name, settle := range map[string]func(*queue.Delivery[int]) error{
		"ack": (*queue.Delivery[int]).Ack, "nack": (*queue.Delivery[int]).Nack,
	} {
		t.Run(name, func(t *testing.T) {
			_, out, held := outOfLeases(t, 5000)
			received := env.Go(func() error { return env.Err(out.Receive(t.Context())) })
			env.AwaitSleepers(t, 1)
			env.OK(t, env.Err(out.Pop(env.Context(t)))) // which needs none
			env.OK(t, settle(held[0]))
			env.OK(t, received())
		})
	}
}

func TestCrowdSharesTheLeasesThatThereAre(t *testing.T) {
	const workers, messages = 200, 2000
	in, out, held := outOfLeases(t, messages)
	env.OK(t, in.CloseSend())
	var acked atomic.Int64
	ctx := env.Context(t)
	done := env.Together(workers, func(int) error {
		for {
			d, err := out.Receive(ctx)
			if errors.Is(err, io.EOF) {
				return nil
			}
			if err != nil {
				return err
			}
			acked.Add(1)
			env.Check(d.Ack())
		}
	})
	env.AwaitSleepers(t, workers)
	for _, d := range held {
		env.OK(t, d.Ack())
	}
	env.OK(t, done())
	env.Equal(t, "acked", int(acked.Load())+len(held), messages)
}

// The flow fills all the room that each pop makes, before the next pop.
func TestLargePushGetsThroughAFlowOfSmallOnes(t *testing.T) {
	_, in, out := ends[[]byte](t, 16*env.MiB)
	small := make([]byte, 1000)
	fill(t, out, len(small))
	var isThrough atomic.Bool
	ctx := env.Context(t)
	pushed := env.Go(func() error {
		defer isThrough.Store(true)
		return in.Push(ctx, make([]byte, 2*env.MiB))
	})
	for !isThrough.Load() {
		env.Must(out.Pop(ctx))
		for out.TryPush(small) == nil {
		}
	}
	env.OK(t, pushed())
}

func TestLenWhileMessagesFlow(t *testing.T) {
	length := env.Scale(100_000, 10_000)
	_, in, out := ends[int](t, 64*env.MiB)
	for range length {
		env.Check(in.TryPush(0))
	}
	ctx, stop := context.WithCancel(t.Context())
	flowed := env.Go(func() (err error) {
		for ctx.Err() == nil && err == nil {
			err = errors.Join(out.TryPush(0), env.Err(out.TryPop()))
		}
		return err
	})
	for range 100 {
		const inFlight = 2
		if n := env.Must(in.Len()); n < length-inFlight || n > length+inFlight {
			t.Errorf("Len is %d, and the queue has %d or one more", n, length)
		}
	}
	stop()
	env.OK(t, flowed())
}
