// Checksum prints the SHA-256 of every regular file under a directory, as sha256sum does, while its workers are
// being killed.
//
//	go run ./examples/checksum [-workers N] [-kill N] [DIR]
//
// The parent pushes a job per file onto a shared queue. Worker processes receive a job, store its result in a shared
// list under the job's number, and only then acknowledge it, so a job whose worker dies goes to another. The parent
// prints and deletes results in order.
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"runtime"
	"sync/atomic"

	"github.com/casement/casement/offptr"
	"github.com/casement/casement/segment"
	"github.com/casement/casement/structures/list"
	"github.com/casement/casement/structures/queue"
	"github.com/casement/casement/sync"
)

const maxWorkers = 1000

type job struct {
	Number int
	Path   string
}

type result struct {
	Path string
	Sum  [32]byte
	Size int64
	Err  string
}

// A board lies in the segment, where every process reads and writes it in place.
type board struct {
	Stored       sync.Event   // there is a new result
	ToKill       atomic.Int64 // each job that a worker takes counts it down
	Redeliveries atomic.Int64
}

// shared is one process's view of what the parent and the workers have in common.
type shared struct {
	seg     *segment.Segment
	jobs    *queue.Queue[job]
	results *list.List[int, result]
	board   *board
}

// open finds each object, or makes it if this process is the first to ask.
func open(seg *segment.Segment) (shared, error) {
	jobs, err1 := queue.Open[job](seg, "jobs")
	results, err2 := list.Open[int, result](seg, "results")
	b, err3 := offptr.Named[board](seg, "board", nil)
	return shared{seg, jobs, results, b.Deref(seg)}, errors.Join(err1, err2, err3)
}

func main() {
	log.SetFlags(0)
	log.SetPrefix("checksum: ")
	if os.Getenv(workerVariable) != "" {
		if err := work(); err != nil {
			log.Fatal(err)
		}
		return
	}

	workers := flag.Int("workers", min(runtime.NumCPU(), maxWorkers), fmt.Sprintf("run `N` worker processes, 1 to %d", maxWorkers))
	kills := flag.Int("kill", 0, "kill a busy worker `N` times")
	flag.Usage = func() {
		fmt.Fprintln(os.Stderr, "usage: checksum [-workers N] [-kill N] [DIR]")
		flag.PrintDefaults()
	}
	flag.Parse()
	if *workers < 1 || *workers > maxWorkers || *kills < 0 || flag.NArg() > 1 {
		flag.Usage()
		os.Exit(2)
	}
	dir := "."
	if flag.NArg() == 1 {
		dir = flag.Arg(0)
	}
	if err := run(dir, *workers, *kills); err != nil {
		log.Fatal(err)
	}
}
