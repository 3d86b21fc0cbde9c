package queue_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/queue"
	"github.com/casement/casement/txn"
)

// double replaces each message of one queue by two in another, until the first queue is empty or a transaction waits for room.
func double(t *testing.T, s *segment.Segment, from, to *queue.Queue[[]byte]) {
	t.Helper()
	for {
		d, err := from.TryReceive()
		if errors.Is(err, queue.ErrEmpty) {
			return
		}
		env.OK(t, err)
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
		err = txn.Do(ctx, s, pushAll(to, [][]byte{d.Value(), d.Value()}, d))
		cancel()
		if errors.Is(err, context.DeadlineExceeded) {
			env.OK(t, d.Postpone(0))
			return
		}
		env.OK(t, err)
	}
}

// The source fills the segment, and the first stage doubles its messages for as long as it can.
// The second stage must still find memory, or else nothing can drain.
func TestStageLeavesRoomForTheNext(t *testing.T) {
	for _, size := range []int{env.KiB, 20 * env.KiB} {
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			s := testseg.New(t, 8*env.MiB)
			open := func(name string) *queue.Queue[[]byte] { return env.Must(queue.Open[[]byte](s, name)) }
			first, second, third := open("first"), open("second"), open("third")
			pushed := 0
			for message := make([]byte, size); first.TryPush(message) == nil; {
				pushed++
			}
			for arrived := 0; arrived < 2*pushed; {
				double(t, s, first, second)
				for range env.Must(second.Len()) {
					d := env.Must(second.TryReceive())
					env.OK(t, txn.Do(t.Context(), s, pushAll(third, [][]byte{d.Value()}, d)))
					env.Must(third.TryPop())
					arrived++
				}
			}
			testseg.Rest(t, s)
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
