//go:build !sim

package queue_test

import (
	"testing"

	"github.com/casement/casement/internal/layout"
	"github.com/casement/casement/internal/object"
	iqueue "github.com/casement/casement/internal/structures/queue"
	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/structures/queue"
)

func TestRestoredSuspectsGoOnTrial(t *testing.T) {
	s := testseg.New(t, env.MiB)
	const limit = 1 // which restoring ignores
	r := env.Must(iqueue.OpenToRestore(object.Of(s), "q", env.Must(layout.Flat[byte]()), limit, 0))
	for message, h := range []iqueue.History{{Attempts: 1, Deaths: 2}, {Attempts: 1, Deaths: 2}, {Attempts: 1}, {}} {
		env.OK(t, r.Restore([]byte{byte(message)}, 1, h))
	}
	env.OK(t, r.Close())

	q := env.Must(queue.Open[byte](s, "q", queue.WithDeadLetter("dead", 9)))
	for _, want := range []byte{0, 2, 3} { // the second suspect waits for the first one's trial
		env.Equal(t, "a message", env.Must(q.TryReceive()).Value(), want)
	}
}
