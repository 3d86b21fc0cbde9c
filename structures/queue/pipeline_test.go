package queue_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/offptr"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/hashmap"
	"github.com/casement/casement/structures/queue"
	"github.com/casement/casement/txn"
)

func messagesOf(n, size int) [][]byte { return slices.Repeat([][]byte{make([]byte, size)}, n) }

// double replaces each message of one queue by two in another, until the first queue is empty or a transaction waits for room.
func double(t *testing.T, s *segment.Segment, from, to *queue.Queue[[]byte]) {
	t.Helper()
	var err error
	for err == nil {
		err = runStage(t, s, from, pushTo(to, to))
	}
	if !errors.Is(err, queue.ErrEmpty) {
		env.Is(t, err, context.DeadlineExceeded)
	}
}

// The source fills the segment, and the first stage doubles its messages for as long as it can.
// The second stage must still find memory, or else nothing can drain.
func TestStageLeavesRoomForTheNext(t *testing.T) {
	for _, size := range []int{env.KiB, 20 * env.KiB} {
		inBubble(t, 8*env.MiB, func(t *testing.T, s *segment.Segment) {
			open := func(name string) *queue.Queue[[]byte] { return env.Must(queue.Open[[]byte](s, name)) }
			first, second, third := open("first"), open("second"), open("third")
			pushed := 0
			for message := make([]byte, size); first.TryPush(message) == nil; {
				pushed++
			}
			for arrived := 0; arrived < 2*pushed; {
				double(t, s, first, second)
				for range env.Must(second.Len()) {
					env.OK(t, runStage(t, s, second, pushTo(third)))
					env.Must(third.TryPop())
					arrived++
				}
			}
			testseg.Rest(t, s)
		})
	}
}

// The next stage may be waiting for a batch, so a stage needs some room of its own when the source has filled the segment.
func TestStageThatGrowsItsMessagesCanMakeABatch(t *testing.T) {
	for _, size := range []int64{2 * env.MiB, 4 * env.MiB, 8 * env.MiB} {
		inBubble(t, size, func(t *testing.T, s *segment.Segment) {
			from, to := env.Must(queue.Open[[]byte](s, "from")), env.Must(queue.Open[[]byte](s, "to"))
			fill(t, from, env.KiB)
			for range 20 {
				env.OK(t, runStage(t, s, from, pushTo(to, to)))
			}
		})
	}
}

// A stage that only passes messages on frees as much as it takes, so it needs no consumer after it.
func TestStageEmptiesAQueueThatFillsTheSegment(t *testing.T) {
	s := testseg.New(t, 8*env.MiB)
	from, to := env.Must(queue.Open[[]byte](s, "from")), env.Must(queue.Open[[]byte](s, "to"))
	message, pushed := make([]byte, 500), 0
	for from.TryPush(message) == nil {
		pushed++
	}
	ctx := env.Context(t)
	for range pushed {
		env.OK(t, txn.Do(ctx, s, pushAll(to, [][]byte{message}, env.Must(from.TryReceive()))))
	}
	env.Equal(t, "length", env.Must(to.Len()), pushed)
}

// inBubble runs a test on a segment with a fake clock, so a transaction that waits for room gives up at once.
func inBubble(t *testing.T, size int64, test func(*testing.T, *segment.Segment)) {
	synctest.Test(t, func(t *testing.T) {
		s := env.Must(segment.InMemory(size))
		defer s.Close()
		test(t, s)
	})
}

// runStage acks one message in a transaction with the given change. If that fails, the message stays.
func runStage[T any](t *testing.T, s *segment.Segment, from *queue.Queue[T], change func(*txn.Tx, T) error) error {
	d, err := from.TryReceive()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	err = txn.Do(ctx, s, func(tx *txn.Tx) error { return errors.Join(change(tx, d.Value()), d.AckIn(tx)) })
	if err != nil {
		env.OK(t, d.Postpone(0))
	}
	return err
}

