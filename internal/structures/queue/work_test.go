//go:build sim

package queue_test

// Under the tag sim nothing runs in the background, and each access to a shared word
// calls a hook. So these tests count work exactly, and can act between any two steps of a call.

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"testing"
	"time"

	"github.com/casement/casement/internal/shm"
	"github.com/casement/casement/internal/sys"
	"github.com/casement/casement/internal/testing/sim"
	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/queue"
	"github.com/casement/casement/txn"
)

// atEachStep runs f, and calls hook before each of its steps. The hook's own steps do not count.
func atEachStep(f, hook func()) {
	var wrapped func(shm.Op, *uint64)
	wrapped = func(shm.Op, *uint64) {
		shm.Hook = nil
		hook()
		shm.Hook = wrapped
	}
	shm.Hook = wrapped
	defer func() { shm.Hook = nil }()
	f()
}

func stepsOf(f func()) (steps int) {
	atEachStep(f, func() { steps++ })
	return steps
}

// crowded is a queue at its limit, of whose messages all but a few are held.
type crowded struct {
	segment *segment.Segment
	in, out *queue.Queue[int]
	held    []*queue.Delivery[int]
}

func newCrowded(t *testing.T, held int) *crowded {
	const waiting = 10
	s := testseg.New(t, 256*env.MiB)
	c := &crowded{segment: s, in: env.Must(queue.Open[int](s, "q", queue.WithLimit(held+waiting)))}
	c.out = env.Must(queue.Open[int](testseg.Attach(t, s), "q"))
	for c.in.TryPush(0) == nil {
	}
	for range held {
		c.held = append(c.held, env.Must(c.out.TryReceive()))
	}
	return c
}

// round leaves the queue at its limit, with as many held as before.
func (c *crowded) round() {
	c.held = append(c.held, env.Must(c.out.TryReceive()))
	env.Check(c.held[0].Nack())
	c.held = c.held[1:]
	env.Check(env.Must(c.out.TryReceive()).Ack())
	env.Check(c.in.TryPush(0))
	env.Require(c.in.TryPush(0) == queue.ErrFull, "the limit does not hold") //nolint:errorlint // it comes bare
}

func (c *crowded) stepsPerRound(rounds int) int {
	return stepsOf(func() {
		for range rounds {
			c.round()
		}
	}) / rounds
}

func (c *crowded) ackAll() {
	for _, d := range c.held {
		env.Check(d.Ack())
	}
	c.held = nil
	for c.in.TryPush(0) == nil {
	}
}

func TestSimWorkDoesNotGrowWithTheDeliveriesHeld(t *testing.T) {
	const rounds = 2000
	few := newCrowded(t, 100).stepsPerRound(rounds)
	c := newCrowded(t, 100_000)
	many := c.stepsPerRound(rounds)
	c.ackAll()
	afterwards := c.stepsPerRound(rounds)
	t.Logf("steps in a round: %d with 100 held, %d with 100,000, and %d afterwards", few, many, afterwards)
	if max(many, afterwards) > few*3/2 {
		t.Error("the work has grown")
	}
}

func TestSimEstimateDoesNotReadTheContents(t *testing.T) {
	steps := func(held int) int {
		c := newCrowded(t, held)
		return stepsOf(func() {
			stats := env.Must(c.segment.QuickStats()).Objects[0]
			env.Require(stats.Len > held*9/10 && stats.Len < held*11/10, "%d held give the length %d", held, stats.Len)
		})
	}
	few, many := steps(5000), steps(50_000)
	if many-few > 50_000/10 { // it reads a word for each page of the heap
		t.Errorf("QuickStats takes %d steps with 5,000 messages, and %d with 50,000", few, many)
	}
}

