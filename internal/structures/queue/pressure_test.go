//go:build !sim

package queue_test

import (
	"os"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/casement/casement/internal/fault"
	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/structures/queue"
	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
)

func openBytes(t *testing.T, segmentSize int64) *queue.Typed[[]byte] {
	return env.Must(queue.Open[[]byte](object.Of(testseg.New(t, segmentSize)), "q", queue.Options{}))
}

func TestNoticeOfAPusherThatHasGoneLapses(t *testing.T) {
	q, message := openBytes(t, 16*env.MiB), make([]byte, 100*env.KiB)
	env.Must(q.Push(t.Context(), false, message, 1))
	env.Eventually(t, "a push gives way", func() bool {
		q.PostNotice(2 * env.MiB)
		return env.Err(q.Push(t.Context(), false, message, 1)) != nil
	})
	env.OK(t, env.Err(q.Push(env.Context(t), true, message, 1)))
}

func TestPushThatEndsWithdrawsItsNotice(t *testing.T) {
	q := openBytes(t, 4*env.MiB)
	for env.Err(q.Push(t.Context(), false, make([]byte, 8), 1)) == nil {
	}
	pushed := env.Go(func() error { return env.Err(q.Push(t.Context(), true, make([]byte, 3*env.MiB), 1)) })
	env.Eventually(t, "the push posts a notice", func() bool {
		env.Must(q.Take(t.Context(), 0, 1)).Done()
		return q.HasNotice()
	})
	env.OK(t, q.CloseSend())
	env.Is(t, pushed(), fault.ErrSendClosed)
	env.Equal(t, "notice", q.HasNotice(), false)
}

// makeUnreadable makes a page of b fault, as one does whose storage has been given back to a full file system.
func makeUnreadable(t *testing.T, b []byte) {
	size := os.Getpagesize()
	page := b[size-int(uintptr(unsafe.Pointer(&b[0]))%uintptr(size)):][:size]
	env.OK(t, unix.Mprotect(page, unix.PROT_NONE))
	t.Cleanup(func() { env.OK(t, unix.Mprotect(page, unix.PROT_READ|unix.PROT_WRITE)) })
}

func TestReaderSurvivesAFaultInADeliveryThatHasGone(t *testing.T) {
	q := openBytes(t, 16*env.MiB)
	var last queue.Delivery
	var inPlace queue.Taken
	for _, size := range []int{1, 256 * env.KiB} {
		env.Must(q.Push(t.Context(), false, make([]byte, size), 1))
		inPlace = env.Must(q.Take(t.Context(), queue.Lease, 1))
		inPlace.Deliver(&last)
		defer inPlace.Done() // until then the chunk is not freed, so the reader gets as far as its message
	}
	makeUnreadable(t, inPlace.Bytes())
	env.Is(t, q.Each(func([]byte, int) bool { return true }), fault.ErrCorrupt, "no storage")

	shown := 0
	env.OK(t, q.Each(func([]byte, int) bool {
		shown++
		return last.Ack() == nil
	}))
	env.Equal(t, "messages", shown, 1)
}
