//go:build !sim

package crash_test

import (
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/queue"
)

const (
	poison         = -1
	poisonAttempts = 2
)

var poisonQueues = []string{"one", "two"}

// poisonWorker has a pool on each of two queues. A poisonous job kills it, when its neighbours are under way.
var poisonWorker = env.NewRole("poison-worker", func([]string) {
	s := testseg.Inherited(0)
	var pool sync.WaitGroup
	for _, name := range poisonQueues {
		q := env.Must(queue.Open[int](s, name, queue.WithDeadLetter("dead", poisonAttempts)))
		for range 8 {
			pool.Go(func() { workUntilPoisoned(q) })
		}
	}
	pool.Wait()
	env.Say("done")
})

var poisoned sync.Once

func workUntilPoisoned(q *queue.Queue[int]) {
	for {
		d, err := q.Receive(context.Background())
		if errors.Is(err, io.EOF) {
			return
		}
		env.Check(err)
		if d.Value() == poison {
			poisoned.Do(func() {
				env.Say("poisoned")
				env.Check(syscall.Kill(os.Getpid(), syscall.SIGKILL))
			})
			select {}
		}
		time.Sleep(2 * time.Millisecond)
		env.Check(d.Ack())
	}
}

func TestPoisonousJobTakesNoNeighbourAlong(t *testing.T) {
	s := testseg.New(t, 4*env.MiB)
	for _, name := range poisonQueues {
		q := env.Must(queue.Open[int](s, name))
		env.Must(q.PushBatch(t.Context(), make([]int, 7)))
		if name == "one" {
			env.OK(t, q.TryPush(poison))
		}
		env.Must(q.PushBatch(t.Context(), make([]int, 100)))
		env.OK(t, q.CloseSend())
	}
	deaths := 0
	for runPoisonWorker(t, s) == "poisoned" && deaths < 10 {
		deaths++
	}
	env.Equal(t, "deaths", deaths, 2+poisonAttempts)
	letters := make([]int, 100)
	letters = letters[:env.Must(env.Must(queue.Open[int](s, "dead")).PopBatch(env.Context(t), letters))]
	env.Equal(t, "only the poisonous job is a dead letter", slices.Equal(letters, []int{poison}), true)
}

func runPoisonWorker(t *testing.T, s *segment.Segment) (lastWords string) {
	worker := poisonWorker.Start(t, s)
	lastWords = worker.Line()
	if lastWords == "done" {
		worker.Wait()
	} else {
		worker.Kill()
	}
	return lastWords
}