func TestSimLenReadsEachRecordOnce(t *testing.T) {
	const messages = 20_000
	q := env.Must(queue.Open[[]byte](testseg.New(t, 16*env.MiB), "q"))
	refuse := func([]byte) error { return io.ErrShortWrite }
	want := 0
	for round := range 4 {
		for i := range messages {
			env.OK(t, q.TryPush(nil))
			if i%1000 == 0 { // which leaves a hole
				env.Is(t, queue.PushInPlace(t.Context(), q, 8, refuse), io.ErrShortWrite)
			}
		}
		want += messages
		env.Equal(t, "Len after pushes", env.Must(q.Len()), want)
		taken := []int{1, messages / 2, want, 0}[round] // within a chunk, past some holes, and past where Len has been
		for range taken {
			env.Must(q.TryPop())
		}
		want -= taken
		if steps := stepsOf(func() { env.Equal(t, "Len after pops", env.Must(q.Len()), want) }); steps > 200 {
			t.Errorf("another Len of %d messages has taken %d steps", want, steps)
		}
	}
}

func TestSimLenCountsAMessageThatWasReservedLastTime(t *testing.T) {
	q := env.Must(queue.Open[[]byte](testseg.New(t, env.MiB), "q"))
	env.OK(t, queue.PushInPlace(t.Context(), q, 8, func([]byte) error {
		env.OK(t, q.TryPush(nil))
		env.Equal(t, "Len during the push", env.Must(q.Len()), 1)
		return nil
	}))
	env.Equal(t, "Len after the push", env.Must(q.Len()), 2)
}

// The queue's length is the same at each of Len's steps, while its contents are replaced many times over.
func TestSimLenOfABusyQueue(t *testing.T) {
	const length = 300
	for _, every := range []int{7, 50, 300} {
		t.Run(fmt.Sprint("a turn every ", every, " steps"), func(t *testing.T) {
			s := testseg.New(t, 16*env.MiB)
			q, other := env.Must(queue.Open[int](s, "q")), env.Must(queue.Open[int](testseg.Attach(t, s), "q"))
			env.Must(other.PushBatch(t.Context(), make([]int, length)))
			steps, turns := 0, 0
			turn := func() {
				steps++
				if steps%every == 0 {
					turns++
					env.Check(other.TryPush(0))
					env.Check(env.Must(other.TryReceive()).Ack())
				}
			}
			for turns < 10*length {
				var n int
				atEachStep(func() { n = env.Must(q.Len()) }, turn)
				if slack := 30 / every; n > length || n < length-slack {
					t.Fatalf("Len is %d, and the queue has %d", n, length)
				}
			}
		})
	}
}

// No tick frees a spare lease here, so only the ack itself can.
func TestSimAckKeepsNoLeaseThatIsWanted(t *testing.T) {
	s := testseg.New(t, 4*env.MiB)
	holder, other := env.Must(queue.Open[int](s, "q")), env.Must(queue.Open[int](testseg.Attach(t, s), "q"))
	env.Must(holder.PushBatch(t.Context(), make([]int, 5000)))
	testseg.Fill(t, s)
	held := env.Must(holder.TryReceive())
	for env.Err(holder.TryReceive()) == nil {
	}
	ctx, cancel := context.WithCancel(t.Context())
	sys.Slept = func(*uint32, uint32) { cancel() }
	defer func() { sys.Slept = nil }()
	env.Is(t, env.Err(other.Receive(ctx)), context.Canceled)
	env.OK(t, held.Ack())
	env.OK(t, env.Err(other.TryReceive()))
}

// shm.Clock is the wall clock. The deadline here goes by the real monotonic clock, as it does outside the scheduler.
func TestSimDeadlinesIgnoreTheWallClock(t *testing.T) {
	defer func(before shm.Instant) { shm.Clock = before }(shm.Clock)
	for _, c := range []struct {
		deadline, step time.Duration
		want           error
	}{{time.Hour, 48 * time.Hour, nil}, {time.Nanosecond, -48 * time.Hour, queue.ErrExpired}} {
		shm.Clock = sim.Epoch
		q := env.Must(queue.Open[int](testseg.New(t, env.MiB), "q", queue.WithAckDeadline(c.deadline)))
		env.OK(t, q.TryPush(1))
		d := env.Must(q.TryReceive())
		inner(q).Untyped.StartDeadlines()
		shm.Clock = shm.Clock.Add(c.step)
		time.Sleep(time.Microsecond)
		inner(q).Untyped.FailOverdue()
		if err := d.Ack(); !errors.Is(err, c.want) {
			t.Errorf("with a deadline of %v, after a step of %v, Ack gives %v", c.deadline, c.step, err)
		}
	}
}