func pushTo[T any](queues ...*queue.Queue[T]) func(*txn.Tx, T) error {
	return func(tx *txn.Tx, v T) (err error) {
		for _, q := range queues {
			err = errors.Join(err, q.In(tx).Push(v))
		}
		return err
	}
}

// If each of two stages waited for the other to drain its queue, neither would go on.
func TestStagesInACycleGoOnInAFullSegment(t *testing.T) {
	for _, size := range []int{100, 3000} {
		inBubble(t, 2*env.MiB, func(t *testing.T, s *segment.Segment) {
			a, b := env.Must(queue.Open[[]byte](s, "a")), env.Must(queue.Open[[]byte](s, "b"))
			env.OK(t, errors.Join(b.TryPush(make([]byte, size)), b.TryPush(make([]byte, size))))
			fill(t, a, size)
			for range env.MiB / 4 / size {
				env.OK(t, runStage(t, s, a, pushTo(b)))
				env.OK(t, runStage(t, s, b, pushTo(a)))
			}
		})
	}
}

// leaveLittle gives a map most of the pages that stages leave, so that no stage finds memory within its share.
func leaveLittle(t *testing.T, s *segment.Segment) {
	const ballast, freed = 100 * env.KiB, 3
	m := env.Must(hashmap.Open[int, []byte](s, "ballast"))
	for key := 0; m.Store(key, make([]byte, ballast)) == nil; {
		key++
	}
	for key := range freed {
		env.OK(t, m.Delete(key))
	}
}

