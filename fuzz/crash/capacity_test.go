//go:build !sim

package crash_test

import (
	"context"
	"testing"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/queue"
)

var oversized = env.NewRole("oversized", func([]string) {
	var t env.Panicking
	mountShared(64 * env.MiB)
	s, ctx := env.Must(segment.Create("oversized", env.GiB)), context.Background()
	for name, limit := range map[string]int{"unlimited": 0, "at its limit": 1} {
		q := env.Must(queue.Open[[]byte](s, name, queue.WithLimit(limit)))
		env.OK(t, q.TryPush(nil)) // so that waiting might seem worthwhile
		env.Is(t, q.Push(ctx, make([]byte, 100*env.MiB)), segment.ErrNoSpace, "never fit")
		env.Is(t, queue.PushInPlace(ctx, q, 64*env.MiB, func([]byte) error { return nil }), segment.ErrNoSpace, "never fit")
		env.Equal(t, "length", env.Must(q.Len()), 1)
	}
	env.OK(t, env.Must(queue.Open[[]byte](s, "large")).TryPush(make([]byte, 60*env.MiB)))
	env.Say("done")
})

func TestMessageLargerThanTheFileSystemIsRefusedAtOnce(t *testing.T) {
	startUnshared(t, oversized).Expect("done").Wait()
}
