//go:build !sim

package inmemory_test

// A bubble fails by itself if a goroutine outlives it, or touches another bubble's channel or timer. All these tests run in parallel.

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/offptr"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/queue"
	"github.com/casement/casement/sync"
)

const (
	tick = 75 * time.Millisecond
	// age is so long that a test which ticked or polled through it would never end.
	age = 10 * 365 * 24 * time.Hour
)

// inBubble gives a test two attachments to a new segment.
func inBubble(t *testing.T, test func(t *testing.T, s, other *segment.Segment)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		s := inMemory(t, 16*env.MiB)
		test(t, s, testseg.Attach(t, s))
	})
}

// blocked is a call that is waiting.
type blocked struct {
	t     *testing.T
	ended chan struct{}
	err   error
	at    time.Time
}

// block starts a call, and fails unless that blocks durably.
func block(t *testing.T, call func() error) *blocked {
	t.Helper()
	b := &blocked{t: t, ended: make(chan struct{})}
	go func() {
		defer close(b.ended)
		b.err, b.at = call(), time.Now()
	}()
	return b.outlasts(0)
}

// outlasts fails unless the call is still waiting after d.
func (b *blocked) outlasts(d time.Duration) *blocked {
	b.t.Helper()
	time.Sleep(d)
	synctest.Wait()
	select {
	case <-b.ended:
		b.t.Fatalf("the call has not waited, and gave %v", b.err)
	default:
	}
	return b
}

// endsIn fails unless the call ends with this error after exactly d.
func (b *blocked) endsIn(d time.Duration, want error) { b.t.Helper(); b.endsBetween(d, d, want) }

func (b *blocked) endsBetween(least, most time.Duration, want error) {
	b.t.Helper()
	start := time.Now()
	<-b.ended
	env.Is(b.t, b.err, want)
	if took := b.at.Sub(start); took < least || took > most {
		b.t.Fatalf("the call has ended after %v, want from %v to %v", took, least, most)
	}
}

func ints(s *segment.Segment, name string, opts ...queue.Option) *queue.Queue[int] {
	return env.Must(queue.Open[int](s, name, opts...))
}

func sharedMutex(s *segment.Segment) *sync.Mutex {
	return env.Must(offptr.Named[sync.Mutex](s, "mutex", nil)).Deref(s)
}

var background = context.Background()

// This runs beside the bubbles, on the real clock, in memory and in a file.
func TestOutsideTheBubbles(t *testing.T) {
	t.Parallel()
	eachKind(t, func(t *testing.T, s *segment.Segment) {
		ctx, messages := env.Context(t), 50
		in, out := ints(s, "q"), ints(testseg.Attach(t, s), "q")
		popped := env.Together(messages, func(int) error { return env.Err(out.Pop(ctx)) })
		for i := range messages {
			env.OK(t, in.PushAfter(ctx, i, time.Duration(i)*time.Millisecond))
		}
		env.OK(t, popped())
	})
}
