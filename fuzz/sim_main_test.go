//go:build sim

package fuzz_test

// A process can simulate only one world at a time. So unless -run picks some, the
// tests are shared out among copies of this program, one for each core.

import (
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"testing"

	"github.com/casement/casement/internal/testing/sim"
)

var (
	share  = flag.String("sim.share", "", "the directory in which the copies of this program share out the tests")
	jobs   int
	totals = map[string]sim.Counts{}
)

func TestMain(m *testing.M) {
	flag.Var(&replay, "sim.replay", "run only this schedule, and log its steps")
	for name, value := range map[string]string{"seed": "1", "checks": "1000", "shrinktime": "3s", "nofailfile": "true"} {
		_ = flag.Set("rapid."+name, value)
	}
	flag.Parse()
	run := func() error { return runHere(m) }
	if given := func(name string) bool { return flag.Lookup(name).Value.String() != "" }; *share == "" &&
		!slices.ContainsFunc([]string{"test.run", "test.list", "test.coverprofile", "test.cpuprofile"}, given) {
		run = runCopies
	}
	err := run()
	for _, what := range slices.Sorted(maps.Keys(totals)) {
		if *share == "" {
			fmt.Println("total:", describe(what, totals[what]))
		}
	}
	if err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
}

func runHere(m *testing.M) error {
	runtime.GOMAXPROCS(1) // more threads only make unmapping slow
	debug.SetGCPercent(1000)
	if err := makeBlank(); err != nil {
		return fmt.Errorf("making a segment: %w", err)
	}
	if m.Run() != 0 {
		return errors.New("some tests have failed")
	}
	if *share == "" {
		return nil
	}
	text, err := json.Marshal(totals)
	return errors.Join(err, os.WriteFile(totalsFile(*share, os.Getpid()), text, 0o600))
}

func totalsFile(dir string, pid int) string { return filepath.Join(dir, fmt.Sprint("totals", pid)) }

func runCopies() (err error) {
	dir, err := os.MkdirTemp("", "casement-sim")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	copies := make([]*exec.Cmd, runtime.GOMAXPROCS(0))
	outputs := make([]bytes.Buffer, len(copies))
	for i := range copies {
		copies[i] = exec.Command(os.Args[0], append(os.Args[1:], "-sim.share", dir)...)
		copies[i].Stdout, copies[i].Stderr = &outputs[i], &outputs[i]
		err = errors.Join(err, copies[i].Start())
	}
	for i, c := range copies {
		failure := c.Wait()
		if fmt.Print(&outputs[i]); failure == nil {
			failure = addTotals(totalsFile(dir, c.Process.Pid))
		}
		err = errors.Join(err, failure)
	}
	return err
}

func addTotals(file string) error {
	text, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	var more map[string]sim.Counts
	err = json.Unmarshal(text, &more)
	for what, c := range more {
		add(what, c)
	}
	return err
}

// claim reports whether the next job falls to this process. All copies ask about
// the same jobs in the same order.
func claim() bool {
	jobs++
	return *share == "" || !errors.Is(os.Mkdir(filepath.Join(*share, fmt.Sprint(jobs)), 0o700), os.ErrExist)
}

func describe(what string, c sim.Counts) string {
	if c.Steps > c.Points {
		return fmt.Sprintf("%d %s, standing for %d steps", c.Points, what, c.Steps)
	}
	return fmt.Sprintf("%d %s", c.Points, what)
}

func add(what string, c sim.Counts) {
	totals[what] = sim.Counts{Points: totals[what].Points + c.Points, Steps: totals[what].Steps + c.Steps}
}

func count(t *testing.T, what string, c sim.Counts) {
	t.Helper()
	t.Log(describe(what, c))
	add(what, c)
}
