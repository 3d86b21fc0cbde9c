package queue_test

import (
	"testing"
	"time"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/structures/queue"
)

// settle gives goroutines time to fall asleep. The tests pass without it, but prove less.
func settle() { time.Sleep(20 * time.Millisecond) }

func TestSlowReadHoldsUpNoOtherWaiter(t *testing.T) {
	_, in, out := ends[[]byte](t, env.MiB)
	second := make(chan struct{})
	first := env.Go(func() error {
		return queue.PopInPlace(t.Context(), out, func([]byte) error {
			<-second
			return nil
		})
	})
	settle()
	other := env.Go(func() error {
		defer close(second)
		return env.Err(out.Pop(t.Context()))
	})
	settle()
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
	settle()
	small := env.Go(func() error { return in.Push(t.Context(), make([]byte, 100)) })
	settle()
	for range pushed / 4 {
		env.Must(out.TryPop())
	}
	env.OK(t, small())
	env.OK(t, in.CloseSend())
	if large() == nil {
		t.Error("the large message was pushed, though it never had room")
	}
}