func TestSimRefusalCompletesACloseSendThatHasDied(t *testing.T) {
	s := testseg.New(t, env.MiB)
	q := env.Must(queue.Open[int](s, "q"))
	inner(q).Untyped.BeginCloseSend()
	env.Is(t, txn.Do(t.Context(), s, func(tx *txn.Tx) error { return q.In(tx).PushAfter(1, time.Hour) }), queue.ErrSendClosed)
	env.Is(t, q.TryPush(2), queue.ErrSendClosed)
}

// A checker reads the tallies while a receiver is in the middle of counting a message, which another guard then clears.
func TestSimTalliesLoseNoHeldMessage(t *testing.T) {
	s := testseg.New(t, 16*env.MiB)
	// try pauses the receiver and the checker before these steps, and reports whether each has had so many.
	try := func(receiverAt, checkerAt int) (hasPaused [2]bool) {
		open := func() *queue.Queue[int] { return env.Must(queue.Open[int](s, "q")) }
		checker, popper, receiver := open(), open(), open()
		env.Must(receiver.PushBatch(t.Context(), make([]int, 3)))
		env.Must(receiver.TryReceive()) // which stays held
		env.Check(errors.Join(env.Must(receiver.TryReceive()).Ack(), receiver.CloseSend()))
		resume, _ := iter.Pull(func(pause func(bool) bool) {
			steps := 0
			atEachStep(func() {
				if d, err := receiver.TryReceive(); err == nil {
					env.Check(d.Nack())
				}
			}, func() {
				if steps++; steps == receiverAt {
					pause(true)
				}
			})
		})
		_, hasPaused[0] = resume()
		steps := 0
		atEachStep(func() {
			if _, err := checker.TryPop(); errors.Is(err, io.EOF) {
				t.Errorf("the queue has ended, with pauses at the steps %d and %d", receiverAt, checkerAt)
			}
		}, func() {
			if steps++; steps == checkerAt {
				resume()
				_, _ = popper.TryPop()
			}
		})
		resume()
		env.Check(errors.Join(checker.Close(), popper.Close(), receiver.Close(), queue.Remove(s, "q")))
		return [2]bool{hasPaused[0], steps >= checkerAt}
	}
	for receiverAt := 1; try(receiverAt, 0)[0]; receiverAt++ {
		for checkerAt := 1; try(receiverAt, checkerAt)[1]; checkerAt++ {
		}
	}
}

// In the middle of a call, a message is received through one guard and leaves its lease through another. The
// tallies are read one guard after another, and the guards are tried in both orders.
func TestSimCountsBesideMovingMessages(t *testing.T) {
	defer func(before shm.Instant) { shm.Clock = before }(shm.Clock)
	for first := range 2 {
		s := testseg.New(t, 16*env.MiB)
		open := func() *queue.Queue[int] { return env.Must(queue.Open[int](s, "q")) }
		q, handles := open(), [2]*queue.Queue[int]{open(), open()}
		receiver, other := handles[first], handles[1-first]
		env.OK(t, q.TryPush(0))
		d := env.Must(receiver.TryReceive())
		var n int
		for at, steps := 1, 1; at <= steps; at++ {
			steps = 0
			atEachStep(func() { n = inner(q).Untyped.Remaining() }, func() {
				if steps++; steps == at {
					env.Check(errors.Join(other.TryPush(1), env.Must(receiver.TryReceive()).Nack(), env.Err(other.TryPop())))
				}
			})
			if n < 1 {
				t.Errorf("%d messages remain, though one is held", n)
			}
		}

		atEachStep(func() { n = env.Must(q.Len()) }, func() {
			env.Check(errors.Join(d.Nack(), env.Must(other.TryReceive()).Postpone(1)))
			shm.Clock++
			d = env.Must(receiver.TryReceive())
		})
		if n > 1 {
			t.Errorf("Len is %d, and there is one message", n)
		}
	}
}
