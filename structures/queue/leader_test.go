package queue_test

import (
	"testing"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/structures/queue"
)

// Of the waiters on one handle only the first, the leader, looks at the queue. It must
// not keep that place while it cannot use it.

func TestSlowReadHoldsUpNoOtherWaiter(t *testing.T) {
	_, in, out := ends[[]byte](t, env.MiB)
	second := make(chan struct{})
	first := env.Go(func() error {
		return queue.PopInPlace(t.Context(), out, func([]byte) error {
			<-second
			return nil
		})
	})
	env.AwaitSleepers(t, 1)
	other := env.Go(func() error {
		defer close(second)
		return env.Err(out.Pop(t.Context()))
	})
	env.AwaitSleepers(t, 2)
	env.OK(t, env.Err(in.PushBatch(t.Context(), [][]byte{{1}, {2}})))
	env.OK(t, other())
	env.OK(t, first())
}

func TestLargePushHoldsUpNoSmallOne(t *testing.T) {
	_, in, out := ends[[]byte](t, env.MiB)
	pushed := 0
	for in.TryPush(make([]byte, 100)) == nil {
		pushed++
	}
	large := env.Go(func() error { return in.Push(t.Context(), make([]byte, 600*env.KiB)) })
	env.AwaitSleepers(t, 1)
	small := env.Go(func() error { return in.Push(t.Context(), make([]byte, 100)) })
	env.AwaitSleepers(t, 2)
	for range pushed / 4 {
		env.Must(out.TryPop())
	}
	env.OK(t, small())
	env.OK(t, in.CloseSend())
	if large() == nil {
		t.Error("the large message was pushed, though it never had room")
	}
}
