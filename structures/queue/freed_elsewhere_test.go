package queue_test

import (
	"sync/atomic"
	"testing"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/offptr"
	"github.com/casement/casement/structures/queue"
)

// Nobody notifies a queue's producers when another object frees memory.
func TestShortPushBehindALongOneSeesMemoryFreedElsewhere(t *testing.T) {
	s, ctx := testseg.New(t, 16*env.MiB), t.Context()
	q, other := env.Must(queue.Open[[]byte](s, "q")), env.Must(queue.Open[[]byte](s, "q"))
	spare, short := env.Must(offptr.MakeSlice[byte](s, 3*env.MiB)), make([]byte, 100)
	for q.TryPush(short) == nil {
	}
	env.Go(func() error { return other.Push(ctx, make([]byte, 6*env.MiB)) })
	env.AwaitCall(t, "(*Waiter).park")
	var isFreed atomic.Bool
	pushed := env.Go(func() (err error) {
		for err == nil && !isFreed.Load() {
			err = q.Push(ctx, short)
		}
		return err
	})
	env.AwaitCall(t, ".follow")
	isFreed.Store(true)
	env.OK(t, offptr.FreeSlice(s, spare))
	env.OK(t, pushed())
}
