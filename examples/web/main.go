// Web does the jobs of app.py, a web application in Python: it counts the words of each text. Any process
// of either may be killed, and each job that was accepted is still done exactly once.
//
//	pip install ./python gunicorn
//	gunicorn --preload --workers 4 --chdir examples/web app &
//	go run ./examples/web &
//	curl -d 'three short words' localhost:8000/jobs/1
//	curl localhost:8000/jobs/1
package main

import (
	"cmp"
	"context"
	"errors"
	"log"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/casement/casement/codec"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/hashmap"
	"github.com/casement/casement/structures/queue"
	"github.com/casement/casement/txn"
)

// Job is what app.py pushes as a dict.
type Job struct{ ID, Text string }

// State is what it shows of a job.
type State struct {
	Done  bool
	Words int
}

func main() {
	log.SetFlags(0)
	log.SetPrefix("web: ")
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	seg := must(segment.OpenOrCreate(cmp.Or(os.Getenv("SEGMENT"), "web"), 1<<30))
	defer seg.Close()
	jobs := must(queue.Open[Job](seg, "jobs", queue.WithCodec(codec.JSON)))
	states := must(hashmap.Open[string, State](seg, "states", hashmap.WithCodec(codec.JSON)))
	totals := must(hashmap.Open[string, int64](seg, "totals"))

	err := jobs.Consume(ctx, 2, func(ctx context.Context, d *queue.Delivery[Job]) error {
		job := d.Value()
		state := State{Done: true, Words: len(strings.Fields(job.Text))}
		return txn.Do(ctx, seg, func(tx *txn.Tx) error {
			words, _, err := totals.In(tx).Load("words")
			return errors.Join(err, totals.In(tx).Store("words", words+int64(state.Words)), states.In(tx).Store(job.ID, state), d.AckIn(tx))
		})
	})
	if err != nil && ctx.Err() == nil {
		log.Fatal(err)
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}
