//go:build !sim

package queue_test

import (
	"bytes"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/structures/queue"
	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/segment"
)

func openBytes(t *testing.T, segmentSize int64) *queue.Typed[[]byte] {
	return env.Must(queue.Open[[]byte](object.Of(testseg.New(t, segmentSize)), "q", queue.Options{}))
}

func TestHoldOffOfAPusherThatHasGoneLapses(t *testing.T) {
	q, message := openBytes(t, 16*env.MiB), make([]byte, 100*env.KiB)
	env.Must(q.Untyped.Push(t.Context(), false, message, 1))
	env.Eventually(t, "a push gives way", func() bool {
		q.Untyped.PostHoldOff(2 * env.MiB)
		return env.Err(q.Untyped.Push(t.Context(), false, message, 1)) != nil
	})
	env.OK(t, env.Err(q.Untyped.Push(env.Context(t), true, message, 1)))
}

func TestPushThatEndsWithdrawsItsHoldOff(t *testing.T) {
	q := openBytes(t, 4*env.MiB)
	for env.Err(q.Untyped.Push(t.Context(), false, make([]byte, 8), 1)) == nil {
	}
	pushed := env.Go(func() error { return env.Err(q.Untyped.Push(t.Context(), true, make([]byte, 3*env.MiB), 1)) })
	env.Eventually(t, "the push posts a hold-off", func() bool {
		env.Must(q.Untyped.Take(t.Context(), 0, 1)).Done()
		return q.Untyped.HasHoldOff()
	})
	env.OK(t, q.Untyped.CloseSend())
	env.Is(t, pushed(), fault.ErrSendClosed)
	env.Equal(t, "hold-off", q.Untyped.HasHoldOff(), false)
}

func TestReaderKeepsTheMessageOfADeliveryThatIsAcked(t *testing.T) {
	s := testseg.New(t, 16*env.MiB)
	q, message := env.Must(queue.Open[[]byte](object.Of(s), "q", queue.Options{})), env.Pattern(1, 256*env.KiB)
	var d queue.Delivery
	env.Must(q.Untyped.Push(t.Context(), false, message, 1))
	env.OK(t, q.TakeValue(t.Context(), queue.Lease, new([]byte), &d))
	shown := 0
	env.OK(t, q.Untyped.Each(func(inPlace []byte, _ int) bool {
		env.OK(t, errors.Join(d.Ack(), s.Recover()))
		testseg.Fill(t, s) // which zeroes the message, if its chunk was freed
		env.Equal(t, "it is intact", bytes.Equal(inPlace, message), true)
		shown++
		return true
	}))
	env.Equal(t, "messages", shown, 1)
}

// withoutTicks runs a test on a fake clock, where no tick comes unless the test sleeps.
func withoutTicks(t *testing.T, size int64, test func(*testing.T, *segment.Segment, *queue.Raw)) {
	synctest.Test(t, func(t *testing.T) {
		s := testseg.Keep(t, env.Must(segment.InMemory(size)))
		env.Must(queue.Open[letter](object.Of(s), "q", queue.Options{}))
		test(t, s, env.Must(queue.OpenRaw(object.Of(s), "q", object.Options{})))
	})
}

func TestDamagedSpareLeaseIsGivenUpOnce(t *testing.T) {
	withoutTicks(t, env.MiB, func(t *testing.T, s *segment.Segment, q *queue.Raw) {
		push(t, q, "ab")
		d := receive(t, q, "ab", 1)
		spare := d.LeaseBytes()
		env.OK(t, d.Ack())
		copy(spare, bytes.Repeat([]byte{0xff}, len(spare)))
		for range 2 { // the second time must not find the lease among the spares again
			env.Is(t, s.Recover(), fault.ErrCorrupt)
		}
	})
}

func TestManyLeasesPutOffAScanUntilMemoryIsShort(t *testing.T) {
	const held, retries, garbage = 20_000, 100, 4 * env.KiB // among few leases, a scan comes after 3 KiB of such blocks
	withoutTicks(t, 256*env.MiB, func(t *testing.T, s *segment.Segment, q *queue.Raw) {
		for range held {
			push(t, q, "ab")
			receive(t, q, "ab", 1)
		}
		attempts := 0
		usedAfter := func(retries int) int64 {
			for range retries {
				attempts++
				env.OK(t, receive(t, q, "cd", attempts).NackAfter(time.Nanosecond))
				time.Sleep(time.Nanosecond)
			}
			return env.Must(s.Stats()).Used
		}
		push(t, q, "cd")
		usedAfter(retries)
		q.NoteMemoryShort() // so that the next retry scans, and counts the leases
		before := usedAfter(1)
		gathered := usedAfter(retries) - before
		q.NoteMemoryShort()
		left := usedAfter(1) - before
		if gathered < garbage || left >= gathered { // a scan leaves some blocks as spares
			t.Errorf("%d bytes have gathered, and %d are left once memory is short", gathered, left)
		}
	})
}
