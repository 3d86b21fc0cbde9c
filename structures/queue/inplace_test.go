package queue_test

import (
	"bytes"
	"errors"
	"io/fs"
	"math"
	"testing"
	"unsafe"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/queue"
)

var (
	errMine    = errors.New("the caller's own")
	placeSizes = []int{0, 1, 100, 5000, 300_000}
)

func TestInPlace(t *testing.T) {
	s, q, _ := ends[[]byte](t, env.MiB)
	shared := func(b []byte) bool { return len(b) == 0 || uintptr(unsafe.Pointer(&b[0]))-uintptr(s.Base()) < env.MiB }
	for round := range 3 * len(placeSizes) { // later rounds get used memory
		n := placeSizes[round%len(placeSizes)]
		env.OK(t, queue.PushInPlace(t.Context(), q, n, func(b []byte) error {
			env.Equal(t, "zeroes and capacity", [2]int{bytes.Count(b, []byte{0}), cap(b)}, [2]int{n, n})
			env.Equal(t, "in the segment", shared(b), true)
			copy(b, env.Pattern(1, n))
			return nil
		}))
		env.Equal(t, "error", queue.PopInPlace(t.Context(), q, func(b []byte) error {
			env.Equal(t, "intact, in the segment", bytes.Equal(b, env.Pattern(1, n)) && cap(b) == n && shared(b), true)
			return errMine
		}), errMine)
		env.Equal(t, "length", env.Must(q.Len()), 0)
	}
	env.Is(t, queue.PushInPlace(t.Context(), q, -1, nil), fs.ErrInvalid, "-1")
	env.Is(t, queue.PushInPlace(t.Context(), q, math.MaxInt, nil), segment.ErrNoSpace, "never fit")
}

func TestFailedFillPushesNothing(t *testing.T) {
	s, in, out := ends[[]byte](t, env.MiB, queue.WithLimit(2))
	env.OK(t, in.TryPush([]byte("first")))
	for round := range 10 * len(placeSizes) {
		n := placeSizes[round%len(placeSizes)]
		env.Equal(t, "error", queue.PushInPlace(env.Context(t), in, n, func([]byte) error { return errMine }), errMine)
		env.Equal[any](t, "panic", env.Panics(t, "fill", func() {
			_ = queue.PushInPlace(env.Context(t), in, n, func([]byte) error { panic(errMine) })
		}), errMine)
	}
	env.OK(t, in.TryPush([]byte("second")))
	env.Equal(t, "error", in.TryPush(nil), queue.ErrFull)
	env.Panics(t, "read", func() { _ = queue.PopInPlace(t.Context(), out, func([]byte) error { panic(errMine) }) })
	env.Equal(t, "message", string(env.Must(out.TryPop())), "second")
	testseg.Rest(t, s)
}

func TestSlowCallbacksHoldUpNobody(t *testing.T) {
	for _, n := range placeSizes {
		s, in, out := ends[[]byte](t, env.MiB)
		traffic := func() { // twice the segment
			for range 4000 {
				env.Check(in.TryPush(make([]byte, 500)))
				env.Equal(t, "bytes", len(env.Must(out.TryPop())), 500)
			}
		}
		fills := 0
		env.OK(t, queue.PushInPlace(t.Context(), in, n, func(b []byte) error {
			fills++
			traffic()
			copy(b, env.Pattern(2, n))
			return nil
		}))
		env.OK(t, queue.PopInPlace(env.Context(t), out, func(b []byte) error {
			traffic()
			env.Equal(t, "intact", bytes.Equal(b, env.Pattern(2, n)), true)
			return nil
		}))
		env.Equal(t, "fills", fills, 1)
		testseg.Rest(t, s)
	}
}

func TestCloseSendDuringFill(t *testing.T) {
	for _, n := range placeSizes {
		_, in, out := ends[[]byte](t, env.MiB)
		var seen error
		err := queue.PushInPlace(t.Context(), in, n, func([]byte) error {
			env.Check(out.CloseSend())
			seen = env.Err(out.TryPop())
			return nil
		})
		if errors.Is(seen, queue.ErrEmpty) && err == nil {
			env.Equal(t, "bytes", len(env.Must(out.TryPop())), n)
		} else { // nothing may follow the end
			env.Is(t, err, queue.ErrSendClosed)
		}
		env.Equal(t, "length", env.Must(out.Len()), 0)
	}
}
