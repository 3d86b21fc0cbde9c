//go:build !sim

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	env "github.com/casement/casement/internal/testing/testenv"
	"github.com/casement/casement/window"
)

func beRank(part string) {
	ctx := context.Background()
	g := env.Must(window.Join(ctx))
	env.Check(g.Barrier(ctx))
	switch part {
	case "--greet":
		fmt.Printf("%d of %d %q\n", g.Rank(), g.Size(), readAll(os.Stdin))
	case "die":
		if g.Rank() == 1 {
			env.Check(syscall.Kill(os.Getpid(), syscall.SIGKILL))
		}
		fmt.Println(errors.Is(g.Barrier(ctx), window.ErrRankDied))
	case "size":
		fmt.Println(env.Must(g.Segment().QuickStats()).Size)
	case "count-signals":
		signals := make(chan os.Signal, 2)
		signal.Notify(signals, syscall.SIGINT)
		fmt.Println("ready")
		<-signals
		time.Sleep(200 * time.Millisecond) // for a second one
		fmt.Println(1 + len(signals))
	case "linger":
		signals := make(chan os.Signal, 1)
		signal.Notify(signals, syscall.SIGTERM)
		fmt.Println("ready")
		fmt.Println(<-signals)
	}
}

func TestRun(t *testing.T) {
	out := feed(t, statusOK, "input", "run", "-n", "3", self, "be-a-rank", "--greet").out
	equal(t, slices.Sorted(strings.Lines(out)), []string{"0 of 3 \"input\"\n", "1 of 3 \"\"\n", "2 of 3 \"\"\n"})
}

func TestRunReportsFailures(t *testing.T) {
	r := casement(t, 128+int(syscall.SIGKILL), "run", "-n", "3", self, "be-a-rank", "die")
	equal(t, r.out+r.errors, "true\ntrue\ncasement: rank 1: signal: killed\n")
	contains(t, casement(t, 42, "run", "-n", "2", "sh", "-c", "exit 42").errors, "rank 0: exit status 42", "rank 1: ")
	casement(t, statusNoProgram, "run", "-n", "2", "no-such-program")
	casement(t, statusNoProgram, "run", "-n", "2", "./no-such-program")
	casement(t, statusCannotRun, "run", "-n", "2", t.TempDir())
}

func TestRunPassesOnSignals(t *testing.T) {
	job := start(t, command(t, "run", "-n", "2", self, "be-a-rank", "linger"))
	equal(t, job.line()+job.line(), "ready\nready\n")
	job.endBy(t, syscall.SIGTERM)
	equal(t, readAll(job.out), "terminated\nterminated\n")
}

func TestRunMakesTheSegmentAsLargeAsItIsTold(t *testing.T) {
	equal(t, casement(t, statusOK, "run", "-n", "1", "--segment-size", "3MiB", self, "be-a-rank", "size").out, "3145728\n")
	for _, size := range []string{"much", "1KiB", "0"} {
		contains(t, casement(t, statusUsage, "run", "-n", "1", "--segment-size", size, "true").errors, "--segment-size")
	}
}

// A terminal sends Ctrl-C to the whole group.
func TestEachRankGetsAnInterruptOnce(t *testing.T) {
	for _, sign := range []int{1, -1} {
		cmd := command(t, "run", "-n", "2", self, "be-a-rank", "count-signals")
		cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
		job := start(t, cmd)
		equal(t, job.line()+job.line(), "ready\nready\n")
		env.OK(t, syscall.Kill(sign*cmd.Process.Pid, syscall.SIGINT))
		equal(t, readAll(job.out), "1\n1\n")
	}
}

func TestRunEndsThoughItsWitnessIsStopped(t *testing.T) {
	w := startWitness()
	defer func() { _ = w.cmd.Process.Kill() }()
	env.OK(t, w.cmd.Process.Signal(syscall.SIGSTOP))
	var ended atomic.Bool
	go func() { ended.Store(w.end() == 0) }()
	env.Eventually(t, "the witness has been dismissed", ended.Load)
}
