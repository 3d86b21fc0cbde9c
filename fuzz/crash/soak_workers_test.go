//go:build !sim

package crash_test

// Three processes of 300 workers each share a segment that the producer keeps full. They end deliveries in every way, and are
// killed and stopped meanwhile. Each job must come out once: as a result, or as a dead letter.

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/internal/testing/testseg"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/queue"
	"github.com/casement/casement/txn"
)

const crowdAttempts = 3

func crowdJob(id uint64) []byte {
	return append(binary.LittleEndian.AppendUint64(nil, id), env.Pattern(id, int(id*7919%1000))...)
}

// crowdJobID also verifies the job.
func crowdJobID(job []byte) uint64 {
	id := binary.LittleEndian.Uint64(job)
	env.Require(bytes.Equal(job, crowdJob(id)), "job %d is garbled", id)
	return id
}

var crowdWorker = env.NewRole("crowd-worker", func([]string) {
	slog.SetDefault(slog.New(slog.DiscardHandler)) // which would report each refused dead letter
	s := testseg.Inherited(0)
	jobs := env.Must(queue.Open[[]byte](s, "jobs", queue.WithDeadLetter("dead", crowdAttempts), queue.WithAckDeadline(100*time.Millisecond),
		queue.WithBackoff(func(failures int) time.Duration { return time.Duration(failures-1) * time.Millisecond })))
	results := env.Must(queue.Open[[]byte](s, "results"))
	env.Say("up")
	env.Check(jobs.Consume(context.Background(), 300, func(ctx context.Context, d *queue.Delivery[[]byte]) error {
		defer func() {
			if broken := recover(); broken != nil { // which Consume would take for the job's failure
				go panic(broken)
				select {}
			}
		}()
		id := crowdJobID(d.Value())
		failure, last := fmt.Errorf("job %d", id), d.LastError()
		env.Require(last == failure.Error() || !strings.HasPrefix(last, "job"), "job %d has the error %q", id, last)
		env.Require(d.Failures() < min(crowdAttempts, d.Attempts()), "job %d has %d failures at attempt %d", id, d.Failures(), d.Attempts())
		switch choice := rand.New(rand.NewPCG(id, uint64(d.Attempts()))).IntN(1000); {
		case id%10 == 0 || choice < 50:
			return failure
		case choice < 150:
			return d.Postpone(time.Duration(choice%3) * time.Millisecond)
		case choice < 180:
			return d.Nack()
		case choice < 181:
			<-ctx.Done()
		}
		return txn.Do(ctx, s, func(tx *txn.Tx) error {
			return errors.Join(results.In(tx).PushAfter(d.Value(), time.Duration(id%2)), d.AckIn(tx))
		})
	}))
})

func TestSoakOfACrowdOfWorkers(t *testing.T) {
	total := uint64(env.Scale(60_000, 20_000))
	s, ctx := testseg.New(t, 4*env.MiB), t.Context()
	open := func(name string) *queue.Queue[[]byte] { return env.Must(queue.Open[[]byte](s, name)) }
	jobs, outputs := open("jobs"), []*queue.Queue[[]byte]{open("results"), open("dead")}
	start := func() *env.Child { return crowdWorker.Start(t, s).Expect("up") }
	var first uint64
	for jobs.TryPush(crowdJob(first)) == nil {
		first++
	}
	workers := []*env.Child{start(), start(), start()}

	go func() {
		for id := first; id < total && ctx.Err() == nil; {
			err := jobs.PushAfter(ctx, crowdJob(id), time.Duration(id%4/3)*time.Millisecond)
			if err == nil {
				id++
			}
			env.Require(err == nil || errors.Is(err, segment.ErrNoSpace) || ctx.Err() != nil, "job %d: %v", id, err)
		}
	}()
	came := make(chan uint64, 2*total)
	for _, q := range outputs {
		go func() {
			for job, err := q.Pop(ctx); ctx.Err() == nil; job, err = q.Pop(ctx) {
				env.Check(err)
				came <- crowdJobID(job)
			}
		}()
	}

	const upsets = 12 // few, since a message's deaths make it a suspect, and those go one at a time
	seen := make([]bool, total)
	for n := range total {
		select {
		case id := <-came:
			env.Require(!seen[id], "job %d has come twice", id)
			seen[id] = true
		case <-time.After(time.Minute):
			t.Errorf("the jobs have stopped after %d: %+v", n, env.Must(s.Stats()))
			workers[0].Wait() // which tells why it has ended, or where it is
			t.FailNow()
		}
		switch turn := int(n / (total / upsets)); {
		case n%(total/upsets) != 0:
		case turn%3 == 2:
			workers[0].Stop()
			time.Sleep(40 * time.Millisecond)
			workers[0].Continue()
		default:
			workers[turn%2+1].Kill()
			workers[turn%2+1] = start()
		}
	}
	env.OK(t, jobs.CloseSend())
	for _, w := range workers {
		w.Wait()
	}
	for _, o := range testseg.Rest(t, s).Objects {
		env.Equal(t, "the length of "+o.Name, o.Len, 0)
		t.Log(o.Name, "keeps", o.Bytes, "bytes")
	}
	env.Equal(t, "jobs too many", len(came), 0)
}
