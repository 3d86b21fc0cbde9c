// Command bench runs Casement and its peers in interleaved rounds and prints how they compare.
//
//	go run -C bench . [flags]
//
// README.md describes the flags and the workloads.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"time"
)

// settings are the flags that a measurement needs.
type settings struct {
	rounds     int
	duration   time.Duration // of one timed run
	trials     int           // of one kill row
	quick      bool
	verbose    bool
	profileDir string
	segmentDir string // empty for anonymous segments
}

// The kernel sends a child its parent-death signal when the thread that started it ends, so children are started
// from the main thread, which never does.
func init() { runtime.LockOSThread() }

func main() {
	if len(os.Args) == 3 && os.Args[1] == workerCommand {
		runtime.UnlockOSThread() // a locked goroutine wakes slowly from a channel
		runWorker(os.Args[2])
		return
	}
	if err := run(); err != nil {
		fatal(err)
	}
}

func fatal(err error) {
	fmt.Fprintln(os.Stderr, "bench:", err)
	os.Exit(1)
}

func run() error {
	var s settings
	pattern := flag.String("run", "", "run the rows whose SUITE/ROW or ROW matches this `regexp`")
	list := flag.Bool("list", false, "list the rows and exit")
	markdown := flag.Bool("markdown", false, "print the tables as Markdown")
	chart := flag.String("chart", "", "draw the ratios in this SVG `file`")
	traces := flag.String("traces", "", "take the hit ratios of the traces in this `directory`")
	native := flag.Bool("peers", true, "build and run the C and C++ peers")
	flag.IntVar(&s.rounds, "rounds", 5, "rounds of each row")
	flag.DurationVar(&s.duration, "duration", 150*time.Millisecond, "length of one timed run")
	flag.IntVar(&s.trials, "trials", 50, "kill trials of each side")
	flag.BoolVar(&s.quick, "quick", false, "check that the rows work: -rounds 1 -duration 30ms -trials 3")
	flag.BoolVar(&s.verbose, "v", false, "print every figure and probe as it is measured")
	flag.StringVar(&s.profileDir, "cpuprofile", "", "write CPU profiles of the Casement workers into this `directory`")
	flag.StringVar(&s.segmentDir, "dir", "", "put the workers' segments in this `directory`, and not in anonymous memory")
	flag.Parse()
	if s.quick {
		s.rounds, s.duration, s.trials = 1, 30*time.Millisecond, 3
	}
	if flag.NArg() > 0 {
		return fmt.Errorf("unexpected argument %q: choose rows with -run", flag.Arg(0))
	}
	if s.rounds < 1 || s.duration <= 0 || s.trials < 1 {
		return errors.New("-rounds, -duration and -trials must be positive")
	}
	filter, err := regexp.Compile(*pattern)
	if err != nil {
		return fmt.Errorf("-run: %w", err)
	}
	if err := addHitsSuite(*traces); err != nil {
		return fmt.Errorf("-traces: %w", err)
	}
	chosen := chooseRows(filter)
	if len(chosen) == 0 {
		return fmt.Errorf("no row matches %q: see -list", *pattern)
	}
	if *list {
		listRows(os.Stdout, chosen)
		return nil
	}
	if s.profileDir != "" {
		if err := os.MkdirAll(s.profileDir, 0o755); err != nil {
			return fmt.Errorf("-cpuprofile: %w", err)
		}
	}

	peers := buildPeers(programsOf(chosen), *native)
	results := measure(chosen, s, peers)
	printReport(os.Stdout, results, s, peers, *markdown)
	var failures []error
	if *chart != "" {
		failures = append(failures, writeChart(*chart, results))
	}
	for _, r := range results {
		failures = append(failures, r.err)
	}
	return errors.Join(failures...)
}
