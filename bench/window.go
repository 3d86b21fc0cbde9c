package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
)

func init() {
	onNode := func(name string, u unit, ratio float64) row {
		return row{
			name: "window-" + name, unit: u, anyMode: name != "barrier" && !strings.HasPrefix(name, "reduce"),
			ours:   casement(windowRanks(buildPlain, nil, "launch", name)),
			rivals: []rival{{sides: []side{openMPI("Open MPI", mpiexec, name)}, must: ratio}},
		}
	}
	// Our ranks are not bound to one core each, which an agent would have to share with its rank.
	acrossNodes := func(workload string) measurer {
		return windowRanks(buildWithMPI, slices.Concat(mpiexec, overTCP, []string{"--bind-to", "none"}), "mpi", workload)
	}
	remote := func(workload, peerName, peerWorkload string, ratio float64) row {
		return row{
			name: "remote-" + workload, unit: microseconds, ours: casement(acrossNodes(workload)),
			rivals: []rival{{must: ratio, sides: []side{openMPI(peerName, slices.Concat(mpiexec, overTCP), peerWorkload)}}},
		}
	}
	const roundTrip = "Open MPI send and receive"
	rows := []row{
		onNode("put8", nanoseconds, 3), onNode("get8", nanoseconds, 3),
		onNode("fetch-add", nanoseconds, 3), onNode("cas", nanoseconds, 3),
		onNode("barrier", nanoseconds, 1), onNode("put1m", microseconds, 0.9),
		onNode("reduce1", nanoseconds, 1), onNode("reduce100k", microseconds, 1),
	}
	if _, err := exec.LookPath("mpicc.openmpi"); err == nil {
		idleLimit := 3.0
		rows = append(rows,
			remote("fetch-add", roundTrip, "round-trip", 0.67), remote("push", roundTrip, "round-trip", 0.67),
			remote("reduce1", "Open MPI", "reduce1", 0.6), remote("reduce100k", "Open MPI", "reduce100k", 0.6),
			remote("add-batch", roundTrip, "round-trip", 30), remote("add-words", roundTrip, "round-trip", 30),
			row{
				name: "idle-agent", unit: percent, ours: casement(longer(10, acrossNodes("idle"))),
				atMost: &idleLimit, rounds: 1, anyMode: true,
			})
	}
	addSuite(suite{name: "windows", order: 4, rows: rows})
}

var (
	mpiexec = []string{
		"mpiexec.openmpi", "-n", "2", "--allow-run-as-root", "--oversubscribe",
		"--mca", "oob_tcp_if_include", "lo", "--mca", "btl_tcp_if_include", "lo", "-x", "UCX_NET_DEVICES=lo",
	}
	overTCP = []string{"--mca", "pml", "ob1", "--mca", "btl", "tcp,self"}

	buildPlain   = buildWindowRank("")
	buildWithMPI = buildWindowRank("mpi,openmpi")
)

// buildWindowRank returns a function that builds ./windowrank once, into the user's cache directory.
func buildWindowRank(tags string) func() (string, error) {
	return sync.OnceValues(func() (string, error) {
		cache, err := os.UserCacheDir()
		if err != nil {
			return "", err
		}
		path := filepath.Join(cache, "casement-bench", "windowrank-"+tags)
		if output, err := exec.Command("go", "build", "-tags", tags, "-o", path, "./windowrank").CombinedOutput(); err != nil {
			return "", fmt.Errorf("building windowrank, which needs bench/ as the working directory: %w: %s", err, output)
		}
		return path, nil
	})
}

func windowRanks(build func() (string, error), launcher []string, args ...string) measurer {
	return func(t trial) (float64, error) {
		program, err := build()
		if err != nil {
			return 0, err
		}
		return figureOf(t, slices.Concat(launcher, []string{program}, args))
	}
}

func openMPI(name string, launcher []string, workload string) side {
	return side{name: name, program: "mpi", measure: func(t trial) (float64, error) {
		return figureOf(t, slices.Concat(launcher, []string{t.programPath, workload}))
	}}
}

// figureOf runs a command that takes the seconds as its last argument, and prints one number.
func figureOf(t trial, command []string) (float64, error) {
	bounded, cancel := context.WithTimeout(ctx, grace+4*t.duration)
	defer cancel()
	var complaint bytes.Buffer
	cmd := exec.CommandContext(bounded, command[0], append(command[1:], fmt.Sprint(t.duration.Seconds()))...)
	cmd.Stderr, cmd.SysProcAttr = &complaint, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	cmd.WaitDelay = t.duration
	output, err := cmd.Output()
	if err != nil {
		return 0, fmt.Errorf("%w: %s", err, bytes.TrimSpace(complaint.Bytes()))
	}
	return strconv.ParseFloat(strings.TrimSpace(string(output)), 64)
}
