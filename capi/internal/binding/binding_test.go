package binding_test

// The calls are tested from C, in capi/testdata. This test is for the race detector.

import (
	"errors"
	"testing"

	"github.com/casement/casement/capi/internal/binding"
	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/structures/topic"
	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/queue"
)

func TestClosingBesideCallsGivesEveryDeliveryBack(t *testing.T) {
	const messages, threads = 50, 8
	name := testseg.Name(t)
	s := testseg.Keep(t, env.Must(segment.Create(name, 1<<26)))
	q := env.Must(queue.Open[[]byte](s, "q"))
	for i := range messages {
		env.OK(t, q.TryPush(make([]byte, i*100))) // some are copied, and some stay in place
	}
	for round := range messages {
		attached, _, err := binding.OpenSegment(name, 0, func(int) {})
		env.OK(t, err)
		theirs := env.Must(binding.Open(attached, binding.Queue, "q", binding.Options{}))
		feed := env.Must(binding.Open(attached, binding.Topic, "t", binding.Options{Type: binding.Bytes}))
		received := make(chan binding.Handle, messages*2)
		wait := env.Together(threads, func(thread int) error {
			for {
				m, err := binding.Receive(theirs, binding.Forever, nil)
				switch {
				case err == nil && thread%2 == 0:
					err = binding.Close(m.Handle)
				case err == nil:
					received <- m.Handle
					_, err = binding.Subscribe(feed, nil, topic.Oldest)
				}
				if errors.Is(err, fault.ErrClosed) {
					return nil
				}
				env.Check(err)
			}
		})
		var open []binding.Handle
		for range round {
			open = append(open, <-received)
		}
		env.OK(t, binding.Close(attached))
		env.OK(t, wait())

		var back []*queue.Delivery[[]byte]
		for range messages {
			back = append(back, env.Must(q.Receive(env.Context(t))))
		}
		for _, d := range back {
			env.OK(t, d.Nack())
		}
		for len(received) > 0 {
			open = append(open, <-received)
		}
		for _, h := range open {
			env.OK(t, binding.Close(h))
		}
	}
	testseg.Rest(t, s)
}
