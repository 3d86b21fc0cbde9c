package queue_test

// What keeps many workers in a full segment from using up the memory that they need to get on.

import (
	"errors"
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

func TestWhileMovesAreRefusedRetriesGoFirstAndTakeNoMemory(t *testing.T) {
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
			env.OK(t, d.Fail(errors.New("again")))
		}
		env.Equal(t, "bytes in use", testseg.Rest(t, s).Used, before)
		time.Sleep(time.Millisecond)
		for range retries {
			env.Equal(t, "the size of the next message", len(env.Must(q.TryPop())), 3000)
		}
	})
}
