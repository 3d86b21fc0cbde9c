package queue_test

import (
	"bytes"
	"errors"
	"testing"
	"time"
	"unsafe"

	"github.com/casement/casement/internal/object"
	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/queue"
)

type bytesDelivery = queue.Delivery[[]byte]

func isShared(s *segment.Segment, b []byte) bool {
	mem := object.Of(s).Segment.Mem
	return mem.OffsetOf(unsafe.Pointer(&b[0])) < mem.End()
}

func TestReceiveInPlaceSettlesByItsResult(t *testing.T) {
	errNo := errors.New("no")
	for name, c := range map[string]struct {
		handle func(*bytesDelivery) error
		err    error
		left   int
	}{
		"nil":               {func(*bytesDelivery) error { return nil }, nil, 0},
		"an error":          {func(*bytesDelivery) error { return errNo }, errNo, 1},
		"a nack":            {(*bytesDelivery).Nack, nil, 1},
		"an ack, and error": {func(d *bytesDelivery) error { env.Check(d.Ack()); return errNo }, errNo, 0},
	} {
		_, in, out := ends[[]byte](t, env.MiB)
		env.OK(t, in.TryPush([]byte("job")))
		env.Equal(t, name, queue.ReceiveInPlace(t.Context(), out, c.handle), c.err)
		env.Equal(t, name+": length", env.Must(in.Len()), c.left)
		env.Equal(t, name+": it has come back", env.Err(in.TryPop()) == nil, c.left == 1)
	}
}

func TestReceiveInPlaceFailsAfterAPanic(t *testing.T) {
	_, in, out := ends[[]byte](t, env.MiB)
	env.OK(t, in.TryPush([]byte("job")))
	var kept *bytesDelivery
	env.Equal(t, "panic", env.Panics(t, "ReceiveInPlace", func() {
		_ = queue.ReceiveInPlace(t.Context(), out, func(d *bytesDelivery) error {
			kept = d
			panic("no")
		})
	}), any("no"))
	env.Equal(t, "bytes kept", len(kept.Value()), 0)
	env.Equal(t, "attempts", env.Must(in.TryReceive()).Attempts(), 2)
}

// The message expires, another acks it, and the segment's memory is used several times over.
func TestValueInPlaceOutlivesItsDelivery(t *testing.T) {
	message, other := env.Pattern(1, 100*env.KiB), env.Pattern(2, 100*env.KiB)
	for name, before := range map[string]func(in *queue.Queue[[]byte]){
		"first delivery": func(in *queue.Queue[[]byte]) { env.Check(in.TryPush(message)) },
		"second":         func(in *queue.Queue[[]byte]) { env.Check(leased(in, message).Nack()) },
		"delayed":        func(in *queue.Queue[[]byte]) { env.Check(in.PushAfter(t.Context(), message, 1)) },
	} {
		t.Run(name, func(t *testing.T) {
			s, out, in := ends[[]byte](t, 2*env.MiB, queue.WithAckDeadline(time.Millisecond))
			before(in)
			ctx := env.Context(t)
			env.Is(t, queue.ReceiveInPlace(ctx, out, func(d *bytesDelivery) error {
				env.OK(t, env.Must(in.Receive(ctx)).Ack())
				for range 60 {
					env.Check(errors.Join(in.Push(ctx, other), env.Err(in.Pop(ctx)), s.Recover()))
				}
				env.Equal(t, "it is intact", bytes.Equal(d.Value(), message), true)
				env.Equal(t, "it is shared", isShared(s, d.Value()), true)
				return nil
			}), queue.ErrExpired)
			env.OK(t, in.Close())
			env.Eventually(t, "its memory is freed", func() bool {
				_, _ = out.TryPop()
				return env.Must(s.Stats()).Used < int64(len(message))
			})
		})
	}
}

// The handler's call keeps Close from giving the delivery back.
func TestDeadlineOfAHungHandlerOutlastsClose(t *testing.T) {
	_, out, in := ends[[]byte](t, env.MiB, queue.WithAckDeadline(50*time.Millisecond))
	env.OK(t, in.TryPush([]byte("job")))
	ctx := env.Context(t)
	env.Is(t, queue.ReceiveInPlace(ctx, out, func(d *bytesDelivery) error {
		env.OK(t, out.Close())
		env.OK(t, env.Must(in.Receive(ctx)).Ack())
		env.Equal(t, "the value", string(d.Value()), "job")
		return nil
	}), segment.ErrClosed)
	env.Equal(t, "length", env.Must(in.Len()), 0)
}
