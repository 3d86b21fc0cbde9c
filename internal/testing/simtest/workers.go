//go:build sim

package simtest

// A process can simulate only one world at a time. So the work is shared among
// workers, which are copies of the test program, one for each core. A job is one
// sweep, or one subject's drawn programs.

import (
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/casement/casement/internal/testing/sim"
)

var shareDir = flag.String("sim.share", "", "for workers only: the directory in which they claim jobs")

func isWorker() bool { return *shareDir != "" }

// needsOneProcess reports whether the command line picks subtests or asks for a profile.
func needsOneProcess() bool {
	value := func(name string) string { return flag.Lookup(name).Value.String() }
	return strings.Contains(value("test.run"), "/") || value("test.coverprofile") != "" || value("test.cpuprofile") != ""
}

// claimJob reports whether the next job falls to this process. All workers ask about
// the same jobs in the same order, and the first to make a job's directory has it.
func (r *runner) claimJob() bool {
	if !isWorker() {
		return true
	}
	r.jobs++
	err := os.Mkdir(filepath.Join(*shareDir, fmt.Sprint(r.jobs)), 0o700)
	return !errors.Is(err, fs.ErrExist)
}

func (r *runner) runInWorkers(t *testing.T) {
	dir := t.TempDir()
	// Later flags win. A worker runs only this test, once, and leaves go test's log to its parent.
	args := slices.Concat(os.Args[1:], []string{
		"-test.run=" + RunPattern(t.Name()), "-test.count=1", "-test.cpu=", "-test.testlogfile=", "-sim.share=" + dir,
	})
	workers := make([]*exec.Cmd, runtime.GOMAXPROCS(0))
	outputs := make([]bytes.Buffer, len(workers))
	for i := range workers {
		workers[i] = exec.CommandContext(t.Context(), os.Args[0], args...)
		workers[i].Stdout, workers[i].Stderr = &outputs[i], &outputs[i]
		if err := workers[i].Start(); err != nil {
			t.Fatal(err)
		}
	}
	for i, w := range workers {
		err := w.Wait()
		fmt.Print(&outputs[i])
		if err == nil {
			err = r.loadTotals(totalsFile(dir, w.Process.Pid))
		}
		if err != nil {
			t.Errorf("worker %d: %v", i, err)
		}
	}
}

func totalsFile(dir string, pid int) string { return filepath.Join(dir, fmt.Sprint("totals", pid)) }

func (r *runner) saveTotals(t *testing.T) {
	text, err := json.Marshal(r.totals)
	if err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(totalsFile(*shareDir, os.Getpid()), text, 0o600); err != nil {
		t.Fatal(err)
	}
}

// loadTotals adds a worker's totals to r's.
func (r *runner) loadTotals(file string) error {
	text, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	var totals map[string]sim.Counts
	if err := json.Unmarshal(text, &totals); err != nil {
		return err
	}
	for what, c := range totals {
		r.addTotal(what, c)
	}
	return nil
}
