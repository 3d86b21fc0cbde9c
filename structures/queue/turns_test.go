package queue_test

import (
	"testing"
	"testing/synctest"
	"time"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/queue"
)

// The retries keep the worker busy, and each refused move renews the hold-off.
func TestRetriesInAFullSegmentDoNotStarveTheLog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const retries, work, delay = 3, time.Second, 1500 * time.Millisecond
		s := env.Must(segment.InMemory(4 * env.MiB))
		defer s.Close()
		q := env.Must(queue.Open[[]byte](s, "q"))
		var held []*bytesDelivery
		for range retries {
			held = append(held, leased(q, make([]byte, 3000)))
		}
		env.OK(t, q.TryPush([]byte("new")))
		testseg.Fill(t, s)
		for _, d := range held {
			env.OK(t, d.Postpone(delay))
			time.Sleep(work)
		}
		for range 100 {
			d := env.Must(q.TryReceive())
			if string(d.Value()) == "new" {
				return
			}
			time.Sleep(work)
			env.OK(t, d.Postpone(delay))
		}
		t.Error("the log's message has had no turn")
	})
}
