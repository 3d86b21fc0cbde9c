package queue_test

import (
	"testing"
	"time"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/queue"
)

func TestDelayedMessagesDrainAfterHandlesHaveUsedUpTheReserve(t *testing.T) {
	const messages = 100
	s := testseg.New(t, env.MiB)
	q := env.Must(queue.Open[int](s, "q"))
	for i := range messages {
		env.Check(q.PushAfter(t.Context(), i, time.Nanosecond))
	}
	env.Must(queue.Open[int](s, "other"))
	testseg.Fill(t, s)
	var err error
	for err == nil {
		_, err = queue.Open[int](s, "other")
	}
	env.Is(t, err, segment.ErrNoSpace)
	for want := 0; want < messages; want += 2 {
		got, err := q.TryPop()
		env.OK(t, err)
		d, err := q.TryReceive() // which is the first to need a lease
		env.OK(t, err)
		env.Equal(t, "the messages", [2]int{got, d.Value()}, [2]int{want, want + 1})
		env.OK(t, d.Ack())
	}
}
