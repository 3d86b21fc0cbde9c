package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	isegment "github.com/casement/casement/internal/segment"
	"github.com/casement/casement/window"
)

func newRun() *cobra.Command {
	var ranks int
	var segmentSize string
	cmd := &cobra.Command{
		Use:   "run -n N PROGRAM [ARG...]",
		Short: "Start the ranks of a job on this machine",
		Long: `Start N copies of a program, which find each other with window.Join, and wait
for them all. Rank 0 gets the standard input.

A rank that fails does not end the others. Each failure is reported at the end,
and the status is that of the first: 128 plus the number if it was a signal, 127
if there is no such program, and 126 if it cannot be run.

SIGINT, SIGTERM and SIGHUP reach the ranks once, and they are killed 5 seconds later.`,
		Example: `  casement run -n 4 ./heat
  casement run -n 2 go run ./examples/ranklist`,
		Args:                  arguments(cobra.MinimumNArgs(1)),
		DisableFlagsInUseLine: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			if !cmd.Flags().Changed("ranks") {
				return usagef("-n must say how many ranks to start, before the program's name")
			}
			ctx := cmd.Context()
			if cmd.Flags().Changed("segment-size") {
				size, err := parseCeiling("--segment-size", segmentSize)
				if err != nil {
					return err
				}
				ctx = context.WithValue(ctx, isegment.NodeSizeKey{}, size)
			}
			return run(ctx, ranks, args)
		},
	}
	cmd.Flags().IntVarP(&ranks, "ranks", "n", 0, "start `N` ranks")
	cmd.Flags().StringVar(&segmentSize, "segment-size", "",
		"give the ranks' segment a ceiling of `SIZE`, such as 512MiB (default 64GiB, or what ulimit allows)")
	cmd.Flags().SetInterspersed(false) // later flags are the program's
	return cmd
}

// The statuses of a shell that could not start a program.
const statusCannotRun, statusNoProgram = 126, 127

func run(ctx context.Context, ranks int, argv []string) error {
	interrupted, cancel := untilSignal(ctx)
	defer cancel(nil)
	witness := startWitness()
	defer witness.end()
	// Launch would kill at once, so only the commands get the context that a signal ends.
	err := window.Launch(ctx, ranks, func(rank int) *exec.Cmd {
		cmd := exec.CommandContext(interrupted, argv[0], argv[1:]...)
		cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
		if rank == 0 {
			cmd.Stdin = os.Stdin
		}
		cmd.Cancel, cmd.WaitDelay = func() error { return forward(interrupted, cmd.Process, witness) }, 5*time.Second
		return cmd
	})
	var failed *window.LaunchError
	var start *fs.PathError
	switch {
	case interrupted.Err() != nil:
		return context.Cause(interrupted)
	case errors.As(err, &failed):
		return reportRanks(failed.Failures)
	case errors.Is(err, exec.ErrNotFound), errors.As(err, &start) && errors.Is(start, fs.ErrNotExist):
		return statusError{err, statusNoProgram}
	case start != nil, errors.As(err, new(*exec.Error)):
		return statusError{err, statusCannotRun}
	case errors.Is(err, fs.ErrInvalid):
		return usageError{err}
	}
	return err
}

// forward passes on the signal that ended ctx.
func forward(ctx context.Context, to *os.Process, w *witness) error {
	by, ok := errors.AsType[signalled](context.Cause(ctx))
	if !ok {
		by = signalled(syscall.SIGTERM)
	}
	if w.end() == syscall.Signal(by) && inOurGroup(to) {
		return nil // it has had the signal, and a second often means "at once"
	}
	return to.Signal(syscall.Signal(by))
}

func reportRanks(failed []window.Failure) error {
	var each failures
	for _, f := range failed {
		status := statusFailed
		var exit *exec.ExitError
		if errors.As(f.Err, &exit) {
			status = exit.ExitCode()
			if status < 0 {
				status = signalled(exit.Sys().(syscall.WaitStatus).Signal()).status()
			}
		}
		each = append(each, statusError{fmt.Errorf("rank %d: %w", f.Rank, f.Err), status})
	}
	return each
}
