package queue_test

import (
	"testing"
	"time"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/structures/queue"
)

// A compaction that finds no idle context takes a free guard, with the blocks that its last owner could not free.
func TestCompactionSparesTheChunkOfAReturnedMessage(t *testing.T) {
	const delayed = 400
	s := testseg.New(t, 16*env.MiB)
	q := env.Must(queue.Open[[]byte](s, "q"))
	for range delayed { // every other block is freed, so the rest are worth moving
		env.Check(q.PushAfter(t.Context(), make([]byte, 1000), time.Nanosecond))
		env.Check(q.PushAfter(t.Context(), make([]byte, 1000), time.Hour))
	}
	for range delayed {
		env.Must(q.TryPop())
	}
	env.Check(q.TryPush(nil))
	env.OK(t, queue.PopInPlace(t.Context(), q, func([]byte) error { // which keeps q's context busy
		other := env.Must(queue.Open[[]byte](s, "q"))
		env.Check(other.TryPush(env.Pattern(1, 50_000)))
		env.Must(other.TryReceive())
		env.Check(other.Close())
		return s.Trim()
	}))
	testseg.Rest(t, s)
	env.Same(t, "the message", env.Must(q.TryPop()), env.Pattern(1, 50_000))
}
