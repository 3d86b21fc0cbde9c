//go:build !sim

package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/queue"
)

// dumped is a line of a queue's dump.
type dumped[T any] struct {
	Attempts, Failures int
	State              string
	Holder             struct {
		PID     int
		Program string
	}
	Age       *float64
	Due       time.Time
	LastError string `json:"last_error"`
	Value     T
}

func dumpOf[T any](t *testing.T, name, object string) []dumped[T] {
	return decodeLines[dumped[T]](casement(t, statusOK, "dump", name, object).out)
}

func upTo(n int) []int {
	numbers := make([]int, n)
	for i := range numbers {
		numbers[i] = i
	}
	return numbers
}

func TestMoveTakesAllButWhatIsHeld(t *testing.T) {
	name, s := newSegment(t, 8<<20)
	large := strings.Repeat("x", 1<<20)
	from, to := newQueue(t, s, "from", "held", "failed", "nacked", large, "", "new"), newQueue(t, s, "to", "there")
	held, failed, nacked := env.Must(from.TryReceive()), env.Must(from.TryReceive()), env.Must(from.TryReceive())
	env.OK(t, errors.Join(failed.Fail(errors.New("no")), nacked.Nack(), from.PushAfter(t.Context(), "later", time.Hour), from.CloseSend()))
	due := dumpOf[string](t, name, "from")[3].Due

	equal(t, casement(t, statusOK, "move", "-n", "3", name, "from", "to").out, "moved 3 to to; 4 left in from\n")
	equal(t, casement(t, statusOK, "move", "--json", name, "from", "to").out, `{"moved":3,"left":1}`+"\n")
	want := []dumped[string]{{State: "delayed", Due: due, Value: "later"}}
	for _, m := range []string{"there", "nacked", "failed", large, "", "new"} {
		want = append(want, dumped[string]{State: "ready", Value: m})
	}
	equal(t, dumpOf[string](t, name, "to"), want)
	equal(t, env.Must(to.Len()), 7)
	env.OK(t, held.Ack())
	env.OK(t, s.Check())
}

func TestMoveThatIsRefusedChangesNothing(t *testing.T) {
	name, s := newSegment(t, 4<<20)
	from := newQueue(t, s, "from", upTo(5)...)
	env.OK(t, from.PushAfter(t.Context(), 9, time.Hour))
	newQueue[string](t, s, "texts")
	env.OK(t, newQueue[int](t, s, "closed").CloseSend())
	env.OK(t, env.Must(queue.Open[int](s, "full", queue.WithLimit(1))).TryPush(0))
	before := dumpOf[int](t, name, "from")
	slices.SortFunc(before, func(a, b dumped[int]) int { return a.Value - b.Value })
	for to, c := range map[string]struct {
		status  int
		mention string
	}{
		"from": {statusUsage, "both"}, "gone": {statusMissing, "gone"}, "texts": {statusFailed, "it holds string, and not int"},
		"closed": {statusClosed, "closed"}, "full": {statusNotNow, "full"},
	} {
		contains(t, casement(t, c.status, "move", "--no-wait", name, "from", to).errors, c.mention)
		after := dumpOf[int](t, name, "from")
		slices.SortFunc(after, func(a, b dumped[int]) int { return a.Value - b.Value })
		equal(t, after, before)
	}
	equal(t, drain(from), upTo(5))
}

func TestMoveFillsALimitAndWaits(t *testing.T) {
	name, s := newSegment(t, 4<<20)
	newQueue(t, s, "from", upTo(200)...)
	to := env.Must(queue.Open[int](s, "to", queue.WithLimit(7)))
	contains(t, casement(t, statusNotNow, "move", "--no-wait", name, "from", "to").out, "moved 7 ")

	interrupted := start(t, command(t, "move", name, "from", "to"))
	env.Eventually(t, "the move's wait", func() bool { return unacked(s) > 0 })
	interrupted.endBy(t, syscall.SIGTERM)
	contains(t, interrupted.line(), "moved 0 ")

	move := start(t, command(t, "move", name, "from", "to"))
	for i := range 200 {
		equal(t, env.Must(to.Pop(env.Context(t))), i)
	}
	equal(t, move.wait().ExitStatus(), statusOK)
}

func TestMoveEndsBesideWorkersThatFailItAllBack(t *testing.T) {
	const messages = 300
	name, s := newSegment(t, 8<<20)
	work := env.Must(queue.Open[int](s, "work", queue.WithDeadLetter("failed", 1), queue.WithLimit(4)))
	failed := newQueue(t, s, "failed", upTo(messages)...)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	consumed := env.Go(func() error {
		return work.Consume(ctx, 2, func(context.Context, *queue.Delivery[int]) error { return errors.New("no") })
	})
	for range 2 { // from the log, and then from the map
		contains(t, casement(t, statusOK, "move", name, "failed", "work").out, fmt.Sprint("moved ", messages, " "))
		env.Eventually(t, "the last failure", func() bool { return env.Must(work.Len()) == 0 })
	}
	stop()
	env.Is(t, consumed(), context.Canceled)
	equal(t, slices.Sorted(slices.Values(drain(failed))), upTo(messages))
}

func TestMoveInAFullSegment(t *testing.T) {
	name, s := newSegment(t, 2<<20)
	from, to := newQueue[string](t, s, "from"), newQueue[string](t, s, "to")
	var want []string
	for m := ""; from.TryPush(m) == nil; m = fmt.Sprintf("%300d", len(want)) {
		want = append(want, m)
	}
	casement(t, statusOK, "move", "--no-wait", name, "from", "to")
	equal(t, drain(to), want)

	overHalf := strings.Repeat("x", 9<<17)
	env.OK(t, from.Push(env.Context(t), overHalf))
	contains(t, casement(t, statusNotNow, "move", name, "from", "to").out, "1 left")
	equal(t, env.Must(from.TryPop()) == overHalf, true)
}

func TestMoveSurvivesKills(t *testing.T) {
	const messages, delayed, kills = 20_000, 2_000, 12
	name, s := newSegment(t, 16<<20)
	from, to := newQueue[int](t, s, "from"), newQueue[int](t, s, "to")
	for i := range messages { // a third lie in the map, as dead letters do
		delay := map[bool]time.Duration{true: time.Nanosecond}[i%3 == 0]
		if i < delayed {
			delay = time.Hour
		}
		env.OK(t, from.PushAfter(t.Context(), i, delay))
	}
	for round := range kills {
		before, limit := env.Must(to.Len()), (round+1)*messages/kills-100 // so that no move ends before its kill
		env.Must(queue.Open[int](s, "to", queue.WithLimit(limit)))
		move := start(t, command(t, "move", name, "from", "to"))
		for ctx := env.Context(t); env.Must(to.Len()) == before; {
			env.OK(t, ctx.Err())
		}
		move.endBy(t, syscall.SIGKILL)
	}
	casement(t, statusOK, "limit", name, "to", "none")
	contains(t, casement(t, statusOK, "move", name, "from", "to").out, "; 0 left")
	var arrived []int
	for _, m := range dumpOf[int](t, name, "to") {
		equal(t, m.State == "delayed", m.Value < delayed)
		arrived = append(arrived, m.Value)
	}
	slices.Sort(arrived)
	equal(t, slices.Equal(arrived, upTo(messages)), true)
	if err := s.Check(); !errors.Is(err, segment.ErrBusy) {
		env.OK(t, err)
	}
}
