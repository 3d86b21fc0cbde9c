package queue_test

import (
	"bytes"
	"errors"
	"testing"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/offptr"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/queue"
)

func TestPointerFreeValuesAllocateNothing(t *testing.T) {
	type point struct{ X, Y, Z float64 }
	_, in, out := ends[point](t, 16*env.MiB)
	ctx, batch := t.Context(), make([]point, 16)
	for name, round := range map[string]func(){
		"waiting": func() {
			env.Check(in.Push(ctx, point{}))
			env.Must(out.Pop(ctx))
		},
		"trying": func() {
			env.Check(in.TryPush(point{}))
			env.Must(out.TryPop())
			_, _ = out.TryPop()
		},
		"leases": func() {
			env.Check(in.Push(ctx, point{}))
			d, err := out.Receive(ctx)
			env.Check(err)
			env.Check(d.Ack())
		},
		"batches": func() {
			env.Must(in.PushBatch(ctx, batch))
			env.Must(out.PopBatch(ctx, batch))
		},
	} {
		// A run goes through several chunks, so that an allocation for each would show.
		env.AllocatesNothing(t, name, func() {
			for range 5000 {
				round()
			}
		})
	}
}

func TestBytesPerMessage(t *testing.T) {
	const most = 24
	s, in, out := ends[uint64](t, env.GiB)
	n, before := env.Scale(1_000_000, 300_000), testseg.Rest(t, s).Committed
	for range 3 { // the later rounds reuse the memory of the first
		for i := range n {
			env.Check(in.TryPush(uint64(i)))
		}
		each := float64(testseg.Rest(t, s).Committed-before) / float64(n)
		if each > most {
			t.Fatalf("an 8-byte message commits %.1f bytes", each)
		}
		for range n {
			env.Must(out.TryPop())
		}
	}
}

func TestMessageThatCanNeverFit(t *testing.T) {
	_, q, _ := ends[[]byte](t, env.MiB)
	env.OK(t, q.TryPush(nil)) // so that waiting might seem worthwhile
	env.Is(t, q.Push(env.Context(t), make([]byte, env.MiB)), segment.ErrNoSpace, "1048576 bytes", "never fit")
	env.Equal(t, "length", env.Must(q.Len()), 1)
}

func TestMessagesOfMostOfTheSegment(t *testing.T) {
	const size = 5 * env.MiB
	for _, receive := range []bool{false, true} {
		_, in, out := ends[[]byte](t, 8*env.MiB)
		ctx, want, got := env.Context(t), env.Pattern(0, size), make([][]byte, 1)
		pushed := env.Go(func() error { return env.Err(in.PushBatch(ctx, [][]byte{want, {}, want, want, {}, want})) })
		for _, n := range []int{size, 0, size, size, 0, size} {
			env.Must(take(ctx, out, got, receive))
			env.Equal(t, "intact", bytes.Equal(got[0], want[:n]), true)
		}
		env.OK(t, pushed())
	}
}

func TestPushWaitsForRoomOnlyWhileThereAreMessages(t *testing.T) {
	s, in, out := ends[int](t, env.MiB)
	free := testseg.Fill(t, s)
	env.Is(t, in.Push(env.Context(t), 0), segment.ErrNoSpace, `"q"`)
	free()

	n := 0
	refusal := in.TryPush(n)
	for ; refusal == nil; refusal = in.TryPush(n) {
		n++
	}
	env.Is(t, refusal, segment.ErrNoSpace)
	pushed := env.Go(func() error { return in.Push(t.Context(), n) })
	env.AwaitSleepers(t, 1)
	ctx := env.Context(t)
	for want := range n + 1 {
		env.Equal(t, "message", env.Must(out.Pop(ctx)), want)
	}
	env.OK(t, pushed())
}

func TestHeldDeliveryPinsLittle(t *testing.T) {
	s, in, out := ends[int](t, env.MiB)
	env.OK(t, in.TryPush(-1))
	held := env.Must(out.TryReceive())
	for i := range env.Scale(300_000, 70_000) {
		env.Check(in.TryPush(i))
		env.Check(env.Must(out.TryReceive()).Ack())
	}
	env.OK(t, env.Err(offptr.MakeSlice[byte](s, env.MiB/2)))
	testseg.Fill(t, s) // which zeroes the message, if its chunk was freed
	env.OK(t, held.Nack())
	env.Equal(t, "message", env.Must(in.TryPop()), -1)
}

func TestManyDeliveriesAtOnce(t *testing.T) {
	s, in, out := ends[int](t, 64*env.MiB)
	n := env.Scale(100_000, 5000)
	for i := range n {
		env.Check(in.TryPush(i))
		env.Must(out.TryReceive())
	}
	env.OK(t, out.Close())
	env.OK(t, env.Go(func() error {
		for i := range n {
			d := env.Must(in.TryReceive())
			if d.Value() != i || d.Attempts() != 2 {
				return errors.New("a delivery came back out of order")
			}
			env.Check(d.Ack())
		}
		return nil
	})())
	env.Equal(t, "length", testseg.Rest(t, s).Objects[0].Len, 0)
}

func TestIdleQueueGivesItsMemoryBack(t *testing.T) {
	s, in, out := ends[[]byte](t, 64*env.MiB)
	for _, size := range []int{100, 8 * env.MiB} {
		for range 16 * env.MiB / (size + 1000) {
			env.Check(in.TryPush(make([]byte, size)))
		}
		for env.Err(out.TryPop()) != queue.ErrEmpty { //nolint:errorlint // it comes bare
		}
		const lastChunk = 128 * env.KiB
		env.Eventually(t, "the chunks are freed", func() bool { return env.Must(s.Stats()).Used < lastChunk+4*env.KiB })
	}
}

// A handle keeps the chunk that it last used protected, until the background finds it idle.
func TestIdleHandleLetsGoOfItsChunk(t *testing.T) {
	const size = 8 * env.MiB
	s, in, out := ends[[]byte](t, 64*env.MiB)
	idle := env.Must(queue.Open[[]byte](testseg.Attach(t, s), "q"))
	env.OK(t, errors.Join(in.TryPush(make([]byte, size)), in.TryPush(nil), in.TryPush(nil)))
	env.OK(t, queue.PopInPlace(t.Context(), idle, func([]byte) error { // so that it is not the one to unlink the chunk
		return errors.Join(env.Err(out.TryPop()), env.Err(out.TryPop()))
	}))
	env.Eventually(t, "the background has freed the chunk", func() bool { return env.Must(s.Stats()).Used < size })
}
