package window

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os/exec"
	"strings"

	isegment "github.com/casement/casement/internal/segment"
	"github.com/casement/casement/window/internal/job"
)

// LaunchError reports the ranks that did not end well.
type LaunchError struct {
	Failures []Failure // in the order in which they ended, so the first is often the cause
}

// Failure is how one rank ended.
type Failure struct {
	Rank int
	Err  error // from [exec.Cmd.Wait]: usually an [*exec.ExitError], with the status or signal
}

func (e *LaunchError) Error() string {
	texts := make([]string, len(e.Failures))
	for i, f := range e.Failures {
		texts[i] = fmt.Sprintf("rank %d: %v", f.Rank, f.Err)
	}
	return strings.Join(texts, "; ")
}

// Unwrap returns [ErrRankDied] and the error of each failure.
func (e *LaunchError) Unwrap() []error {
	errs := []error{ErrRankDied}
	for _, f := range e.Failures {
		errs = append(errs, f.Err)
	}
	return errs
}

// Launch starts n ranks on this machine, from 1 to 1,024, and waits for them all.
// command returns each rank's command, not yet started; Launch adds to its
// environment and its extra files what [Join] needs. A shell script or "go run"
// may stand between the two.
//
// A rank that fails does not end the others. When all have ended, the error is a
// [*LaunchError] unless each exited with status 0. If a rank cannot be started,
// or ctx ends, Launch kills the processes that it started and returns that error.
// If the launcher is killed, the ranks go on. A job has no named file, so nothing
// is ever left behind.
func Launch(ctx context.Context, n int, command func(rank int) *exec.Cmd) error {
	return wrap("Launch", launch(ctx, n, command))
}

func launch(ctx context.Context, n int, command func(rank int) *exec.Cmd) error {
	segmentSize, _ := ctx.Value(isegment.NodeSizeKey{}).(int64)
	l, err := job.NewLauncher(n, segmentSize)
	if err != nil {
		return err
	}
	defer l.Close()
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)

	ended := make(chan Failure, n)
	started := 0
	for ; started < n && ctx.Err() == nil; started++ {
		rank := started
		cmd, err := start(l, rank, command)
		if err != nil {
			abort(fmt.Errorf("starting rank %d: %w", rank, err))
			break
		}
		cancelKill := context.AfterFunc(ctx, func() { _ = cmd.Process.Kill() })
		go func() {
			ended <- Failure{rank, cmd.Wait()}
			cancelKill()
		}()
	}
	var failed LaunchError
	for range started {
		f := <-ended
		l.Exited(f.Rank)
		if f.Err != nil {
			failed.Failures = append(failed.Failures, f)
		}
	}
	switch cause := context.Cause(ctx); {
	case started == n && failed.Failures == nil:
		return nil
	case cause == nil:
		return &failed
	case started < n || errors.Is(cause, ctx.Err()):
		return cause
	default:
		return fmt.Errorf("%w: %w", ctx.Err(), cause)
	}
}

func start(l *job.Launcher, rank int, command func(rank int) *exec.Cmd) (*exec.Cmd, error) {
	if command != nil {
		if cmd := command(rank); cmd != nil {
			return cmd, l.Start(rank, cmd)
		}
	}
	return nil, fmt.Errorf("there is no command: %w", fs.ErrInvalid)
}
