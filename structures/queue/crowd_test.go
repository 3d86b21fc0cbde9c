package queue_test

// What keeps many workers in a full segment from using up the memory that they need to get on.

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/offptr"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/queue"
)

func TestLeasesLeaveSomePagesFree(t *testing.T) {
	s, in, out := ends[[]byte](t, 4*env.MiB)
	fill(t, in, 100)
	var err error
	for err == nil {
		_, err = out.TryReceive()
	}
	env.Is(t, err, segment.ErrNoSpace)
	for _, size := range []int{2000, 3000, 5000} { // each of which needs a page
		env.OK(t, env.Err(offptr.MakeSlice[byte](s, size)))
	}
}

func TestWhileMovesAreRefusedRetriesGoFirstAndAreNotCopied(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const retries = 3
		s := env.Must(segment.InMemory(4 * env.MiB))
		defer s.Close()
		q := env.Must(queue.Open[[]byte](s, "q", queue.WithBackoff(func(int) time.Duration { return time.Millisecond })))
		var held []*bytesDelivery
		for range 1 + retries {
			held = append(held, leased(q, make([]byte, 3000)))
		}
		env.OK(t, q.TryPush([]byte("new")))
		free := testseg.Fill(t, s)
		env.OK(t, held[0].Postpone(time.Hour))
		free()
		time.Sleep(200 * time.Millisecond) // after which it would try to move another

		before := testseg.Rest(t, s).Used
		for _, d := range held[1:] {
			env.OK(t, d.Fail(nil))
		}
		env.Equal(t, "bytes in use", testseg.Rest(t, s).Used, before)
		time.Sleep(time.Millisecond)
		for range retries {
			env.Equal(t, "the size of the next message", len(env.Must(q.TryPop())), 3000)
		}
	})
}

// In an outage every job of a full queue fails. Their retries must leave room for the first dead letters.
func TestRetriesLeaveRoomForDeadLetters(t *testing.T) {
	for _, c := range []struct{ size, workers int }{{1, 20}, {2, 50}, {4, env.Scale(300, 50)}} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := env.Must(segment.InMemory(int64(c.size)*env.MiB, segment.WithLogger(slog.New(slog.DiscardHandler))))
				defer s.Close()
				q := env.Must(queue.Open[[]byte](s, "q", queue.WithDeadLetter("dead", 3), queue.WithBackoff(func(int) time.Duration { return 10 * time.Millisecond })))
				dead, jobs := env.Must(queue.Lookup[[]byte](s, "dead")), fill(t, q, 500)
				ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
				defer cancel()
				go func() {
					_ = q.Consume(ctx, c.workers, func(context.Context, *bytesDelivery) error {
						time.Sleep(time.Millisecond)
						return errors.New("the server is down")
					})
				}()
				for i := range jobs {
					if _, err := dead.Pop(ctx); err != nil {
						t.Fatalf("after %d dead letters of %d: %v", i, jobs, err)
					}
				}
			})
		})
	}
}
