//go:build !sim

package mailer

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/queue"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func newSegment(t *testing.T, addresses ...string) *segment.Segment {
	s := must(segment.InMemory(64 << 20))
	t.Cleanup(func() { s.Close() })
	must(must(Outbox(s)).PushBatch(t.Context(), addresses))
	return s
}

func TestMailOutlivesAWorker(t *testing.T) {
	s := newSegment(t, "ada@example.com")
	worker := must(s.Reopen())
	must(must(Outbox(worker)).Receive(t.Context()))
	worker.Close() // it dies with the mail in hand

	d := must(must(Outbox(s)).Receive(t.Context()))
	if d.Value() != "ada@example.com" || d.Attempts() != 2 {
		t.Errorf("got %q, at attempt %d", d.Value(), d.Attempts())
	}
}

func crashOnNextMail(s *segment.Segment) (crashed bool) {
	worker := must(s.Reopen())
	defer func() { crashed = recover() != nil }()
	defer worker.Close()
	if _, err := must(Outbox(worker)).TryReceive(); err == nil {
		panic("a crash")
	}
	return false
}

func TestPoisonIsSetAside(t *testing.T) {
	s, crashes := newSegment(t, "poison"), 0
	for crashes < 10 && crashOnNextMail(s) {
		crashes++
	}
	if n := must(must(queue.Lookup[string](s, "undeliverable")).Len()); n != 1 || crashes != 5 {
		t.Errorf("%d are set aside, after %d crashes", n, crashes)
	}
}

func TestMailIsTriedEachHour(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, tries := newSegment(t, "ada@example.com"), make(chan string, 10)
		go func() {
			_ = Run(t.Context(), s, func(address string) error {
				tries <- address
				return errors.New("the server is down")
			})
		}()
		for hour, want := range []int{1, 2, 3, 3} {
			synctest.Wait() // until the worker has nothing more to do
			if len(tries) != want {
				t.Errorf("%d tries after %d hours, want %d", len(tries), hour, want)
			}
			time.Sleep(time.Hour)
		}
	})
}
