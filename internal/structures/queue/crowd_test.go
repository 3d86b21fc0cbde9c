//go:build !sim

package queue_test

import (
	"testing"

	"github.com/casement/casement/internal/object"
	"github.com/casement/casement/internal/structures/queue"
	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
)

func TestChunksAreSmallerInACrowd(t *testing.T) {
	for handles, want := range map[int]int{2: 128 << 10, 40: 32 << 10} {
		a := object.Of(testseg.New(t, 256*env.MiB))
		var q *queue.Typed[uint64]
		for range handles {
			q = env.Must(queue.Open[uint64](a, "q", queue.Options{}))
			env.Must(q.PushValues(t.Context(), []uint64{1}))
		}
		env.Must(q.PushValues(t.Context(), make([]uint64, 1<<17)))
		if got := q.Untyped.TailChunkSize(); got > want || got <= want/2 {
			t.Errorf("with %d handles the last chunk has %d bytes, want about %d", handles, got, want)
		}
	}
}
