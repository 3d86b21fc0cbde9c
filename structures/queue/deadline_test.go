package queue_test

import (
	"errors"
	"io/fs"
	"sync/atomic"
	"testing"
	"time"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/queue"
)

func TestOverdueDeliveryGoesToAnother(t *testing.T) {
	const deadline = 20 * time.Millisecond
	_, slow, other := ends[int](t, env.MiB, queue.WithAckDeadline(deadline))
	start := time.Now()
	hung := leased(slow, 1)
	d := env.Must(other.Receive(env.Context(t)))
	if waited := time.Since(start); waited < deadline {
		t.Errorf("it expired after %v", waited)
	}
	for _, err := range []error{hung.Extend(), hung.Ack(), hung.Nack(), hung.NackAfter(time.Hour), hung.Ack(), hung.Extend()} {
		env.Is(t, err, queue.ErrExpired, `queue "q"`)
	}
	env.Equal(t, "attempts", d.Attempts(), 2)
	env.OK(t, errors.Join(d.Extend(), d.Ack())) // its handle has no deadline
	env.Is(t, d.Extend(), fs.ErrInvalid)
}

func TestDeliveryInTimeDoesNotExpire(t *testing.T) {
	_, q, _ := ends[int](t, env.MiB, queue.WithAckDeadline(time.Hour))
	d := leased(q, 1)
	env.OK(t, errors.Join(d.Extend(), d.Ack()))
	env.Is(t, d.Extend(), fs.ErrInvalid)
	env.Is(t, d.Ack(), fs.ErrInvalid)

	d = leased(q, 2)
	env.OK(t, q.Close())
	env.Is(t, d.Extend(), segment.ErrClosed)
}

// The deadline is about as long as a job, so acks and the timer race for most deliveries.
func TestEachMessageIsAckedOnceWhateverExpires(t *testing.T) {
	const workers, deadline = 200, 2 * time.Millisecond
	s := testseg.New(t, 16*env.MiB)
	q := env.Must(queue.Open[int](s, "q", queue.WithAckDeadline(deadline)))
	acks := make([]atomic.Int32, env.Scale(2000, 400))
	for i := range acks {
		env.Check(q.TryPush(i))
	}
	env.OK(t, q.CloseSend())
	env.OK(t, env.Together(workers, func(int) error {
		return eachDelivery(t, q, func(d *queue.Delivery[int]) {
			if d.Attempts() < 3 {
				time.Sleep(deadline * time.Duration(d.Value()%4) / 2)
			}
			err := d.Ack()
			if !errors.Is(err, queue.ErrExpired) {
				env.Check(err)
				acks[d.Value()].Add(1)
			}
		})
	})())
	for i := range acks {
		env.Equal(t, "acks", acks[i].Load(), 1)
	}
	env.OK(t, s.Check())
}

func TestBadWorkerOptionsMakeNothing(t *testing.T) {
	s := testseg.New(t, env.MiB)
	for mention, option := range map[string]queue.Option{
		"negative": queue.WithAckDeadline(-1),
		"not 0":    queue.WithDeadLetter("dead", 0),
		"65535":    queue.WithDeadLetter("dead", 65536),
		"name":     queue.WithDeadLetter("", 1),
		"its own":  queue.WithDeadLetter("q", 1),
	} {
		env.Is(t, env.Err(queue.Open[int](s, "q", option)), fs.ErrInvalid, mention)
	}
	env.Is(t, env.Err(queue.Lookup[int](s, "q", queue.WithDeadLetter("dead", 1))), fs.ErrNotExist)
	env.Equal(t, "objects", len(env.Must(s.Stats()).Objects), 0)
}