// replace acks a message from each of the inputs, which may repeat, and pushes the results.
func replace(t *testing.T, s *segment.Segment, inputs []*queue.Queue[[]byte], to *queue.Queue[[]byte], results [][]byte) error {
	var held []*queue.Delivery[[]byte]
	for _, q := range inputs {
		held = append(held, env.Must(q.TryReceive()))
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	return txn.Do(ctx, s, pushAll(to, results, held...))
}

func TestCycleGoesOnThoughEachStageTakesItsWholeInput(t *testing.T) {
	for _, each := range []int{1, 2} {
		inBubble(t, 16*env.MiB, func(t *testing.T, s *segment.Segment) {
			a, b := env.Must(queue.Open[[]byte](s, "a")), env.Must(queue.Open[[]byte](s, "b"))
			messages := messagesOf(each, 20*env.KiB)
			env.Must(a.PushBatch(t.Context(), messages))
			env.Must(b.PushBatch(t.Context(), messages))
			leaveLittle(t, s)
			for range 40 {
				env.OK(t, replace(t, s, slices.Repeat([]*queue.Queue[[]byte]{a}, each), b, messages))
				a, b = b, a
			}
		})
	}
}

func TestStageGoesOnIfAnyInputHasABacklog(t *testing.T) {
	const size = 20 * env.KiB
	inBubble(t, 16*env.MiB, func(t *testing.T, s *segment.Segment) {
		open := func(name string) *queue.Queue[[]byte] { return env.Must(queue.Open[[]byte](s, name)) }
		long, short, out := open("long"), open("short"), open("out")
		env.Must(long.PushBatch(t.Context(), messagesOf(5, size)))
		env.Must(short.PushBatch(t.Context(), messagesOf(1, 1)))
		env.Must(out.PushBatch(t.Context(), messagesOf(2, size)))
		leaveLittle(t, s)
		env.OK(t, replace(t, s, []*queue.Queue[[]byte]{long, short}, out, messagesOf(1, size)))
	})
}

// The output has fewer messages than the stage acks at once, but far more bytes.
func TestStageThatAggregatesDoesNotLetTheSourceFillTheSegment(t *testing.T) {
	const atOnce = 100
	inBubble(t, 4*env.MiB, func(t *testing.T, s *segment.Segment) {
		first, second := env.Must(queue.Open[[]byte](s, "first")), env.Must(queue.Open[[]byte](s, "second"))
		results := env.Must(hashmap.Open[int, []byte](s, "results"))
		var err error
		for err == nil {
			env.OK(t, txn.Do(t.Context(), s, pushAll(first, messagesOf(atOnce, env.KiB))))
			err = replace(t, s, slices.Repeat([]*queue.Queue[[]byte]{first}, atOnce), second, messagesOf(1, atOnce*env.KiB))
		}
		env.Is(t, err, context.DeadlineExceeded)
		env.OK(t, runStage(t, s, second, func(tx *txn.Tx, v []byte) error { return results.In(tx).Store(0, v[:len(v)/2]) }))
	})
}

// A batch's messages share a header, so they grow when a stage passes them on one by one.
func TestStageThatUnpacksBatchesLeavesRoomForAMap(t *testing.T) {
	type job [4]int
	inBubble(t, 4*env.MiB, func(t *testing.T, s *segment.Segment) {
		first, second := env.Must(queue.Open[job](s, "first")), env.Must(queue.Open[job](s, "second"))
		results := env.Must(hashmap.Open[int, job](s, "results"))
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		var err error
		for err == nil {
			_, err = first.PushBatch(ctx, make([]job, 500))
		}
		for err = nil; err == nil; {
			err = runStage(t, s, first, pushTo(second))
		}
		env.Is(t, err, context.DeadlineExceeded)
		for i := range env.Must(second.Len()) {
			env.OK(t, runStage(t, s, second, func(tx *txn.Tx, v job) error { return results.In(tx).Store(i%100, v) }))
		}
	})
}

// There may be room for each queue's message alone, but not for all. The transaction must then sleep, and not run again and again.
func TestStageWaitsForRoomInAllItsQueues(t *testing.T) {
	const size, mostRuns = 20 * env.KiB, 100
	inBubble(t, 8*env.MiB, func(t *testing.T, s *segment.Segment) {
		open := func(name string) *queue.Queue[[]byte] { return env.Must(queue.Open[[]byte](s, name)) }
		from, fanOut := open("from"), pushTo(open("a"), open("b"), open("c"), open("d"))
		fill(t, from, size)
		var err error
		for err == nil {
			runs := 0
			err = runStage(t, s, from, func(tx *txn.Tx, v []byte) error {
				if runs++; runs > mostRuns {
					return errors.New("the transaction spins")
				}
				return fanOut(tx, v)
			})
		}
		env.Is(t, err, context.DeadlineExceeded)
	})
}

// The first stage keeps up with the source, whose queue is then mostly empty. The backlog must not grow into the last pages.
func TestQuickStageDoesNotLetTheSourceFillTheSegment(t *testing.T) {
	for size, atOnce := range map[int64]int{4 * env.MiB: 1, 16 * env.MiB: 50} {
		inBubble(t, size, func(t *testing.T, s *segment.Segment) {
			first, second := env.Must(queue.Open[[]byte](s, "first")), env.Must(queue.Open[[]byte](s, "second"))
			results := env.Must(hashmap.Open[int, []byte](s, "results"))
			var err error
			for err == nil {
				if env.Must(first.Len()) == 0 {
					env.OK(t, txn.Do(t.Context(), s, pushAll(first, messagesOf(atOnce, env.KiB))))
				}
				err = runStage(t, s, first, pushTo(second))
			}
			env.Is(t, err, context.DeadlineExceeded)
			const forTheMap = 200 * env.KiB // the most that its slabs take, whatever the hash's seed
			env.OK(t, offptr.FreeSlice(s, env.Must(offptr.MakeSlice[byte](s, forTheMap))))
			for i := range env.Must(second.Len()) {
				env.OK(t, runStage(t, s, second, func(tx *txn.Tx, v []byte) error { return results.In(tx).Store(i%50, v) }))
			}
		})
	}
}

// Each queue has one worker. The first waits with its queue's only message, until the second gives that queue a backlog.
func TestWaitingStageGoesOnWhenItsInputGetsABacklog(t *testing.T) {
	inBubble(t, 2*env.MiB, func(t *testing.T, s *segment.Segment) {
		a, b := env.Must(queue.Open[[]byte](s, "a")), env.Must(queue.Open[[]byte](s, "b"))
		const size = 20 * env.KiB
		env.OK(t, a.TryPush(make([]byte, size)))
		fill(t, b, size)
		first := env.Go(func() error { return runStage(t, s, a, pushTo(b)) })
		time.Sleep(time.Second / 4)
		env.OK(t, runStage(t, s, b, pushTo(a)))
		env.OK(t, first())
	})
}

// Half of the segment is free, but in gaps between chunks. The source must not take the last long row of pages for that.
func TestStageFindsRoomForLargerResults(t *testing.T) {
	const gap = 100 * env.KiB
	inBubble(t, 16*env.MiB, func(t *testing.T, s *segment.Segment) {
		open := func(name string) *queue.Queue[[]byte] { return env.Must(queue.Open[[]byte](s, name)) }
		drained, kept, first, second := open("drained"), open("kept"), open("first"), open("second")
		for err := error(nil); err == nil; {
			err = errors.Join(drained.TryPush(make([]byte, gap)), kept.TryPush(make([]byte, gap)))
		}
		for range env.Must(drained.Len()) {
			env.Must(drained.TryPop())
		}
		fill(t, first, 2*gap)
		env.OK(t, runStage(t, s, first, func(tx *txn.Tx, _ []byte) error { return second.In(tx).Push(make([]byte, 3*gap)) }))
	})
}

// The stage waits with its input's only message, while small pushes take each page that is freed.
func TestSmallPushesDoNotStarveAStage(t *testing.T) {
	inBubble(t, 8*env.MiB, func(t *testing.T, s *segment.Segment) {
		const small = 10 * env.KiB
		from, to := env.Must(queue.Open[[]byte](s, "from")), env.Must(queue.Open[[]byte](s, "to"))
		env.OK(t, from.TryPush(make([]byte, env.MiB)))
		fill(t, to, small)
		stage := env.Go(func() error { return runStage(t, s, from, pushTo(to)) })
		for range 500 {
			time.Sleep(2 * time.Millisecond)
			env.Must(to.TryPop())
			fill(t, to, small)
		}
		env.OK(t, stage())
	})
}

func TestShortMessagesToManyQueuesWaitForRoom(t *testing.T) {
	inBubble(t, env.MiB, func(t *testing.T, s *segment.Segment) {
		const size = 100
		queues := make([]*queue.Queue[[]byte], 60)
		for i := range queues {
			queues[i] = env.Must(queue.Open[[]byte](s, fmt.Sprint(i)))
		}
		n := fill(t, queues[0], size)
		fanOut := env.Go(func() error {
			return txn.Do(t.Context(), s, func(tx *txn.Tx) error { return pushTo(queues...)(tx, make([]byte, size)) })
		})
		synctest.Wait()
		for range n {
			env.Must(queues[0].TryPop())
		}
		env.OK(t, fanOut())
	})
}

// Each message takes two pages, so the segment may have room for the messages' bytes and not for their blocks.
func TestTransactionSleepsIfOnlyItsBytesWouldFit(t *testing.T) {
	const size, messages, mostRuns = 17 * env.KiB, 40, 100
	inBubble(t, 16*env.MiB, func(t *testing.T, s *segment.Segment) {
		q := env.Must(queue.Open[[]byte](s, "q"))
		for n := fill(t, q, size) - messages*3/4; env.Must(q.Len()) > n; {
			env.Must(q.TryPop())
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		runs := 0
		env.Is(t, txn.Do(ctx, s, func(tx *txn.Tx) error {
			if runs++; runs > mostRuns {
				return errors.New("the transaction spins")
			}
			return pushAll(q, messagesOf(messages, size))(tx)
		}), context.DeadlineExceeded)
	})
}
